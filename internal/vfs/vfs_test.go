package vfs_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/vfs"
)

var disk vfs.OS

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func create(t *testing.T, path, text string) vfs.File {
	t.Helper()
	file, err := disk.Create(path)
	check(t, err)
	check(t, errOf(file.WriteAt([]byte(text), 0)), file.Sync())
	return file
}

func needUnix(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits, and cannot shrink or remove a mapped file")
	}
}

func TestLockIsRefusedUntilClosed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	for range 2 {
		lock, err := disk.Lock(path)
		check(t, err)
		wantErr(t, errOf(disk.Lock(path)), vfs.ErrLocked)
		wantErr(t, errOf(disk.Lock(path)), vfs.ErrLocked)
		check(t, lock.Close())
	}
}

func TestOnlyTheOwnerHasAccess(t *testing.T) {
	needUnix(t)
	t.Chdir(t.TempDir())
	lock, err := disk.Lock("lock")
	check(t, err)
	check(t, lock.Close(), disk.Mkdir("dir"), create(t, "file", "").Close())
	for path, want := range map[string]fs.FileMode{"lock": 0o600, "file": 0o600, "dir": 0o700} {
		info, err := os.Stat(path)
		check(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", path, got, want)
		}
	}
}

func TestNames(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, create(t, "b", "old").Close(), create(t, "c", "newer").Close(), disk.Mkdir("a"))
	wantErr(t, errOf(disk.Create("b")), fs.ErrExist)
	check(t, disk.Rename("c", "b"), disk.SyncDir("."))
	wantErr(t, errOf(disk.Open("c")), fs.ErrNotExist)
	entries, err := disk.List(".")
	if want := []vfs.Entry{{Name: "a", IsDir: true}, {Name: "b"}}; err != nil || !slices.Equal(entries, want) {
		t.Errorf("listed %v, %v; want %v", entries, err, want)
	}
	file, err := disk.OpenReadOnly("b")
	check(t, err)
	if size, err := file.Size(); size != 5 || err != nil {
		t.Errorf("size is %d, %v; want 5", size, err)
	}
	if errOf(file.WriteAt([]byte{1}, 0)) == nil {
		t.Error("wrote through a read-only file")
	}
	check(t, file.Close())
}

func TestFreeBytes(t *testing.T) {
	dir := t.TempDir()
	if free, err := disk.FreeBytes(dir); free <= 0 || err != nil {
		t.Errorf("got %d, %v; want some space", free, err)
	}
	wantErr(t, errOf(disk.FreeBytes(filepath.Join(dir, "missing"))), fs.ErrNotExist)
}

func TestMappingFollowsTheFile(t *testing.T) {
	needUnix(t)
	const length, far = 256 << 10, 128 << 10
	path := filepath.Join(t.TempDir(), "file")
	file, got := create(t, path, "abc"), make([]byte, 3)
	view, err := file.Map(0, length)
	check(t, err)
	wantText := func(offset int64, want string) {
		t.Helper()
		if _, err := view.ReadAt(got, offset); err != nil || string(got) != want {
			t.Fatalf("read %q, %v; want %q", got, err, want)
		}
	}
	check(t, errOf(file.WriteAt([]byte("xyz"), far)))
	wantText(far, "xyz")
	check(t, file.Truncate(3), file.Close(), disk.Remove(path))
	view.Load(0, length)
	if errOf(view.ReadAt(got, far)) == nil {
		t.Error("read a page that was truncated away")
	}
	wantText(0, "abc")
	wantErr(t, errOf(view.ReadAt(got, length-1)), io.EOF)
	check(t, view.Close())
}

func TestMkdirAllAndRemoveAll(t *testing.T) {
	root := t.TempDir()
	top := filepath.Join(root, "a")
	deep := filepath.Join(top, "b", "c")
	check(t, vfs.MkdirAll(disk, deep), vfs.MkdirAll(disk, deep))
	check(t, create(t, filepath.Join(deep, "file"), "x").Close(), create(t, filepath.Join(root, "kept"), "x").Close())
	check(t, vfs.RemoveAll(disk, top), vfs.RemoveAll(disk, top))
	if entries, err := disk.List(root); err != nil || !slices.Equal(entries, []vfs.Entry{{Name: "kept"}}) {
		t.Errorf("left %v, %v; want only kept", entries, err)
	}
}

func TestIgnoreMissingKeepsOtherErrors(t *testing.T) {
	check(t, vfs.IgnoreMissing(fs.ErrNotExist))
	wantErr(t, vfs.IgnoreMissing(fs.ErrPermission), fs.ErrPermission)
}
