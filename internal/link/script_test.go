package link

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
)

// world is a source queue of numbers that counts returns, as RabbitMQ's does, and a destination whose answers a test picks.
type world struct {
	t      *testing.T
	refuse func(number int) error

	mu sync.Mutex
	// ready and stored are in order, and returns counts every message that went back.
	ready, stored []int
	returns       int
	offers        int
	// blocked closes when the destination's alarm ends.
	blocked chan struct{}
	channel *scriptedSource
}

func newWorld(t *testing.T, total int, refuse func(int) error) (*world, Pump) {
	w := &world{t: t, refuse: refuse}
	w.add(total)
	return w, Pump{From: w.dial(), To: w.dial(), Prefetch: 10, Meter: new(Meter), Target: Target{OneQueue: true}}
}

func accept(int) error { return nil }

// add puts the numbers from 1 at the end of the queue.
func (w *world) add(count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for number := range count {
		w.ready = append(w.ready, number+1)
	}
	if w.channel != nil {
		w.channel.deliver()
	}
}

func (w *world) counts() (ready, stored, returns int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.ready), len(w.stored), w.returns
}

// scriptedConn is either end.
type scriptedConn struct {
	Conn
	*world
	ctx context.Context
	end context.CancelCauseFunc
}

func (w *world) dial() *scriptedConn {
	c := &scriptedConn{world: w}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c
}

func (c *scriptedConn) Done() <-chan struct{} { return c.ctx.Done() }
func (c *scriptedConn) Err() error            { return context.Cause(c.ctx) }
func (c *scriptedConn) Close()                { c.end(errClosed) }
func (*scriptedConn) URI() URI                { return URI{} }
func (*scriptedConn) CountsReturns() bool     { return true }
func (*scriptedConn) alarm() string           { return "" }

func (c *scriptedConn) DeclareQueue(broker.QueueDeclaration) (broker.QueueInfo, error) {
	ready, _, _ := c.counts()
	return broker.QueueInfo{Messages: ready}, nil
}

func (c *scriptedConn) probe(ctx context.Context, _, _ string) error {
	if c.blocked != nil {
		select {
		case <-c.blocked:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

type scriptedSink struct {
	*scriptedConn
	inbox *inbox
}

func (c *scriptedConn) openSink(_ bool, to *inbox) sink { return scriptedSink{c, to} }
func (scriptedSink) close()                             {}

func (s scriptedSink) publish(parcels []*parcel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range parcels {
		number, _ := strconv.Atoi(string(p.Body))
		refusal := s.refuse(number)
		s.offers++
		if s.Err() != nil {
			return
		}
		if refusal == nil {
			s.stored = append(s.stored, number)
		}
		s.inbox.answer(answer{p, refusal})
	}
}

type scriptedSource struct {
	*world
	inbox   *inbox
	windows map[consumerID]int
	unacked []*parcel
	lastTag uint64
	// gaps counts the times that the queue was left with no consumer.
	gaps int
}

func (c *scriptedConn) openSource(_ context.Context, _ string, _ message.Table, to *inbox) (source, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.channel = &scriptedSource{world: c.world, inbox: to, windows: map[consumerID]int{}}
	return c.channel, nil
}

func (s *scriptedSource) deliver() {
	for id, window := range s.windows {
		for _, p := range s.unacked {
			if p.consumer == id {
				window--
			}
		}
		for ; window > 0 && len(s.ready) > 0; window-- {
			s.lastTag++
			number := []byte(strconv.Itoa(s.ready[0]))
			p := &parcel{Message: message.Message{RoutingKey: number[len(number)-1:], Body: number}, consumer: id, tag: s.lastTag}
			s.ready, s.unacked = s.ready[1:], append(s.unacked, p)
			s.inbox.deliver([]*parcel{p})
		}
	}
}

func (s *scriptedSource) consume(id consumerID, prefetch int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.windows[id] = prefetch
	s.deliver()
	return nil
}

func (s *scriptedSource) cancel(id consumerID) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.windows, id)
	if len(s.windows) == 0 {
		s.gaps++
	}
	return nil
}

func (*scriptedSource) setAside(*parcel) {}

func numberIn(p *parcel) int {
	number, _ := strconv.Atoi(string(p.Body))
	return number
}

// ack behaves as AMQP's does: one in order takes all before it too.
func (s *scriptedSource) ack(parcels []*parcel, inOrder bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, acked := range parcels {
		if !slices.Contains(s.unacked, acked) {
			s.t.Errorf("%s is acked twice", acked.Body)
		}
		s.unacked = slices.DeleteFunc(s.unacked, func(p *parcel) bool {
			taken := p == acked || inOrder && p.tag < acked.tag
			if taken && !slices.Contains(s.stored, numberIn(p)) {
				s.t.Errorf("%s is acked before it is stored", p.Body)
			}
			return taken
		})
	}
	s.deliver()
}

func (s *scriptedSource) close(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range slices.Backward(s.unacked) {
		s.ready = slices.Insert(s.ready, 0, numberIn(p))
	}
	s.returns += len(s.unacked)
	s.unacked, s.windows = nil, nil
	return nil
}
