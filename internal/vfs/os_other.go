//go:build !linux

package vfs

import (
	"errors"
	"os"
)

// syncData relies on os.File.Sync, which flushes the drive's cache on macOS too.
func syncData(file *os.File) error { return file.Sync() }

func populate([]byte) bool { return false }

func allocate(*os.File, int64, int64) error { return errors.ErrUnsupported }
