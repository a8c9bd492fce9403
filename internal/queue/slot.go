package queue

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// Slot is this node's copy of a log, and implements replication.Storage. A Queue
// serves for one stretch at most, so the slot puts a new one in its place
// when a leadership ends: whatever still points to the old one then fails or does nothing.
type Slot struct {
	current atomic.Pointer[Queue]
	// changing is held while the files pass from one queue to the next.
	changing sync.Mutex

	mu     sync.Mutex
	config Config
	ended  error
}

// NewSlot returns a slot with a queue in it. It does no I/O.
func (n *Node) NewSlot(spec Spec, config Config) *Slot {
	s := &Slot{config: config}
	s.current.Store(n.New(spec, config))
	return s
}

// Current is the queue that has the log now.
func (s *Slot) Current() *Queue { return s.current.Load() }

// LeaderEpoch implements replication.Storage.
func (s *Slot) LeaderEpoch() uint64 { return s.Current().LeaderEpoch() }

// Configure is Queue.Configure, for the queues to come too.
func (s *Slot) Configure(config Config) {
	s.mu.Lock()
	s.config = config
	s.mu.Unlock()
	s.Current().Configure(config)
}

// End stops the slot for good, with ErrDeleted or ErrMoved, and reports whether it was still open. Destroy follows.
func (s *Slot) End(reason error) bool {
	s.mu.Lock()
	closed := errors.Is(s.ended, ErrClosed)
	s.ended = cmp.Or(s.ended, reason)
	s.mu.Unlock()
	q := s.Current()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.end(reason)
	return !closed
}

// Destroy is Queue.Destroy.
func (s *Slot) Destroy() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.Current().Destroy()
}

// Close is Queue.Close.
func (s *Slot) Close() error {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.mu.Lock()
	s.ended = cmp.Or(s.ended, ErrClosed)
	s.mu.Unlock()
	return s.Current().Close()
}

// locked runs a step on the open queue, and returns its ledger.
func (s *Slot) locked(step func(*Queue) error) (*replication.LogState, error) {
	q := s.Current()
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.open(); err != nil {
		return nil, err
	}
	err := step(q)
	return q.machine.ledger, err
}

// under is locked for a step that belongs to one ledger.
func (s *Slot) under(l *replication.LogState, step func(*Queue) error) error {
	_, err := s.locked(func(q *Queue) error {
		if q.machine.ledger != l || l.Err() != nil {
			return ErrMoved
		}
		return step(q)
	})
	if errors.Is(err, ErrDeleted) || errors.Is(err, ErrClosed) {
		return ErrMoved
	}
	return err
}

// Open implements replication.Storage.
func (s *Slot) Open() (*replication.LogState, error) {
	return s.locked(func(*Queue) error { return nil })
}

// replace puts a new queue in the slot, on the log up to an index, and has start open it.
func (s *Slot) replace(keep uint64, start func(*Queue) error) (*replication.LogState, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	old := s.Current()
	spec, store := old.spec, old.node.store
	if err := cmp.Or(s.endedWith(), old.release()); err != nil {
		return nil, err
	}
	spec.Stored, spec.Follows = true, true
	s.mu.Lock()
	q := old.node.New(spec, s.config)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ended = s.ended
	s.current.Store(q)
	if s.mu.Unlock(); q.ended != nil {
		return nil, ErrMoved
	}
	if keep != math.MaxUint64 {
		if err := store.CutLog(spec.ID, keep, func(file *segment.File) error { return index.RemoveFile(store.FS(), file) }); err != nil {
			return nil, err
		}
	}
	if err := start(q); err != nil {
		return nil, err
	}
	return q.machine.ledger, nil
}

func (s *Slot) endedWith() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended != nil {
		return ErrMoved
	}
	return nil
}

// Reopen implements replication.Storage.
func (s *Slot) Reopen(keep uint64) (*replication.LogState, error) {
	return s.replace(keep, (*Queue).open)
}

// InstallCheckpoint implements replication.Storage.
func (s *Slot) InstallCheckpoint(keep uint64, checkpoint []byte, incarnation string) (*replication.LogState, error) {
	if _, _, err := restore(checkpoint); err != nil {
		return nil, err
	}
	return s.replace(keep, func(q *Queue) error {
		if _, err := q.load(); err != nil {
			return err
		}
		return q.install(checkpoint, incarnation)
	})
}

// Bootstrap implements replication.Storage.
func (s *Slot) Bootstrap(founder replication.Member, floorTerm uint64) (*replication.LogState, error) {
	return s.locked(func(q *Queue) error {
		if q.following || q.machine.ledger != nil {
			return ErrMoved
		}
		return q.found(founder, floorTerm)
	})
}

// MakeLocal implements replication.Storage.
func (s *Slot) MakeLocal() error {
	_, err := s.locked((*Queue).dissolve)
	return err
}

// AppendEntries implements replication.Storage.
func (s *Slot) AppendEntries(l *replication.LogState, entries []segment.Record) error {
	return s.under(l, func(q *Queue) error { return q.store(entries) })
}

// AppendAsLeader implements replication.Storage.
func (s *Slot) AppendAsLeader(l *replication.LogState, kind segment.Kind, payload []byte) (last uint64, err error) {
	err = s.under(l, func(q *Queue) error {
		err := q.appendOwn(kind, payload)
		last, _ = q.log.Index()
		return err
	})
	return last, err
}

// Roll implements replication.Storage.
func (s *Slot) Roll() {
	_, _ = s.locked(func(q *Queue) error { // The caller asks again.
		q.keeper.unsynced = true
		q.touch()
		return q.log.Roll()
	})
}

// StartServing implements replication.Storage.
func (s *Slot) StartServing(l *replication.LogState) error {
	return s.under(l, func(q *Queue) error {
		q.lead()
		return q.ended
	})
}

// StopServing implements replication.Storage. The next leader flags only what this one delivered.
func (s *Slot) StopServing(l *replication.LogState) {
	_ = s.under(l, func(q *Queue) error { // A queue that has ended has nothing to hand over.
		q.lowerMarks()
		q.leave(ErrMoved)
		q.awaitProgress(handOverGrace, func() bool { return q.forwarding.unanswered+len(q.forwarding.answered) > 0 })
		return nil
	})
}
