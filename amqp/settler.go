package amqp

import (
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/unacked"
)

// keptSettlements bounds the scratch space that an idle channel keeps. It has room for a batch, so a busy one makes no garbage.
const keptSettlements = 2 * unacked.Batch

// acknowledgement is an ack, a nack or a reject.
type acknowledgement struct {
	tag      uint64
	method   wire.MethodID
	multiple bool
	outcome  queue.Outcome
	// checked says that the tag is known to be good.
	checked bool
}

func parseAcknowledgement(id wire.MethodID, payload []byte) (ack acknowledgement, err error) {
	ack.method = id
	if id == wire.IDBasicAck {
		ack.outcome = queue.Ack
		ack.tag, ack.multiple, err = wire.ParseAck(payload)
		return ack, err
	}
	method, err := wire.DecodeMethod(payload)
	var requeue bool
	switch m := method.(type) {
	case *wire.BasicNack:
		ack.tag, ack.multiple, requeue = m.DeliveryTag, m.Multiple, m.Requeue
	case *wire.BasicReject:
		ack.tag, requeue = m.DeliveryTag, m.Requeue
	}
	switch {
	case !requeue:
		ack.outcome = queue.Reject
	case id == wire.IDBasicNack:
		ack.outcome = queue.Nack
	default:
		ack.outcome = queue.Requeue
	}
	return ack, err
}

// settler gathers a channel's acknowledgements, and passes them on to the queues in batches.
type settler struct {
	session   *broker.Session
	out       *channelOutput
	unacked   *deliveries
	consumers *consumerSet

	pending []acknowledgement
	scratch []settlement
}

// add takes the payload of an ack, a nack or a reject.
func (s *settler) add(id wire.MethodID, payload []byte) error {
	ack, err := parseAcknowledgement(id, payload)
	if err == nil {
		s.pending = append(s.pending, ack)
	}
	return err
}

func (s *settler) hasPending() bool { return len(s.pending) > 0 }

// takePending returns a batch of the deliveries that the gathered acknowledgements name, which last
// until the next call. It stops at one with an unknown tag, and returns that too.
func (s *settler) takePending() (taken []settlement, unknown *acknowledgement) {
	taken, done := s.scratch[:0], 0
	s.out.shared.Locked(func() {
		for ; done < len(s.pending) && len(taken) < unacked.Batch; done++ {
			ack := &s.pending[done]
			var known bool
			taken, known = s.unacked.take(taken, ack)
			if !known {
				unknown, done = new(*ack), len(s.pending)
				return
			}
			if ack.multiple && len(taken) >= unacked.Batch {
				return
			}
		}
	})
	s.pending = slices.Delete(s.pending, 0, done)
	s.scratch = taken
	if cap(taken) > keptSettlements && !s.hasPending() {
		s.scratch = nil
	}
	return taken, unknown
}

// requeueAll requeues every unacked delivery. It calls begin once it has fixed which those are.
func (s *settler) requeueAll(begin func()) {
	s.pending = append(s.pending[:0], acknowledgement{multiple: true, outcome: queue.Requeue})
	s.out.shared.Locked(s.unacked.stopTimer)
	taken, _ := s.takePending()
	begin()
	s.settle(taken)
	for s.hasPending() {
		taken, _ = s.takePending()
		s.settle(taken)
	}
}

// settle tells the queues, with one call for each consumer in a stretch of equal outcomes.
func (s *settler) settle(settlements []settlement) {
	var few [4]*consumer
	for len(settlements) > 0 {
		outcome, consumers := settlements[0].outcome, few[:0]
		for len(settlements) > 0 && settlements[0].outcome == outcome {
			c := settlements[0].Holder
			if len(c.settling) == 0 {
				consumers = append(consumers, c)
			}
			c.settling = append(c.settling, settlements[0].Held)
			settlements = settlements[1:]
		}
		s.settleGathered(consumers, outcome)
	}
}

// settleGathered settles what each of some consumers has gathered.
func (s *settler) settleGathered(consumers []*consumer, outcome queue.Outcome) {
	credited := 0
	for _, c := range consumers {
		if outcome == queue.Ack {
			s.out.meter.Count(c.queue, stats.Ack, len(c.settling))
		}
		if c.subscription != nil {
			credited += len(c.settling)
			s.settleSubscribed(c, outcome)
		} else {
			s.session.Settle(c.queue, c.settling, outcome)
		}
		c.settling = c.settling[:0]
		if cap(c.settling) > keptSettlements {
			c.settling = nil
		}
	}
	// The shared credit comes back last, so that it goes to any queue and not always the one that was acked.
	credit := &s.consumers.credit
	credit.Return(credited)
	if credit.Limit() > 0 {
		s.consumers.wakeAll()
	}
}

// settleSubscribed itself sends the deliveries that a few acks make room for.
func (s *settler) settleSubscribed(c *consumer, outcome queue.Outcome) {
	const fewAcks = 8
	if outcome != queue.Ack || len(c.settling) > fewAcks || c.prefetch == 0 || c.prefetch > fewAcks {
		c.subscription.Settle(c.settling, outcome)
		return
	}
	c.acking.Store(true)
	c.subscription.Settle(c.settling, outcome)
	c.acking.Store(false)
	s.out.shared.SendNow()
}

// recover requeues every unacked delivery.
func (s *settler) recover(requeue, noWait bool) error {
	if !requeue {
		return wire.Errorf(wire.NotImplemented, "requeue=false")
	}
	s.requeueAll(func() {
		// The client must have its recover-ok before the first of them comes back.
		if !noWait {
			s.out.send(&wire.BasicRecoverOk{})
		}
	})
	return nil
}
