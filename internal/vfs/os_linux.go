package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncData skips the timestamps, which would cost a second write per sync.
func syncData(file *os.File) error {
	for {
		err := unix.Fdatasync(int(file.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "fdatasync", Path: file.Name(), Err: err}
		}
	}
}

// populate faults a range in with one call. Kernels before 5.14 refuse it.
func populate(region []byte) bool { return unix.Madvise(region, unix.MADV_POPULATE_READ) == nil }

// availableBytes counts in fragments, which is Linux's unit for blocks. Bsize is
// only the best size for a transfer, and on virtiofs is 256 times as large.
func availableBytes(stat *unix.Statfs_t) int64 {
	return int64(stat.Bavail) * int64(stat.Frsize) //nolint:unconvert // The fields' types differ by architecture.
}

func allocate(file *os.File, offset, length int64) error {
	return os.NewSyscallError("fallocate", unix.Fallocate(int(file.Fd()), 0, offset, length))
}
