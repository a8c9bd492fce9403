package broker

import (
	"sync"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// maxStagedBytes bounds what one publisher holds before it flushes by itself.
const maxStagedBytes = 1 << 20

// staging gathers routed messages by queue.
type staging struct {
	stages  []*stage
	byQueue map[*Queue]*stage
	bytes   int
	// confirms is nil unless the publisher wants them.
	confirms *confirms
	tag      uint64
	flight   *flight
	// held has the tags of the present flight that wait for heldFor too.
	held    *receipt
	heldFor func() error
	// forwards says that the messages are safe in another queue, so a target that is deleted has not taken them.
	forwards bool
	// These go to each batch.
	mustFit, lostIfRefused bool
}

// stage is one queue's batch.
type stage struct {
	queue      *Queue
	batch      segment.Batch
	persistent bool
	receipt    *receipt
}

var stagePool = sync.Pool{New: func() any { return new(stage) }}

// stage adds a message to the batches of its route's queues. One that an
// exchange delays keeps its original properties, to be routed again.
func (s *staging) stage(m *message.Message, r *route, original []byte, persistent bool) {
	if s.confirms != nil {
		s.nextTag()
	}
	for _, q := range r.queues {
		if s.bytes >= maxStagedBytes {
			s.sendAll() // The flight stays open, as the message has more queues to reach.
		}
		if q.delayer != nil {
			delayed := *m
			delayed.Properties, delayed.TTL, delayed.HasTTL = original, r.delay, true
			delayed.Mandatory, delayed.RecentDeaths, delayed.Hidden = r.mandatory, 0, nil
			s.add(q, &delayed, persistent)
		} else if ttl := q.settings.Load().messageTTL; ttl.Set {
			bounded := *m
			ttl.Bound(&bounded)
			s.add(q, &bounded, persistent || q.definition.Type == quorum)
		} else {
			s.add(q, m, persistent || q.definition.Type == quorum)
		}
	}
	s.flushIfFull()
}

func (s *staging) flushIfFull() {
	if s.bytes >= maxStagedBytes {
		s.Flush()
	}
}

// holdNext has the next message's confirm wait for a step, and become a nack if that fails.
func (s *staging) holdNext(step func() error) {
	if s.flight == nil {
		s.flight = s.confirms.begin()
	}
	if s.held == nil {
		s.held, s.heldFor = s.flight.newReceipt(), step
	}
	s.held.add(s.tag + 1)
}

func (s *staging) nextTag() {
	if s.tag++; s.flight == nil {
		s.flight = s.confirms.begin()
	}
}

// refuse takes a message's tag, and has it nacked.
func (s *staging) refuse(reason error) {
	s.nextTag()
	r := s.flight.newReceipt()
	r.add(s.tag)
	r.Synced(reason)
}

func (s *staging) stageFor(q *Queue) *stage {
	if last := len(s.stages) - 1; last >= 0 && s.stages[last].queue == q {
		return s.stages[last]
	}
	st := s.byQueue[q]
	if st == nil {
		if s.byQueue == nil {
			s.byQueue = map[*Queue]*stage{}
		}
		st = stagePool.Get().(*stage)
		st.queue, s.byQueue[q], s.stages = q, st, append(s.stages, st)
	}
	return st
}

func (s *staging) add(q *Queue, m *message.Message, persistent bool) {
	st := s.stageFor(q)
	before := st.batch.Size()
	if !st.batch.Add(m) {
		s.send(st)
		before = 0
		st.batch.Add(m) // Its envelope has been checked, so an empty batch takes it.
	}
	s.bytes += st.batch.Size() - before
	if st.persistent = st.persistent || persistent; s.confirms != nil {
		if st.receipt == nil {
			st.receipt = s.flight.newReceipt()
			if !s.forwards {
				st.receipt.queue = q
			}
		}
		st.receipt.add(s.tag)
	}
	if st.batch.Spilled() {
		s.send(st) // It only points to the caller's body.
	}
}

func (s *staging) send(st *stage) {
	if st.batch.Len() == 0 {
		return
	}
	s.bytes -= st.batch.Size()
	st.batch.MustFit, st.batch.LostIfRefused = s.mustFit, s.lostIfRefused
	st.queue.tally.Add(stats.Publish, st.batch.Len())
	if st.receipt == nil {
		st.queue.Publish(&st.batch, st.persistent, nil)
	} else if err := st.queue.awaitDeclared(); err != nil {
		st.receipt.Synced(err)
	} else {
		st.queue.Publish(&st.batch, st.persistent, st.receipt)
	}
	st.batch.Reset()
	st.persistent, st.receipt = false, nil
}

func (s *staging) sendAll() {
	for i, st := range s.stages {
		s.send(st)
		st.queue, s.stages[i] = nil, nil
		stagePool.Put(st)
	}
	clear(s.byQueue)
	s.stages, s.bytes = s.stages[:0], 0
}

// Flush hands the gathered messages to their queues. It waits only if very
// many earlier flushes are still unconfirmed.
func (s *staging) Flush() {
	s.sendAll()
	if held, step := s.held, s.heldFor; held != nil {
		s.held = nil
		go func() { held.Synced(step()) }()
	}
	if f := s.flight; f != nil {
		s.flight = nil
		s.confirms.launch(f, s.tag)
	}
}

// Confirm has every later message's outcome reported. It is called at most once.
func (s *staging) Confirm(report Confirmer) {
	s.Flush()
	s.confirms = newConfirms(report)
}

// Await flushes, and waits until every message so far has been reported.
func (s *staging) Await() {
	s.Flush()
	s.confirms.awaitBelow(1)
}
