package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/streamclient"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

// These are the defaults of RabbitMQ's stream-perf-test.
const (
	streamBatch  = 100
	streamCredit = 10
)

// FillStream publishes over the stream protocol, as guest, and returns how many messages and their rate.
func FillStream(ctx context.Context, address string, c Config) (uint64, float64, error) {
	n := newNative(ctx, &c)
	defer n.fail(nil)
	var confirmed uint64
	conn, err := n.dialStream(address, streamclient.Events{
		Confirmed: func(id uint64, code uint16) {
			if confirmed++; code != wire.OK {
				n.fail(fmt.Errorf("message %d was refused with code %d", id, code))
			}
		},
		FrameEnded: func() {
			n.confirmed.Store(confirmed)
			n.noteProgress()
		},
	})
	if err == nil {
		err = conn.Declare(c.QueueName(0), "")
	}
	if err != nil {
		return 0, 0, err
	}
	send := func(index uint64) error {
		if conn.Publish(index, n.message(index)); (index+1)%streamBatch == 0 {
			conn.Flush()
		}
		return nil
	}
	began := time.Now()
	sent, err := n.publish(send, conn.Flush)
	return sent, rateSince(began, sent), err
}

// ReadStream reads what FillStream sent, from the offset FirstSequence, and returns the rate.
func ReadStream(ctx context.Context, address string, c Config) (float64, error) {
	n := newNative(ctx, &c)
	defer n.fail(nil)
	var received uint64
	conn, err := n.dialStream(address, streamclient.Events{
		Message: func(_ uint64, encoded []byte) {
			n.check(encoded)
			received++
		},
		FrameEnded: func() {
			if n.received.Store(received); received >= c.Messages {
				n.noteProgress()
			}
		},
	})
	began := time.Now()
	if err == nil {
		err = conn.Subscribe(c.QueueName(0), c.FirstSequence, streamCredit)
	}
	if err == nil {
		err = n.await(&n.received, c.Messages)
	}
	return rateSince(began, c.Messages), err
}

// dialStream makes a connection that lasts as long as the run.
func (n *native) dialStream(address string, events streamclient.Events) (*streamclient.Conn, error) {
	conn, err := streamclient.Dial(address, "guest", "guest", events)
	if err == nil {
		context.AfterFunc(n.ctx, func() { conn.Abort(nil) })
		n.watch(conn.Done(), conn.Err)
	}
	return conn, err
}
