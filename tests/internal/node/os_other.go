//go:build !linux

package node

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
