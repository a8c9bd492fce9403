//go:build !linux

package suite

import (
	"errors"
	"io/fs"
	"os"
)

const coldCache = "cache not dropped on this platform"

func allocatedBytes(info fs.FileInfo) uint64 { return uint64(info.Size()) }

func dropPageCache(string) error { return errors.ErrUnsupported }

func syncData(file *os.File) error { return file.Sync() }
