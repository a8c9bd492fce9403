package overlay

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/warrenmq/warren/internal/vfs"
)

// content is a changed file: the first baseBytes of the base's, zeros up to size, and patches over both.
type content struct {
	isDir, inBase   bool
	baseBytes, size int64
	patches         []patch
	// linkedTo is its path in the base, if that is not its own.
	linkedTo string
}

type patch struct {
	offset int64
	bytes  []byte
}

func (p patch) end() int64 { return p.offset + int64(len(p.bytes)) }

type file struct {
	fs   *FS
	path string
	// base is nil for a file that is only in memory.
	base vfs.File
}

// view returns the file's changes, or nil if it has none.
func (f *file) view() *content {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if c := f.fs.changed[f.path]; c != nil {
		return &content{baseBytes: c.baseBytes, size: c.size, patches: slices.Clone(c.patches)}
	} else if f.base == nil {
		return new(content)
	}
	return nil
}

func (f *file) change(edit func(*content)) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	c, changed := f.fs.changed[f.path]
	if !changed {
		size, err := f.base.Size()
		if err != nil {
			return err
		}
		c = &content{inBase: true, baseBytes: size, size: size}
		f.fs.changed[f.path] = c
	}
	if c != nil {
		edit(c)
	}
	return nil
}

func (f *file) ReadAt(dst []byte, offset int64) (int, error) {
	c := f.view()
	if c == nil {
		return f.base.ReadAt(dst, offset)
	}
	part := dst[:max(0, min(int64(len(dst)), c.size-offset))]
	clear(part)
	if fromBase := min(int64(len(part)), c.baseBytes-offset); fromBase > 0 {
		if _, err := f.base.ReadAt(part[:fromBase], offset); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	for _, p := range c.patches {
		if from := max(offset, p.offset); from < min(p.end(), offset+int64(len(part))) {
			copy(part[from-offset:], p.bytes[from-p.offset:])
		}
	}
	if len(part) < len(dst) {
		return len(part), io.EOF
	}
	return len(part), nil
}

func (f *file) WriteAt(src []byte, offset int64) (int, error) {
	return len(src), f.change(func(c *content) {
		if last := len(c.patches) - 1; last >= 0 && c.patches[last].end() == offset {
			c.patches[last].bytes = append(c.patches[last].bytes, src...)
		} else {
			c.patches = append(c.patches, patch{offset, bytes.Clone(src)})
		}
		c.size = max(c.size, offset+int64(len(src)))
	})
}

func (f *file) Truncate(size int64) error {
	return f.change(func(c *content) {
		c.size, c.baseBytes = size, min(c.baseBytes, size)
		for i, p := range c.patches {
			c.patches[i].bytes = slices.Clip(p.bytes[:max(0, min(p.end(), size)-p.offset)])
		}
	})
}

func (f *file) Size() (int64, error) {
	if c := f.view(); c != nil {
		return c.size, nil
	}
	return f.base.Size()
}

func (*file) Sync() error { return nil }

func (f *file) Close() error {
	if f.base == nil {
		return nil
	}
	return f.base.Close()
}

// Map reads through a handle of its own, so that it outlives f.
func (f *file) Map(offset int64, length int) (vfs.Mapping, error) {
	handle, err := f.fs.Open(f.path)
	if err != nil {
		return nil, err
	}
	return mapping{io.NewSectionReader(handle, offset, int64(length)), handle}, nil
}

type mapping struct {
	io.ReaderAt
	io.Closer
}

func (mapping) Load(int, int) {}

func (*file) Extend(int64, int64) error { return errors.ErrUnsupported }
