package bench

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/amqptype"
)

// nativePatience bounds a run's wait for what it has sent.
const nativePatience = 2 * time.Minute

// native is what the generators of AMQP 1.0 and the stream protocol share. Each has one publisher and one consumer, on a queue that exists.
type native struct {
	*Config
	ctx    context.Context
	fail   context.CancelCauseFunc
	bodies *bodies
	ledger *ledger
	// head is the sections before a body, and encoded the publisher's buffer.
	head, encoded       []byte
	confirmed, received atomic.Uint64
	progressed          chan struct{}
}

// newNative returns a run that the caller must fail, to end it.
func newNative(ctx context.Context, c *Config) *native {
	const headerSection, dataSection = 0x70, 0x75
	n := &native{Config: c, bodies: newBodies(c), ledger: newLedger(c, 0), progressed: make(chan struct{}, 1)}
	n.ctx, n.fail = context.WithCancelCause(ctx)
	data := amqptype.Numbered(dataSection, amqptype.Binary(make([]byte, c.BodyBytes)))
	n.head = append(amqptype.Composite(headerSection, amqptype.Bool(true)), data[:len(data)-c.BodyBytes]...)
	return n
}

// watch fails the run when a connection or a link ends.
func (n *native) watch(done <-chan struct{}, cause func() error) {
	go func() {
		select {
		case <-done:
			n.fail(cause())
		case <-n.ctx.Done():
		}
	}()
}

// message returns bytes that last until the next call.
func (n *native) message(index uint64) []byte {
	s := stamp{sequence: n.FirstSequence + index}
	n.encoded = append(n.encoded[:0], n.head...)
	n.encoded = append(n.bodies.appendStamp(n.encoded, s), n.bodies.filler(s)...)
	return n.encoded
}

// check takes a delivery, whose last section is its body.
func (n *native) check(encoded []byte) {
	s, intact := n.bodies.parse(encoded[max(0, len(encoded)-n.BodyBytes):])
	if !intact {
		n.fail(errors.New("a body has changed"))
	} else if err := n.ledger.enter(s); err != nil {
		n.fail(err)
	}
}

func (n *native) noteProgress() {
	select {
	case n.progressed <- struct{}{}:
	default:
	}
}

// await returns once a counter has reached a number.
func (n *native) await(counter *atomic.Uint64, number uint64) error {
	for counter.Load() < number {
		select {
		case <-n.progressed:
		case <-n.ctx.Done():
			return context.Cause(n.ctx)
		case <-time.After(nativePatience):
			return fmt.Errorf("stalled at message %d of %d", counter.Load(), number)
		}
	}
	return context.Cause(n.ctx)
}

// publish keeps the window full for the run's time, and returns once all that it sent is confirmed.
func (n *native) publish(send func(index uint64) error, flush func()) (sent uint64, err error) {
	window := uint64(n.InFlight)
	for end := time.Now().Add(n.Duration); time.Now().Before(end); {
		for limit := n.confirmed.Load() + window; sent < limit; sent++ {
			if err := send(sent); err != nil {
				return sent, err
			}
		}
		flush()
		if err := n.await(&n.confirmed, sent-window+1); err != nil {
			return sent, err
		}
	}
	return sent, n.await(&n.confirmed, sent)
}

func rateSince(began time.Time, messages uint64) float64 {
	return float64(messages) / time.Since(began).Seconds()
}
