package vfs

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestFreeSpaceIsCountedInFragments(t *testing.T) {
	virtiofs := unix.Statfs_t{Bavail: 1000, Bsize: 1 << 20, Frsize: 4096}
	if got := availableBytes(&virtiofs); got != 4_096_000 {
		t.Errorf("got %d bytes", got)
	}
}
