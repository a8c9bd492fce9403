package suite

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const coldCache = "cold cache"

// allocatedBytes counts as du does: preallocated space, and no holes.
func allocatedBytes(info fs.FileInfo) uint64 {
	const statBlockBytes = 512
	return uint64(info.Sys().(*syscall.Stat_t).Blocks) * statBlockBytes
}

// dropPageCache evicts the files under dir from the operating system's cache,
// except for the pages that a process has mapped.
func dropPageCache(dir string) error {
	return eachFile(dir, func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		// Dirty pages would stay, so the sync comes first.
		return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
	})
}

func syncData(file *os.File) error { return unix.Fdatasync(int(file.Fd())) }
