package faulty

import (
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

const roomyBytes = 1 << 40

// disk reads and writes the real files. It makes each change on a simulated
// disk first, which decides what fails and knows what has been synced.
type disk struct {
	vfs.OS
	shadow *simfs.FS
	full   atomic.Bool
	calls  callCounter
	// power is held by each change, and for good by a power cut.
	power sync.RWMutex
}

// Disk returns the process's file system. All that its data directory has by now counts as synced.
func Disk() vfs.FS {
	d := &disk{shadow: simfs.New(orders().Seed)}
	must(vfs.MkdirAll(d.OS, orders().DataDir))
	must(copyTree(d.shadow, orders().DataDir, d.OS, orders().DataDir))
	d.shadow.SetHook(d.hinder)
	go d.awaitPowerCut()
	return d
}

func (d *disk) hinder(op simfs.Op) error {
	isSync := op.Kind == simfs.OpSync || op.Kind == simfs.OpSyncDir
	if isSync {
		time.Sleep(rand.N(orders().SyncTime + 1))
		waitWhile(func(o *Orders) bool { return o.SyncsHang })
	}
	if (isSync || op.Kind == simfs.OpWrite) && orders().Failing && rand.N(10) == 0 {
		return syscall.EIO
	}
	if d.calls.isDue(orders().Failure, op.Path) {
		return syscall.EIO
	}
	return nil
}

// callCounter counts towards a Failure, from when that was ordered.
type callCounter struct {
	mu      sync.Mutex
	ordered Failure
	count   int64
}

func (c *callCounter) isDue(f Failure, path string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ordered != f {
		c.ordered, c.count = f, 0
	}
	if f.Call == 0 || !strings.HasPrefix(path, f.Under) {
		return false
	}
	c.count++
	return c.count == f.Call
}

func waitWhile(hangs func(*Orders) bool) {
	for hangs(orders()) {
		time.Sleep(pollInterval)
	}
}

// change makes one on both disks, unless the simulated one refuses it.
func (d *disk) change(simulated, actual func() error) error {
	waitWhile(func(o *Orders) bool { return o.WritesHang })
	d.power.RLock()
	defer d.power.RUnlock()
	d.followCapacity()
	if err := simulated(); err != nil {
		return err
	}
	return actual()
}

func (d *disk) followCapacity() {
	if full := orders().Full; d.full.Swap(full) == full {
		return
	} else if full {
		d.shadow.SetCapacity(d.shadow.UsedBytes())
	} else {
		d.shadow.SetCapacity(roomyBytes)
	}
}

// synced reports a sync's outcome only if the power has lasted.
func (d *disk) synced(outcome error) error {
	d.power.RLock()
	defer d.power.RUnlock()
	return outcome
}

func (d *disk) onBoth(call func(vfs.FS) error) error {
	return d.change(func() error { return call(d.shadow) }, func() error { return call(d.OS) })
}

func (d *disk) Remove(path string) error {
	return d.onBoth(func(fs vfs.FS) error { return fs.Remove(path) })
}

func (d *disk) Rename(from, to string) error {
	return d.onBoth(func(fs vfs.FS) error { return fs.Rename(from, to) })
}

func (d *disk) Link(from, to string) error {
	return d.onBoth(func(fs vfs.FS) error { return fs.Link(from, to) })
}

func (d *disk) Mkdir(path string) error {
	return d.onBoth(func(fs vfs.FS) error { return fs.Mkdir(path) })
}

func (d *disk) SyncDir(dir string) error { return d.synced(d.shadow.SyncDir(dir)) }

func (d *disk) FreeBytes(dir string) (int64, error) {
	d.followCapacity()
	return d.shadow.FreeBytes(dir)
}

func (d *disk) Create(path string) (vfs.File, error) {
	f := &file{disk: d}
	return f.opened(d.change(
		func() (err error) { f.shadow, err = d.shadow.Create(path); return err },
		func() (err error) { f.File, err = d.OS.Create(path); return err },
	))
}

func (d *disk) Open(path string) (_ vfs.File, err error) {
	f := &file{disk: d}
	if f.shadow, err = d.shadow.Open(path); err == nil {
		f.File, err = d.OS.Open(path)
	}
	return f.opened(err)
}

// file is a real file, and its shadow.
type file struct {
	vfs.File
	disk   *disk
	shadow vfs.File
}

func (f *file) opened(err error) (vfs.File, error) {
	if err == nil {
		return f, nil
	} else if f.shadow != nil {
		must(f.shadow.Close())
	}
	return nil, err
}

func (f *file) WriteAt(p []byte, offset int64) (stored int, refusal error) {
	err := f.disk.change(
		func() error { stored, refusal = f.shadow.WriteAt(p, offset); return nil },
		func() error { _, err := f.File.WriteAt(p[:stored], offset); return err },
	)
	if refusal != nil {
		return stored, refusal
	}
	return stored, err
}

func (f *file) Truncate(size int64) error {
	return f.disk.change(func() error { return f.shadow.Truncate(size) }, func() error { return f.File.Truncate(size) })
}

func (f *file) Extend(size, more int64) error {
	_, err := f.WriteAt(make([]byte, more), size)
	return err
}

func (f *file) Sync() error { return f.disk.synced(f.shadow.Sync()) }

func (f *file) Close() error {
	_ = f.shadow.Close() // It fails only as the real one does.
	return f.File.Close()
}
