package amqp

import (
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/socket"
)

// Counted twice, a message of the largest size would fit in no transaction.
func TestTransactionCountsABodyOfSeveralFramesOnce(t *testing.T) {
	const size = 100 << 10
	withRig(t, func(r *rig) {
		c := r.dial(0)
		r.post(func(c *connection) { _ = c.client.Budget.Take(2*r.server.Options.MaxMessageBytes - size*3/2) })
		synctest.Wait()
		for range 2 {
			c.write(methods(1, &wire.TxSelect{}), publishFrames(1, "q", make([]byte, size)), methods(1, &wire.TxCommit{}))
			await[*wire.TxSelectOk](c)
			if got := c.next(); got.ID() != wire.IDTxCommitOk {
				r.Fatalf("got %+v, want commit-ok", got)
			}
		}
		c.fill("q", 2, size)
		if got := c.next(); got.ID() != wire.IDChannelClose {
			r.Fatalf("got %+v, want the second message refused", got)
		}
	})
}

func TestCommittedAckSurvivesAPowerCut(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.dial(0)
		c.fill("q", 1, 10)
		c.write(methods(1, &wire.TxSelect{}, &wire.BasicGet{Queue: "q"}))
		await[*wire.BasicGetOk](c)
		c.write(methods(1, &wire.BasicAck{DeliveryTag: 1}, &wire.TxCommit{}))
		await[*wire.TxCommitOk](c)

		for range 20 {
			b, err := broker.Open(broker.Options{FS: r.disk.PowerCut(), Dir: "/data"})
			if err != nil {
				r.Fatal(err)
			}
			if ready := (&rig{T: r.T, server: socket.NewServer(b, socket.DefaultOptions())}).ready("q"); ready != 0 {
				r.Errorf("%d messages came back", ready)
			}
			if err = b.Close(); err != nil {
				r.Fatal(err)
			}
		}
	})
}
