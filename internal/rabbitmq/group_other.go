//go:build !linux

package rabbitmq

import (
	"errors"
	"os/exec"
)

func startGroup(*exec.Cmd) error { return errors.New("starting RabbitMQ needs Linux") }

func killGroup(int) {}
