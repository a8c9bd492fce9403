package link

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/broker"
)

const memoryAlarm = "low on memory"

// localSink publishes on this broker, and implements broker.Confirmer. It learns each queue's
// outcome, so a message that one queue refuses is not sent again to those that took it.
type localSink struct {
	outbox
	conn      *localConn
	publisher *broker.LinkPublisher
	mandatory bool
	inbox     *inbox

	// mu also guards each parcel's storedIn.
	mu     sync.Mutex
	closed bool
	// copies have the confirm tags after confirmed.
	copies    []localCopy
	confirmed uint64
	// These are about the parcel whose copies are being confirmed.
	storedIn []uint64
	refusal  error
}

// localCopy is a parcel on its way to one queue.
type localCopy struct {
	parcel *parcel
	queue  uint64
	isLast bool
	// refusal is set for a parcel that has no queue, and must have one.
	refusal error
}

func (c *localConn) openSink(mandatory bool, to *inbox) sink {
	s := &localSink{conn: c, mandatory: mandatory, inbox: to}
	s.publisher = c.session.NewLinkPublisher(s)
	s.start(to, s.run)
	return s
}

func (s *localSink) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.ready:
		}
		for s.isBlocked() && ctx.Err() == nil {
			sleep(ctx, alarmPoll)
		}
		if ctx.Err() != nil || s.conn.Err() != nil {
			return
		}
		now := time.Now().UnixMilli()
		for _, p := range s.take() {
			if err := s.send(p, now); err != nil {
				s.refuse(p, asRemote(err))
			}
		}
		s.publisher.Flush()
	}
}

// isBlocked lets a large backlog of the link's own through a memory alarm, which it may have raised and only its leaving can end.
func (s *localSink) isBlocked() bool {
	alarm := s.conn.alarm()
	return alarm != "" && (alarm != memoryAlarm || s.inbox.heldBytes.Load() < maxHeldBytes)
}

func (s *localSink) send(p *parcel, now int64) error {
	if limit := s.conn.maxBodyBytes; limit > 0 && int64(len(p.Body)) > limit {
		return broker.Errorf(broker.Invalid, "message size %d is larger than configured max size %d", len(p.Body), limit)
	}
	m := p.Message
	m.Time = now
	return s.publisher.PublishToEach(&m, func(queues []uint64, routed bool) []uint64 { return s.expect(p, queues, routed) })
}

// expect chooses the queues that still lack a parcel, and lists the confirms that will come for it.
func (s *localSink) expect(p *parcel, queues []uint64, routed bool) (chosen []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	chosen = slices.DeleteFunc(queues, func(queue uint64) bool { return slices.Contains(p.storedIn, queue) })
	for i, queue := range chosen {
		s.copies = append(s.copies, localCopy{parcel: p, queue: queue, isLast: i == len(chosen)-1})
	}
	if len(chosen) == 0 {
		only := localCopy{parcel: p, isLast: true}
		if !routed && s.mandatory {
			only.refusal = errUnroutable
		}
		s.copies = append(s.copies, only)
	}
	return chosen
}

func (s *localSink) refuse(p *parcel, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.inbox.answer(answer{p, err})
	}
}

func (s *localSink) Confirmed(through uint64, nacks []broker.Nack) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	landed := s.copies[:through-s.confirmed]
	for _, nack := range nacks {
		landed[nack.Tag-s.confirmed-1].refusal = errNacked
	}
	answers := make([]answer, 0, len(landed))
	for _, c := range landed {
		if c.refusal != nil {
			s.refusal = c.refusal
		} else {
			s.storedIn = append(s.storedIn, c.queue)
		}
		if !c.isLast {
			continue
		}
		if s.refusal != nil {
			c.parcel.storedIn = append(c.parcel.storedIn, s.storedIn...)
		}
		answers = append(answers, answer{c.parcel, s.refusal})
		s.storedIn, s.refusal = s.storedIn[:0], nil
	}
	s.inbox.answer(answers...)
	clear(landed)
	s.copies, s.confirmed = s.copies[len(landed):], through
}

// close does not wait for the goroutine, which a queue without a majority can hold up.
func (s *localSink) close() {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
