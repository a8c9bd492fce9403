package segment

import (
	"container/list"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/vfs"
)

// ErrRetired reports a use of a file that is being deleted or has been rewritten.
var ErrRetired = errors.New("segment file is retired")

// File is one segment file. It holds a descriptor only while the store's cap allows.
type File struct {
	Name
	dir   string
	table *descriptors

	// Guarded by table.mu.
	handle   vfs.File
	users    int
	mappings int
	idle     *list.Element
	retired  bool

	held       heldTail
	protection protection
	// onMended is its log's, if it has one that is open.
	onMended func(Damage)
	// syncs counts its own, and extent is a size that it is known to have.
	syncs, extent atomic.Int64

	// syncing orders syncs, since the kernel reports a failure to just one of them.
	syncing sync.Mutex
	failure atomic.Pointer[error]
}

// descriptors caps the node's open segment files.
type descriptors struct {
	fs     vfs.FS
	limit  int
	bodies *body.Store
	// heldBuffers counts the large ones that files have, and cannotExtend says that the file system takes no space ahead.
	heldBuffers  atomic.Int32
	cannotExtend atomic.Bool

	mu       sync.Mutex
	released sync.Cond
	open     int
	idle     list.List // Of *File, least recently used first.
	// lent counts, by name, the bodies that are being read from a file through descriptors of their own.
	lent map[Name]int
}

func newDescriptors(fsys vfs.FS, limit int) *descriptors {
	d := &descriptors{fs: fsys, limit: limit, lent: map[Name]int{}}
	d.released.L = &d.mu
	return d
}

// Path is where the file is.
func (f *File) Path() string { return f.dir + string(filepath.Separator) + f.String() }

// SidePath names a companion of the file, such as its index.
func (f *File) SidePath(extension string) string {
	return f.dir + string(filepath.Separator) + f.stem() + extension
}

// acquire returns an open handle. Unless it fails, release must follow.
func (f *File) acquire() (vfs.File, error) {
	d := f.table
	d.mu.Lock()
	if f.retired {
		d.mu.Unlock()
		return nil, ErrRetired
	}
	f.users++
	f.leaveIdle()
	handle := f.handle
	d.mu.Unlock()
	if handle != nil {
		return handle, nil
	}
	opened, err := d.fs.Open(f.Path())
	if err != nil {
		f.release()
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if f.handle != nil {
		_ = opened.Close() // Another user won; nothing was written through this one.
		return f.handle, nil
	}
	f.handle = opened
	d.open++
	return opened, nil
}

func (f *File) release() {
	d := f.table
	d.mu.Lock()
	defer d.mu.Unlock()
	if f.users--; f.users > 0 {
		return
	}
	if f.handle != nil {
		f.idle = d.idle.PushBack(f)
	}
	if f.retired {
		d.released.Broadcast()
	}
	for d.open > d.limit && d.idle.Len() > 0 {
		d.idle.Front().Value.(*File).closeHandle()
	}
}

func (f *File) leaveIdle() {
	if f.idle != nil {
		f.table.idle.Remove(f.idle)
		f.idle = nil
	}
}

func (f *File) closeHandle() {
	if f.handle == nil || f.users > 0 {
		return
	}
	f.leaveIdle()
	if err := f.handle.Close(); err != nil {
		f.fail(err) // Some file systems report a failed write only here.
	}
	f.handle = nil
	f.table.open--
}

// Rest gives the file's descriptor up until its next use.
func (f *File) Rest() {
	f.held.forgetBuffer()
	f.table.mu.Lock()
	defer f.table.mu.Unlock()
	f.closeHandle()
}

func (f *File) isOpen() bool {
	f.table.mu.Lock()
	defer f.table.mu.Unlock()
	return f.handle != nil
}

// Retire refuses all further use of the file.
func (f *File) Retire() {
	f.table.mu.Lock()
	defer f.table.mu.Unlock()
	f.retired = true
}

func (f *File) isRetired() bool {
	f.table.mu.Lock()
	defer f.table.mu.Unlock()
	return f.retired
}

// awaitUnused retires the file, and waits until it is neither open nor mapped.
func (f *File) awaitUnused() {
	d := f.table
	defer f.held.drop()
	d.mu.Lock()
	defer d.mu.Unlock()
	f.retired = true
	for f.users > 0 || f.mappings > 0 {
		d.released.Wait()
	}
	f.closeHandle()
}

// use runs an action on a file that has all its bytes.
func (f *File) use(action func(vfs.File) error) error {
	return f.withHandle(func(handle vfs.File) error {
		if err := f.held.flush(handle); err != nil {
			return err
		}
		return action(handle)
	})
}

func (f *File) withHandle(action func(vfs.File) error) error {
	handle, err := f.acquire()
	if err != nil {
		return err
	}
	defer f.release()
	return action(handle)
}

// Size is the file's length, which includes any stale bytes after its records.
func (f *File) Size() (size int64, err error) {
	err = f.use(func(handle vfs.File) error {
		size, err = handle.Size()
		return err
	})
	return size, err
}

func (f *File) writeAt(raw []byte, offset int64) error {
	return f.use(func(handle vfs.File) error {
		_, err := handle.WriteAt(raw, offset)
		return err
	})
}

// Trim drops the bytes past end, which an earlier use of the file left there.
func (f *File) Trim(end int64) error {
	f.extent.Store(0)
	return f.use(func(handle vfs.File) error {
		if size, err := handle.Size(); err != nil || size <= end {
			return err
		}
		return handle.Truncate(end)
	})
}

func (f *File) fail(err error) { f.failure.CompareAndSwap(nil, &err) }

func (f *File) failed() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// sync makes the file durable. After one failure it always fails: the kernel
// forgets which pages it could not write, so a later success would be a lie.
func (f *File) sync() error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	f.syncs.Add(1)
	err := f.use(vfs.File.Sync)
	if errors.Is(err, ErrRetired) {
		return nil
	}
	if err != nil {
		f.fail(err)
	}
	return f.failed()
}

// Map maps part of the file, which is not reused until the mapping is closed.
func (f *File) Map(offset int64, length int) (mapping vfs.Mapping, err error) {
	err = f.use(func(handle vfs.File) error {
		mapped, err := handle.Map(offset, length)
		if err == nil {
			f.countMapping(1)
			mapping = countedMapping{mapped, f}
		}
		return err
	})
	return mapping, err
}

func (f *File) countMapping(delta int) {
	f.table.mu.Lock()
	defer f.table.mu.Unlock()
	if f.mappings += delta; f.retired {
		f.table.released.Broadcast()
	}
}

type countedMapping struct {
	vfs.Mapping
	file *File
}

func (m countedMapping) Close() error {
	defer m.file.countMapping(-1)
	return m.Mapping.Close()
}
