package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	diskPoll      = 250 * time.Millisecond
	settleTimeout = 10 * time.Minute
)

// eachFile visits the files under dir, less those that a running server deletes
// in the meantime.
func eachFile(dir string, visit func(path string) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = visit(path)
		}
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil
		}
		return err
	})
}

// deleteIndexes returns how many files it deleted.
func deleteIndexes(dir string) (count int, err error) {
	err = eachFile(dir, func(path string) error {
		if filepath.Ext(path) != ".idx" {
			return nil
		}
		count++
		return os.Remove(path)
	})
	return count, err
}

// copyAndSync times a durable copy of the files under dir, which it makes in scratch and removes.
func copyAndSync(dir, scratch string) (took time.Duration, err error) {
	copies, err := os.MkdirTemp(scratch, "copy-")
	if err != nil {
		return 0, err
	}
	started := time.Now()
	err = eachFile(dir, func(path string) error {
		to, err := os.CreateTemp(copies, "")
		if err != nil {
			return err
		}
		return errors.Join(copyFile(to, path), to.Close())
	})
	if err == nil { // Syncing last lets the disk write while the copying goes on.
		err = eachFile(copies, syncFile)
	}
	took = time.Since(started)
	return took, errors.Join(err, os.RemoveAll(copies))
}

func copyFile(to io.Writer, path string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, from.Close())
}

func syncFile(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// coolPageCache is dropPageCache where the platform has it; coldCache says whether it does.
func coolPageCache(dir string) error {
	if err := dropPageCache(dir); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// warmPageCache reads the files under dir.
func warmPageCache(dir string) error {
	return eachFile(dir, func(path string) error { return copyFile(io.Discard, path) })
}

func diskUse(dir string) (bytes uint64, err error) {
	err = eachFile(dir, func(path string) error {
		info, err := os.Stat(path)
		if err == nil {
			bytes += allocatedBytes(info)
		}
		return err
	})
	return bytes, err
}

// settledDiskUse waits until disk use has not changed for the quiet period. It
// returns the use, and how long it took to get there.
func settledDiskUse(ctx context.Context, dir string, quiet time.Duration) (bytes uint64, took time.Duration, err error) {
	for start := time.Now(); time.Since(start) < settleTimeout+quiet; {
		current, err := diskUse(dir)
		if err != nil {
			return 0, 0, err
		}
		if current != bytes {
			bytes, took = current, time.Since(start)
		} else if time.Since(start)-took >= quiet {
			return bytes, took, nil
		}
		if err := sleep(ctx, min(diskPoll, quiet)); err != nil {
			return 0, 0, err
		}
	}
	return 0, 0, fmt.Errorf("disk use was still changing after %s", settleTimeout)
}
