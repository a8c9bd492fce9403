package msglog

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// handOverGrace is how long a leader that hands over waits for its owner's background work to be logged.
const handOverGrace = 50 * time.Millisecond

// Copy is this node's copy of a log, and implements replication.Storage. When a leadership
// ends it opens the files as a new Log with a new Owner, so whatever still points
// to the old ones fails or does nothing. Its methods are called with no lock held.
type Copy struct {
	newOwner func(*Log) Owner
	current  atomic.Pointer[Log]
	// replacing is held while the files pass from one Log to the next.
	replacing sync.Mutex

	mu    sync.Mutex
	ended error
}

// NewCopy returns a copy with its first Log. It does no I/O. It calls newOwner for
// that and for each later one, with the Log's lock held.
func (s *Store) NewCopy(spec Spec, newOwner func(*Log) Owner) *Copy {
	c := &Copy{newOwner: newOwner}
	c.begin(newLog(s, spec)).Unlock()
	return c
}

// begin makes a log the current one, and returns it locked.
func (c *Copy) begin(l *Log) *Log {
	l.Lock()
	c.mu.Lock()
	defer c.mu.Unlock()
	l.stopped = c.ended
	l.owner = c.newOwner(l)
	c.current.Store(l)
	return l
}

// LeaderEpoch implements replication.Storage.
func (c *Copy) LeaderEpoch() uint64 { return c.current.Load().LeaderEpoch() }

// markEnded keeps the first reason, and returns the one that there was before.
func (c *Copy) markEnded(reason error) (before error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before = c.ended
	c.ended = cmp.Or(before, reason)
	return before
}

// End stops the copy for good, with ErrDeleted or ErrMoved, and reports whether it had yet to be closed. Destroy follows.
func (c *Copy) End(reason error) bool {
	before := c.markEnded(reason)
	l := c.current.Load()
	l.Lock()
	defer l.Unlock()
	l.end(reason)
	return !errors.Is(before, ErrClosed)
}

// Destroy durably deletes the files of a copy that has stopped.
func (c *Copy) Destroy() error {
	c.replacing.Lock()
	defer c.replacing.Unlock()
	return c.current.Load().destroy()
}

// Close stops the copy and seals its files.
func (c *Copy) Close() error {
	c.replacing.Lock()
	defer c.replacing.Unlock()
	_ = c.markEnded(ErrClosed) // Whatever ended it before still holds.
	return c.current.Load().close()
}

// Scrub is Log.Scrub.
func (c *Copy) Scrub(pause func(bytes int64) bool) { c.current.Load().Scrub(pause) }

// withLog runs a step on the open log, and returns its Raft state.
func (c *Copy) withLog(step func(*Log) error) (*replication.LogState, error) {
	l := c.current.Load()
	l.Lock()
	defer l.Unlock()
	if err := l.Open(); err != nil {
		return nil, err
	}
	err := step(l)
	return l.recorder.raft, err
}

// withState is withLog for a step that belongs to one Raft state, and must not reach a later Log.
func (c *Copy) withState(raft *replication.LogState, step func(*Log) error) error {
	_, err := c.withLog(func(l *Log) error {
		if l.recorder.raft != raft || raft.Err() != nil {
			return ErrMoved
		}
		return step(l)
	})
	if errors.Is(err, ErrDeleted) || errors.Is(err, ErrClosed) {
		return ErrMoved
	}
	return err
}

// replace begins a new Log on the entries up to an index, and has start open it.
func (c *Copy) replace(keep uint64, start func(*Log) error) (*replication.LogState, error) {
	c.replacing.Lock()
	defer c.replacing.Unlock()
	old := c.current.Load()
	if c.markEnded(nil) != nil {
		return nil, ErrMoved
	}
	if err := old.release(); err != nil {
		return nil, err
	}
	spec, disk := old.spec, old.store.disk
	spec.Stored, spec.Follows = true, true
	l := c.begin(newLog(old.store, spec))
	defer l.Unlock()
	if l.stopped != nil {
		return nil, ErrMoved
	}
	if keep != math.MaxUint64 {
		removeIndex := func(file *segment.File) error { return index.RemoveFile(disk.FS(), file) }
		if err := disk.CutLog(spec.ID, keep, removeIndex); err != nil {
			return nil, err
		}
	}
	if err := start(l); err != nil {
		return nil, err
	}
	return l.recorder.raft, nil
}

// Open implements replication.Storage.
func (c *Copy) Open() (*replication.LogState, error) {
	return c.withLog(func(*Log) error { return nil })
}

// Reopen implements replication.Storage.
func (c *Copy) Reopen(keep uint64) (*replication.LogState, error) {
	return c.replace(keep, (*Log).Open)
}

// InstallCheckpoint implements replication.Storage.
func (c *Copy) InstallCheckpoint(keep uint64, checkpoint []byte, incarnation string) (*replication.LogState, error) {
	if err := c.checkCheckpoint(checkpoint); err != nil {
		return nil, err
	}
	return c.replace(keep, func(l *Log) error {
		if _, err := l.load(); err != nil {
			return err
		}
		return l.role().install(checkpoint, incarnation)
	})
}

// checkCheckpoint tries a checkpoint out before any file is cut for it.
func (c *Copy) checkCheckpoint(checkpoint []byte) error {
	trial := recorder{state: c.current.Load().owner.NewState(), catalog: index.NewCatalog(nil, nil)}
	if err := trial.Restore(checkpoint); err != nil {
		return err
	}
	if trial.raft == nil {
		return errors.New("the checkpoint is not a replica's")
	}
	return nil
}

// Bootstrap implements replication.Storage.
func (c *Copy) Bootstrap(founder replication.Member, floorTerm uint64) (*replication.LogState, error) {
	return c.withLog(func(l *Log) error {
		if l.following || l.recorder.raft != nil {
			return ErrMoved
		}
		return l.role().bootstrap(founder, floorTerm)
	})
}

// MakeLocal implements replication.Storage.
func (c *Copy) MakeLocal() error {
	_, err := c.withLog(func(l *Log) error { return l.role().makeLocal() })
	return err
}

// AppendEntries implements replication.Storage.
func (c *Copy) AppendEntries(raft *replication.LogState, entries []segment.Record) error {
	return c.withState(raft, func(l *Log) error { return l.writer.appendEntries(entries) })
}

// AppendAsLeader implements replication.Storage.
func (c *Copy) AppendAsLeader(raft *replication.LogState, kind segment.Kind, payload []byte) (last uint64, err error) {
	err = c.withState(raft, func(l *Log) error {
		err := l.writer.appendAsLeader(kind, payload)
		last = l.writer.LastIndex()
		return err
	})
	return last, err
}

// Roll implements replication.Storage.
func (c *Copy) Roll() {
	_, _ = c.withLog(func(l *Log) error { // The caller asks again.
		l.janitor.noteAppend()
		return l.files.Roll()
	})
}

// StartServing implements replication.Storage.
func (c *Copy) StartServing(raft *replication.LogState) error {
	return c.withState(raft, func(l *Log) error {
		if l.following {
			l.role().lead()
		}
		return l.stopped
	})
}

// StopServing implements replication.Storage.
func (c *Copy) StopServing(raft *replication.LogState) {
	finished := make(chan struct{})
	err := c.withState(raft, func(l *Log) error {
		l.owner.Pause()
		l.Stop(ErrMoved)
		go func() {
			l.ownerWork.Wait()
			close(finished)
		}()
		return nil
	})
	if err != nil {
		return
	}
	select {
	case <-finished:
	case <-time.After(handOverGrace):
	}
}
