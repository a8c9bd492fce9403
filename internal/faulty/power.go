package faulty

import (
	"errors"
	"io"

	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/internal/vfs"
)

// CutSuffix ends the name of what a power cut leaves of a data directory.
const CutSuffix = ".cut"

func (d *disk) awaitPowerCut() {
	waitWhile(func(o *Orders) bool { return o.CutAt.IsZero() })
	o := orders()
	time.Sleep(time.Until(o.CutAt))
	d.power.Lock()
	must(copyTree(unsynced{}, d.shadow.PowerCut(), o.DataDir+CutSuffix, o.DataDir))
	os.Exit(0)
}

// unsynced is the real disk with no syncs, which only another process needs to read.
type unsynced struct{ vfs.OS }

func (unsynced) SyncDir(string) error { return nil }

func (u unsynced) Create(path string) (vfs.File, error) {
	f, err := u.OS.Create(path)
	return unsyncedFile{f}, err
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error { return nil }

// copyTree copies a directory from one file system to another.
func copyTree(to, from vfs.FS, toDir, fromDir string) error {
	entries, err := from.List(fromDir)
	if err != nil {
		return err
	} else if err = vfs.MkdirAll(to, toDir); err != nil {
		return err
	}
	for _, entry := range entries {
		copyEntry := copyFile
		if entry.IsDir {
			copyEntry = copyTree
		}
		if err = copyEntry(to, from, filepath.Join(toDir, entry.Name), filepath.Join(fromDir, entry.Name)); err != nil {
			return err
		}
	}
	return to.SyncDir(toDir)
}

func copyFile(to, from vfs.FS, toPath, fromPath string) error {
	source, err := from.OpenReadOnly(fromPath)
	if err != nil {
		return err
	}
	target, err := to.Create(toPath)
	if err != nil {
		return errors.Join(err, source.Close())
	}
	_, err = io.Copy(io.NewOffsetWriter(target, 0), io.NewSectionReader(source, 0, math.MaxInt64))
	return errors.Join(err, target.Sync(), target.Close(), source.Close())
}
