//go:build !linux

package suite

import (
	"errors"
	"io/fs"
)

func allocatedBytes(info fs.FileInfo) uint64 { return uint64(info.Size()) }

func dropPageCache(string) error { return errors.ErrUnsupported }
