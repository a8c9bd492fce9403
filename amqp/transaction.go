package amqp

import (
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/segment"
)

// deferredOverheadBytes is about what a transaction spends on a message beyond its bytes.
const deferredOverheadBytes = 160

// transaction holds publishes and verdicts until commit. As in RabbitMQ, a
// commit is not atomic across a crash, but commit-ok means that its publishes are safe.
type transaction struct {
	publishes []deferredPublish
	bytes     int64
	settling  []settlement
	// failed is written by Confirmed, and read after the publisher's Await.
	failed bool
}

type deferredPublish struct {
	message   segment.Message
	mandatory bool
}

// Confirmed implements broker.Confirmer.
func (tx *transaction) Confirmed(_ uint64, nacks []broker.Nack) {
	tx.failed = tx.failed || len(nacks) > 0
}

func (ch *channel) selectTransactions() error {
	if ch.confirming {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.visibly(func() { ch.tx = new(transaction) })
		ch.publisher.Confirm(ch.tx)
	}
	return nil
}

func (ch *channel) deferPublish(m *segment.Message, mandatory bool) error {
	size := int64(m.EnvelopeBytes() + len(m.Body) + deferredOverheadBytes)
	if err := ch.publisher.Check(m); err != nil {
		return err
	} else if err = ch.buffer(size); err != nil {
		return err
	}
	ch.tx.bytes += size
	deferred := deferredPublish{m.Clone(), mandatory}
	ch.visibly(func() { ch.tx.publishes = append(ch.tx.publishes, deferred) })
	return nil
}

func (ch *channel) endTransaction(commit bool) error {
	tx := ch.tx
	if tx == nil {
		return wire.Errorf(wire.PreconditionFailed, "channel is not transactional")
	}
	defer ch.rollback()
	if !commit {
		return nil
	}
	var err error
	for i, now := 0, time.Now().UnixMilli(); i < len(tx.publishes) && err == nil; i++ {
		tx.publishes[i].message.Time = now
		err = ch.route(&tx.publishes[i].message, tx.publishes[i].mandatory)
	}
	if ch.publisher.Await(); err == nil && tx.failed {
		err = wire.Errorf(wire.PreconditionFailed, "partial tx completion")
	}
	if err == nil {
		ch.settle(tx.settling)
		ch.visibly(func() { tx.settling = nil })
	}
	return err
}

// rollback forgets the open transaction. What it acked is unacked again, not requeued.
func (ch *channel) rollback() {
	tx := ch.tx
	if tx == nil {
		return
	}
	ch.bufferedBytes -= tx.bytes
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.unacked.restore(tx.settling)
	tx.publishes, tx.bytes, tx.settling = nil, 0, nil
}
