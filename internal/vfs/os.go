package vfs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/edsrzf/mmap-go"
)

// OS is the real file system.
type OS struct{}

// Create implements FS.
func (OS) Create(path string) (File, error) { return openFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL) }

// Open implements FS.
func (OS) Open(path string) (File, error) { return openFile(path, os.O_RDWR) }

// OpenReadOnly implements FS.
func (OS) OpenReadOnly(path string) (File, error) { return openFile(path, os.O_RDONLY) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// Rename implements FS.
func (OS) Rename(oldPath, newPath string) error { return os.Rename(oldPath, newPath) }

// Link implements FS.
func (OS) Link(oldPath, newPath string) error { return os.Link(oldPath, newPath) }

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return os.Mkdir(path, 0o700) }

// List implements FS.
func (OS) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	entries := make([]Entry, len(found))
	for i, entry := range found {
		entries[i] = Entry{Name: entry.Name(), IsDir: entry.IsDir()}
	}
	return entries, err
}

// Walk implements FS.
func (OS) Walk(dir string, visit func(name string)) error {
	const namesAtOnce = 1024
	opened, err := os.Open(dir)
	if err != nil {
		return err
	}
	for err == nil {
		var names []string
		names, err = opened.Readdirnames(namesAtOnce)
		for _, name := range names {
			visit(name)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return errors.Join(err, opened.Close())
}

type osFile struct{ *os.File }

func openFile(path string, flags int) (File, error) {
	file, err := open(path, flags)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Extend(size, more int64) error { return allocate(f.File, size, more) }

func (f osFile) Sync() error { return syncData(f.File) }

func (f osFile) Map(offset int64, length int) (Mapping, error) {
	length, err := mappableLength(f, offset, length)
	if err != nil {
		return nil, err
	}
	region, err := mmap.MapRegion(f.File, length, mmap.RDONLY, 0, offset)
	if err != nil {
		return nil, &os.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return &osMapping{region}, nil
}

type osMapping struct{ region mmap.MMap }

func (m *osMapping) ReadAt(dst []byte, offset int64) (n int, err error) {
	if offset < 0 || offset+int64(len(dst)) > int64(len(m.region)) {
		return 0, io.EOF
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			n, err = 0, fmt.Errorf("mapped page is unreadable: %v", fault)
		}
	}()
	return copy(dst, m.region[offset:]), nil
}

func (m *osMapping) Load(offset, length int) {
	page := os.Getpagesize()
	start, end := offset/page*page, min(offset+length, len(m.region))
	if start >= end || populate(m.region[start:end]) {
		return
	}
	var probe [1]byte
	for at := start; at < end; at += page {
		if _, err := m.ReadAt(probe[:], int64(at)); err != nil {
			return // The read that needs this page reports it.
		}
	}
}

func (m *osMapping) Close() error { return m.region.Unmap() }
