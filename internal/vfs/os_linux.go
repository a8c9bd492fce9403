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
