package v1

import (
	"math"
	"strings"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/unacked"
)

// delivered is a delivery that awaits its outcome. The low half of its tag is its delivery ID.
type delivered = unacked.Delivery[*consumer]

// verdict is the client's outcome for a range of tags.
type verdict struct {
	first, last uint64
	outcome     queue.Outcome
	// annotations is a map, or nil.
	annotations amqptype.Value
}

// settler numbers a session's deliveries, gathers their outcomes, and passes those on to the queues in batches.
type settler struct {
	session *session
	// pending has the outcomes of the present read, and answers the broker's side of those that the client has not settled.
	pending []verdict
	answers []byte
	// touched has the consumers with deliveries in the batch that is being settled.
	touched []*consumer

	// The output's lock guards changes to these.
	nextTag atomic.Uint64
	list    unacked.List[*consumer]
}

func (s *settler) init(of *session) {
	s.session = of
	s.nextTag.Store(1 << 32) // No ID that a client names then has a tag below zero.
}

// issue returns the next delivery ID, and remembers a message that needs an outcome. The caller holds the output's lock.
func (s *settler) issue(from *sender, held queue.Held) uint32 {
	tag, c := s.nextTag.Add(1)-1, from.consumer
	switch {
	case c == nil:
	case from.settled:
		c.noteSent(held)
	default:
		c.unacked++
		s.list.Add(&delivered{Tag: tag, Held: held, Holder: c})
	}
	return uint32(tag)
}

// add takes a disposition.
func (s *settler) add(fields amqptype.Value) error {
	d, err := frame.DecodeDisposition(fields)
	if err != nil || !d.OfReceiver {
		return err // The broker has settled all that it answers.
	}
	if int32(d.Last-d.First) < 0 {
		return frame.Errorf(frame.InvalidField, "a disposition's last delivery (%d) comes before its first (%d)", d.Last, d.First)
	}
	v, isFinal, err := verdictOf(&d)
	if !isFinal {
		return err
	}
	next := s.nextTag.Load()
	v.first = next + uint64(int64(int32(d.First-uint32(next))))
	v.last = min(v.first+uint64(d.Last-d.First), next-1)
	if len(s.pending) == 0 {
		s.session.conn.settlers = append(s.session.conn.settlers, s)
	}
	if !d.Settled {
		d.OfReceiver, d.Settled = false, true
		s.answers = frame.Append(s.answers, s.session.channel, d.Encode())
	}
	if last := len(s.pending) - 1; last >= 0 && s.pending[last].isContinuedBy(&v) {
		s.pending[last].last = v.last
	} else {
		s.pending = append(s.pending, v)
	}
	return nil
}

func (v *verdict) isContinuedBy(next *verdict) bool {
	return v.last+1 == next.first && v.outcome == next.outcome && v.annotations == nil && next.annotations == nil
}

// verdictOf takes a settlement with no outcome for the default one, which is released.
func verdictOf(d *frame.Disposition) (v verdict, isFinal bool, err error) {
	switch code, fields := frame.Composite(d.State); code {
	case frame.Accepted:
		v.outcome = queue.Ack
	case frame.Rejected:
		v.outcome = queue.Reject
	case frame.Released:
		v.outcome = queue.Nack
	case frame.Modified:
		v, err = modification(fields)
		return v, err == nil, err
	case 0, frame.Received:
		return verdict{outcome: queue.Nack}, d.Settled, nil
	default:
		return v, false, frame.Errorf(frame.InvalidField, "Unrecognised state 0x%x in DISPOSITION", code)
	}
	return v, true, nil
}

func modification(fields amqptype.Value) (v verdict, err error) {
	items := fields.Items()
	failed, undeliverable, annotations := items.Next().IsTrue(), items.Next().IsTrue(), items.Next()
	switch {
	case undeliverable:
		v.outcome = queue.Reject
	case failed:
		v.outcome = queue.Requeue
	default:
		v.outcome = queue.Nack
	}
	for key := range annotations.Pairs() {
		if v.annotations = annotations; !strings.HasPrefix(key.Text(), "x-") || annotations.Kind() != amqptype.KindMap {
			return v, frame.Errorf(frame.InvalidField, "the annotation %.100q does not begin with x-", key.Text())
		}
	}
	if len(annotations) > queue.MaxAnnotationBytes {
		return v, frame.Errorf(frame.ResourceLimitExceeded, "an outcome's annotations take %d bytes, and the limit is %d", len(annotations), queue.MaxAnnotationBytes)
	}
	return v, nil
}

// flush settles a batch at a time, with one call for each consumer in a stretch of equal outcomes.
func (s *settler) flush() {
	for rest := s.pending; len(rest) > 0; {
		like := rest[0]
		s.session.out().Locked(func() { rest = s.takeBatch(rest) })
		s.settleTouched(&like)
	}
	clear(s.pending)
	s.pending = s.pending[:0]
	if len(s.answers) > 0 {
		s.session.out().Send(s.answers)
		s.answers = nil
	}
}

// takeBatch moves deliveries that get the first verdict's outcome to their consumers' lists, and returns the verdicts that are left.
func (s *settler) takeBatch(verdicts []verdict) []verdict {
	room, outcome := unacked.Batch, verdicts[0].outcome
	for {
		v := &verdicts[0]
		s.list.TakeRange(v.first, v.last, room, func(d *delivered) {
			s.gather(d)
			room--
		})
		if room == 0 {
			return verdicts
		}
		verdicts = verdicts[1:]
		if len(verdicts) == 0 || verdicts[0].outcome != outcome || v.annotations != nil || verdicts[0].annotations != nil {
			return verdicts
		}
	}
}

func (s *settler) gather(d *delivered) {
	c := d.Holder
	if len(c.settling) == 0 {
		s.touched = append(s.touched, c)
	}
	c.unacked--
	c.settling = append(c.settling, d.Held)
}

func (s *settler) settleTouched(v *verdict) {
	for _, c := range s.touched {
		outcome := v.outcome
		if outcome == queue.Nack && !c.queue.LimitsRetries() {
			outcome = queue.Release // It is no failed delivery, so it counts only where a user has asked for counting.
		}
		if outcome == queue.Ack {
			s.session.toBroker.Meter().Count(c.queue, stats.Ack, len(c.settling))
		}
		for i := 0; v.annotations != nil && i < len(c.settling); i++ {
			c.subscription.Annotate(c.settling[i], v.annotations)
		}
		c.settle(c.settling, outcome)
		c.settling = c.settling[:0]
	}
	clear(s.touched)
	s.touched = s.touched[:0]
}

// requeue gives back all that a consumer has not settled, as failed deliveries.
func (s *settler) requeue(c *consumer) {
	var held unacked.List[*consumer]
	s.session.out().Locked(func() {
		if c.unacked > 0 {
			held, c.unacked = s.list.Forget(c), 0
		}
	})
	for batch := []queue.Held(nil); held.Len() > 0; batch = batch[:0] {
		held.TakeOldest(math.MaxUint64, unacked.Batch, func(d *delivered) { batch = append(batch, d.Held) })
		c.settle(batch, queue.Requeue)
	}
}
