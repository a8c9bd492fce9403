package suite

import (
	"context"
	"errors"
	"fmt"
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
