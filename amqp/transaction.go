package amqp

import (
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
)

// transaction holds publishes and verdicts until commit. As in RabbitMQ, a
// commit is not atomic across a crash, but commit-ok means that its publishes and acks are safe.
type transaction struct {
	publishes []*broker.Deferred
	bytes     int64
	settling  []settlement
	// failed is written by Confirmed, and read after the publisher's Await.
	failed bool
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

func (ch *channel) deferPublish(m *message.Message, mandatory bool) error {
	m.Mandatory = mandatory
	deferred, err := ch.publisher.Defer(m)
	if err != nil {
		return err
	}
	size := int64(deferred.Size())
	if err = ch.buffer(size); err != nil {
		return err
	}
	ch.tx.bytes += size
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
	now := time.Now().UnixMilli()
	for _, deferred := range tx.publishes {
		deferred.Message.Time = now
		mandatory := deferred.Message.Mandatory
		if !ch.publisher.Send(deferred) {
			ch.handleUnroutable(&deferred.Message, mandatory)
		}
	}
	ch.publisher.Await()
	if tx.failed {
		return errPartialCommit()
	}
	settling := tx.settling
	ch.settle(settling)
	ch.visibly(func() { tx.settling = nil })
	if err := commitSettlements(settling); err != nil {
		ch.log().Warn("a transaction's acks are not durable", "channel", ch.number, "error", err)
		return errPartialCommit()
	}
	return nil
}

func errPartialCommit() error { return wire.Errorf(wire.PreconditionFailed, "partial tx completion") }

// commitSettlements waits for all the queues' syncs at once. A requeue needs none, as a crash has the same effect.
func commitSettlements(settlements []settlement) error {
	byQueue := map[*broker.Queue][]queue.Held{}
	for _, s := range settlements {
		if s.outcome != queue.Requeue {
			byQueue[s.consumer.queue] = append(byQueue[s.consumer.queue], s.Held)
		}
	}
	var syncs errgroup.Group
	for q, held := range byQueue {
		syncs.Go(func() error { return q.CommitSettlements(held) })
	}
	return syncs.Wait()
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
