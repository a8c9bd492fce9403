package amqp

import (
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/amqp/wire"
)

// Counted twice, a message of the largest size would fit in no transaction.
func TestTransactionCountsABodyOfSeveralFramesOnce(t *testing.T) {
	const size = 100 << 10
	withRig(t, func(r *rig) {
		c := r.dial(0)
		r.post(func(c *connection) { c.bufferedBytes = 2*c.server.options.MaxMessageBytes - size*3/2 })
		synctest.Wait()
		for range 2 {
			c.write(methods(1, &wire.TxSelect{}), message(1, "q", make([]byte, size)), methods(1, &wire.TxCommit{}))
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
