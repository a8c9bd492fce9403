package streamproto

import (
	"cmp"
	"log/slog"
	"sync"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

// offsets takes a connection's stored offsets to their streams' leaders. The client gets no answer, so it is not held up, and only the latest of each goes.
//
// An offset is that of the last message that a consumer has dealt with. A stream stores the next, as it does for an AMQP reader of the same name.
type offsets struct {
	log func() *slog.Logger

	mu      sync.Mutex
	pending map[position]uint64
	// idle is nil unless a goroutine is storing, and closes when that ends.
	idle chan struct{}
}

type position struct {
	stream broker.Stream
	name   string
}

func storeOffset(c *connection, r *request) error {
	name, streamName, offset := r.Text(), r.Text(), r.U64()
	s, err := c.topology.Stream(streamName, auth.Read)
	if err = cmp.Or(r.Err(), err, checkNames(name)); err != nil {
		c.offsets.warn(err)
	} else if isFull := c.offsets.add(position{s, name}, offset+1); isFull {
		c.offsets.await()
	}
	return r.Err()
}

func queryOffset(c *connection, r *request) (wire.Fields, error) {
	name, streamName := r.Text(), r.Text()
	s, err := c.topology.Stream(streamName, auth.Read)
	if err != nil {
		return wire.Fields{}.U64(0), err
	}
	c.offsets.await()
	next, err := s.Position(name)
	if next == 0 {
		return wire.Fields{}.U64(0), cmp.Or(leaderError(err), error(wire.Errorf(wire.NoOffset, "no offset is stored")))
	}
	return wire.Fields{}.U64(next - 1), nil
}

func (o *offsets) warn(err error) {
	o.log().Warn("a stream client's offset was not stored", "reason", err)
}

func (o *offsets) add(p position, next uint64) (isFull bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pending == nil {
		o.pending = map[position]uint64{}
	}
	o.pending[p] = next
	if o.idle == nil {
		o.idle = make(chan struct{})
		go o.keepStoring()
	}
	return len(o.pending) >= queue.MaxPositions
}

// keepStoring stores all that is pending at once, so that the calls share their syncs.
func (o *offsets) keepStoring() {
	for batch := o.take(); batch != nil; batch = o.take() {
		var storing sync.WaitGroup
		for p, next := range batch {
			storing.Go(func() {
				if err := p.stream.StorePosition(p.name, next); err != nil {
					o.warn(err)
				}
			})
		}
		storing.Wait()
	}
}

// take ends the goroutine's turn if nothing is pending.
func (o *offsets) take() (batch map[position]uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if batch, o.pending = o.pending, nil; batch == nil {
		close(o.idle)
		o.idle = nil
	}
	return batch
}

// await returns once all so far have been stored, or have failed.
func (o *offsets) await() {
	o.mu.Lock()
	idle := o.idle
	o.mu.Unlock()
	if idle != nil {
		<-idle
	}
}
