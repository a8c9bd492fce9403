package queue

import (
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// Slot is a queue on this node. A Queue serves for one stretch at most, so the slot
// makes a new one each time that its copy of the log is opened anew.
type Slot struct {
	*msglog.Copy
	current atomic.Pointer[Queue]

	mu     sync.Mutex
	config fsm.Config
}

// NewSlot returns a slot with a queue in it. It does no I/O.
func NewSlot(store *msglog.Store, spec msglog.Spec, config fsm.Config, outlet Outlet) *Slot {
	s := &Slot{config: config}
	s.Copy = store.NewCopy(spec, func(log *msglog.Log) msglog.Owner {
		s.mu.Lock()
		defer s.mu.Unlock()
		q := newQueue(log, s.config, outlet)
		s.current.Store(q)
		return logOwner{q}
	})
	return s
}

// Current is the queue that has the log now.
func (s *Slot) Current() *Queue { return s.current.Load() }

// Configure changes the behaviour of the present queue, and of those to come.
func (s *Slot) Configure(config fsm.Config) {
	s.mu.Lock()
	s.config = config
	s.mu.Unlock()
	s.Current().configure(config)
}
