// Package repair works on a stopped node's data directory: it verifies,
// repairs, indexes, inspects, exports and imports it.
//
// It opens logs with the broker's own recovery, so it sees what a boot would,
// the journal included. Commands that only read do that on an overlay, which
// keeps recovery's writes in memory.
package repair

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/vfs/overlay"
	"github.com/warrenmq/warren/segment"
)

// Options say what to work on.
type Options struct {
	// FS is the real file system by default.
	FS  vfs.FS
	Dir string
	// Queue, if set, picks one queue by its name or its directory's. VHost narrows the choice.
	VHost, Queue string
	// Progress, if set, is told the total and then each step. It is called from many goroutines.
	Progress Progress
	// Store is for tests, which use small segments.
	Store segment.Options

	// only narrows the choice of queues further, and create allows a new directory.
	only   func(*target) bool
	create bool
	// beforeRecovery runs once the directory is locked, and before any log is opened.
	beforeRecovery func(*store) error
}

// Progress counts bytes.
type Progress interface {
	Begin(total int64)
	Advance(bytes int64)
}

type silent struct{}

func (silent) Begin(int64)   {}
func (silent) Advance(int64) {}

// store is an open data directory.
type store struct {
	Options
	disk     *segment.Store
	node     *msglog.Store
	meta     *meta.Store
	recovery statelog.Recovery
	// member reports whether the store is a cluster member's. Its metadata is then
	// only a copy, which may be behind or, on a RAM node, absent.
	member func() bool
	// declared says that the metadata has been changed, under its lock.
	declared bool
	scanner  *scanner
}

type access bool

const (
	reading access = false
	writing access = true
)

// withStore runs work on an existing data directory.
func withStore(options Options, mode access, work func(*store) error) (err error) {
	options.FS = options.fs()
	if options.Progress == nil {
		options.Progress = silent{}
	}
	if !options.create {
		if err = checkIsStore(options.FS, options.Dir); err != nil {
			return err
		}
	}
	options.Store.ReserveBytes = 1
	if mode == reading {
		options.FS = overlay.New(options.FS)
	}
	s := &store{Options: options, scanner: newScanner(options.FS, options.Progress)}
	if s.disk, err = segment.OpenStore(options.FS, options.Dir, options.Store); err != nil {
		return explainLock(err)
	}
	defer func() { err = errors.Join(err, s.disk.Close()) }()
	s.member = sync.OnceValue(func() bool { return broker.CheckStandalone(s.disk) != nil })
	if err = s.checkFormat(); err != nil {
		return err
	}
	if s.beforeRecovery != nil {
		if err = s.beforeRecovery(s); err != nil {
			return err
		}
	}
	if s.meta, s.recovery, err = meta.Open(s.disk); err != nil {
		return err
	}
	defer func() {
		s.meta.Rest()
		if s.declared {
			err = errors.Join(err, s.meta.Close())
		}
	}()
	s.node = msglog.NewStore(s.disk, msglog.Options{PagerBudget: 16 << 20})
	return work(s)
}

func (o *Options) fs() vfs.FS { return cmp.Or[vfs.FS](o.FS, vfs.OS{}) }

func explainLock(err error) error {
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("%w: stop the broker first", err)
	}
	return err
}

// checkIsStore keeps a mistyped path from being reported as sound, or made into a store.
func checkIsStore(fsys vfs.FS, dir string) error {
	entries, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no data directory at %s", dir)
	}
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(entries, func(e vfs.Entry) bool { return e.IsDir && (e.Name == "queues" || e.Name == "metadata") }) {
		return fmt.Errorf("%s is not a Warren data directory: it has neither queues nor metadata", dir)
	}
	return nil
}

// checkFormat refuses the whole store if a later release wrote any queue's file.
func (s *store) checkFormat() error {
	logs, err := s.disk.Logs(segment.Durable)
	if err != nil {
		return err
	}
	var files []*segment.File
	for _, id := range logs {
		own, _ := s.disk.Files(segment.Durable, id) // Opening the log reports the error.
		files = append(files, own...)
	}
	failures := make([]error, len(files))
	err = s.scanner.eachFile(files, func(i int) error {
		if _, err := files[i].Header(); errors.Is(err, segment.ErrNewerFormat) {
			failures[i] = err
		}
		return nil
	})
	return cmp.Or(cmp.Or(failures...), err)
}

// includesMetadata reports whether the whole store was chosen, and not one queue or vhost.
func (s *store) includesMetadata() bool { return s.Queue == "" && s.VHost == "" }

func (s *store) openQueue(t *target) (*queue.Offline, error) {
	return queue.OpenOffline(s.node, msglog.Spec{Class: segment.Durable, ID: t.id, Stored: true, Declaration: t})
}

func (s *store) withQueue(t *target, work func(*queue.Offline) error) error {
	q, err := s.openQueue(t)
	if err == nil {
		defer q.Close()
		err = work(q)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	return nil
}

// beginProgress announces the size of the targets' files.
func (s *store) beginProgress(targets []*target) {
	var total int64
	for _, t := range targets {
		files, _ := s.disk.Files(segment.Durable, t.id) // Opening the log reports the error.
		for _, file := range files {
			size, _ := file.Size()
			total += size
			file.Rest()
		}
	}
	s.Progress.Begin(total)
}

// eachTarget works on several queues at once. One that fails does not stop the others.
func (s *store) eachTarget(targets []*target, work func(i int) error) error {
	s.beginProgress(targets)
	failures := make([]error, len(targets))
	var group errgroup.Group
	group.SetLimit(parallelism())
	for i := range targets {
		group.Go(func() error {
			failures[i] = work(i)
			return failures[i]
		})
	}
	if group.Wait() != nil {
		return errors.Join(failures...)
	}
	return nil
}
