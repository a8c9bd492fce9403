//go:build !linux

package control

import (
	"errors"
	"net"
)

const isSupported = false

func peerOf(*net.UnixConn) (int, error) { return 0, errors.ErrUnsupported }
func ownerOf(string) (int, error)       { return 0, errors.ErrUnsupported }
