package faulty

import (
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
	must(copyTree(unsynced{}, o.DataDir+CutSuffix, d.shadow.PowerCut(), o.DataDir))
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
func copyTree(to vfs.FS, toDir string, from vfs.FS, fromDir string) error {
	entries, err := from.List(fromDir)
	if err != nil {
		return err
	} else if err = vfs.MkdirAll(to, toDir); err != nil {
		return err
	}
	for _, entry := range entries {
		copyEntry := vfs.Copy
		if entry.IsDir {
			copyEntry = copyTree
		}
		if err = copyEntry(to, filepath.Join(toDir, entry.Name), from, filepath.Join(fromDir, entry.Name)); err != nil {
			return err
		}
	}
	return to.SyncDir(toDir)
}
