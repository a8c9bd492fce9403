package link

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/v1/client"
	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/message"
)

// amqp10Sink sends to the address that its parcels have for a routing key, on one link after another.
type amqp10Sink struct {
	outbox
	conn  *amqp10Conn
	inbox *inbox
	// These are the goroutine's.
	link    *client.Link
	encoder message.Encoder
	encoded []byte

	mu sync.Mutex
	// unsettled has the parcels that await their outcomes, by delivery ID.
	unsettled map[uint32]*parcel
}

func (c *amqp10Conn) openSink(_ bool, to *inbox) sink {
	s := &amqp10Sink{conn: c, inbox: to, unsettled: map[uint32]*parcel{}}
	s.start(to, s.run)
	return s
}

func (s *amqp10Sink) run(ctx context.Context) {
	for ctx.Err() == nil {
		var detached <-chan struct{}
		if s.link != nil {
			detached = s.link.Done()
		}
		select {
		case <-ctx.Done():
		case <-detached:
			s.answerForLink()
		case <-s.ready:
			s.sendAll(ctx, s.take())
		}
	}
	if s.link != nil {
		_ = s.link.Close(ctx) // It does not wait, as ctx has ended.
	}
}

func (s *amqp10Sink) sendAll(ctx context.Context, parcels []*parcel) {
	for i, p := range parcels {
		isNumbered, err := s.send(ctx, p)
		switch {
		case err == nil:
			continue
		case ctx.Err() != nil || s.conn.Err() != nil:
			return
		case isNumbered:
			i++
		}
		s.answerForLink()
		for _, unsent := range parcels[i:] {
			s.inbox.answer(answer{unsent, asAMQP091(err)})
		}
		return
	}
	s.conn.Flush()
}

// send reports whether the parcel is among the unsettled, even with an error.
func (s *amqp10Sink) send(ctx context.Context, p *parcel) (isNumbered bool, err error) {
	if s.link == nil {
		link, err := s.conn.Attach(ctx, string(p.RoutingKey), nil, client.Events{Outcome: s.settle})
		if err != nil {
			return false, err
		}
		s.link = link
	}
	s.encoded = s.encoder.Encode(&p.Message, message.Stamp{Unrouted: true}, 0).Append(s.encoded[:0], p.Body)
	if limit := s.link.Answer.MaxMessageBytes; limit > 0 && uint64(len(s.encoded)) > limit {
		s.inbox.answer(answer{p, wire.Errorf(wire.ContentTooLarge, "message size %d is larger than the destination's limit of %d", len(s.encoded), limit)})
		return false, nil
	}
	err = s.link.Send(ctx, s.encoded, func(id uint32) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unsettled[id], isNumbered = p, true
	})
	return isNumbered, err
}

// settle goes through whichever is the shorter, as a broker may name any range.
func (s *amqp10Sink) settle(first, last uint32, state amqptype.Value) {
	if code, _ := frame.Composite(state); code == frame.Received {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var ids []uint32
	if uint64(last-first) >= uint64(len(s.unsettled)) {
		ids = slices.DeleteFunc(slices.Sorted(maps.Keys(s.unsettled)), func(id uint32) bool { return id-first > last-first })
	} else {
		for step := range last - first + 1 {
			ids = append(ids, first+step)
		}
	}
	s.answer(ids, asAMQP091(client.Refusal(state)))
}

// answer is called with the lock held.
func (s *amqp10Sink) answer(ids []uint32, refusal error) {
	var answers []answer
	for _, id := range ids {
		if p := s.unsettled[id]; p != nil {
			answers = append(answers, answer{p, refusal})
			delete(s.unsettled, id)
		}
	}
	s.inbox.answer(answers...)
}

// answerForLink answers for all that a link which has ended leaves without an outcome.
func (s *amqp10Sink) answerForLink() {
	s.link = nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer(slices.Sorted(maps.Keys(s.unsettled)), errInterrupted)
}

func (s *amqp10Sink) close() {
	s.stop()
	select {
	case <-s.stopped:
	case <-time.After(time.Second): // It is held up in a write, which closing the connection ends.
	}
}
