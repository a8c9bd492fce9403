package remote

import (
	"sync/atomic"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// peerSink is the server's end of a subscription: another node's consumer on one of this node's queues. It implements queue.Sink.
type peerSink struct {
	holder
	id        uint64
	log       segment.LogID
	stream    *mesh.Stream
	lender    *lender
	unsettled *unsettled

	// readsStream says that its deliveries keep their offsets, and come from a goroutine of their own.
	readsStream bool
	// window is the bytes that it may still be sent.
	window atomic.Int64
	// While it shares a limit, each message needs a grant. Asked says that one is on its way.
	sharesALimit, asked atomic.Bool
	grants              atomic.Int64
	started, cancelled  atomic.Bool
}

func (s *peerSink) Ready() bool {
	if s.window.Load() <= 0 {
		if s.readsStream {
			s.returnGrants() // A client whose room is all reserved would never widen the window.
		}
		return false
	}
	if !s.sharesALimit.Load() || s.grants.Load() > 0 {
		return true
	}
	if !s.asked.Swap(true) {
		sendNumbers(s.stream, wantCall, s.id)
	}
	return false
}

func (s *peerSink) Take() bool {
	for s.sharesALimit.Load() {
		grants := s.grants.Load()
		if grants == 0 {
			return false
		}
		if s.grants.CompareAndSwap(grants, grants-1) {
			break
		}
	}
	return true
}

func (s *peerSink) Deliver(deliveries []queue.Delivery) {
	firstTag := s.unsettled.add(&s.holder, deliveries)
	s.stream.Send(deliverCall, func(dst []byte) []byte {
		dst = field.AppendNumbers(dst, s.id)
		var cost int64
		for i := range deliveries {
			tag := firstTag + uint64(i)
			if s.readsStream {
				tag = uint64(deliveries[i].ID)
			}
			dst = appendDelivery(dst, tag, &deliveries[i], s.lender.lend(s.log, &deliveries[i]))
			cost += deliveryCost(&deliveries[i])
		}
		s.window.Add(-cost)
		return dst
	})
}

func (s *peerSink) Cancelled() {
	s.cancelled.Store(true)
	sendNumbers(s.stream, cancelledCall, s.id)
}

func (s *peerSink) start(prefetch int64, sharesALimit bool) {
	if s.cancelled.Load() {
		sendNumbers(s.stream, cancelledCall, s.id) // The first notice may have come before the client knew the consumer.
		return
	}
	s.sharesALimit.Store(sharesALimit)
	if s.readsStream && !s.started.Swap(true) {
		s.asked.Store(false) // It may have asked before the client knew the consumer.
	}
	s.local.Start(s.consumer, int(prefetch))
}

func (s *peerSink) credit(bytes int64) {
	s.window.Add(bytes)
	s.wake()
}

func (s *peerSink) wake() {
	if s.readsStream {
		s.local.Start(s.consumer, 0)
	} else {
		s.local.Wake()
	}
}

// grant offers the queue shared room. What that does not use at once goes back, for the channel's other consumers.
func (s *peerSink) grant(count int64) {
	s.grants.Add(count)
	s.asked.Store(false)
	s.wake()
	if s.readsStream {
		return // Its credit is its own.
	}
	if s.returnGrants() {
		s.local.Wake() // It asks again if it was only waiting for a page.
	}
}

// returnGrants reports whether it had any.
func (s *peerSink) returnGrants() bool {
	unused := s.grants.Swap(0)
	if unused > 0 {
		sendNumbers(s.stream, unusedCall, s.id, uint64(unused))
	}
	return unused > 0
}

func (s *peerSink) stopDeliveries() { s.window.Store(-1 << 62) }
