package vfs

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/windows"
)

// SyncDir implements FS. NTFS journals names itself, and cannot flush a directory.
func (OS) SyncDir(string) error { return nil }

// Lock implements FS.
func (OS) Lock(path string) (io.Closer, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	if err = windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, new(windows.Overlapped)); err != nil {
		if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
			err = ErrLocked
		}
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// FreeBytes implements FS.
func (OS) FreeBytes(dir string) (int64, error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, err
	}
	var free uint64
	err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	return int64(free), err
}

// IsFull reports whether err means that the volume or the quota is used up.
func IsFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}

// DescriptorLimit is how many files and sockets this process may hold open.
func DescriptorLimit() int { return 1 << 16 }

// mappableLength stops at the end of the file, past which Windows maps nothing
// for reading. A later read beyond it gives io.EOF, and the caller maps again.
func mappableLength(file File, offset int64, length int) (int, error) {
	size, err := file.Size()
	if err == nil && size <= offset {
		err = io.EOF
	}
	return int(min(int64(length), size-offset)), err
}

func open(path string, flags int) (*os.File, error) { return os.OpenFile(path, flags, 0o600) }
