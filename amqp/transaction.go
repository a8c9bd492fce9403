package amqp

import (
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/socket"
)

var errPartialCommit = wire.Errorf(wire.PreconditionFailed, "partial tx completion")

// transaction holds a channel's publishes and settlements until commit, and implements broker.Confirmer. As in
// RabbitMQ, a commit is not atomic across a crash, but commit-ok means that its publishes and acks are safe.
type transaction struct {
	publisher *publisher
	settler   *settler
	out       *socket.Output
	budget    *socket.Budget

	// The two lists are changed under the output's lock.
	publishes   []*broker.Deferred
	settlements []settlement
	// bytes is what the publishes have taken from the budget.
	bytes int64
	// failed is written by Confirmed, and read after the publisher's Await.
	failed bool
}

func newTransaction(p *publisher, s *settler, budget *socket.Budget) *transaction {
	tx := &transaction{publisher: p, settler: s, out: p.out.shared, budget: budget}
	p.toBroker.Track(tx)
	return tx
}

func (tx *transaction) Confirmed(_ uint64, nacks []broker.Nack) {
	if len(nacks) > 0 {
		tx.failed = true
	}
}

func (tx *transaction) addPublish(m *message.Message) error {
	deferred, err := tx.publisher.toBroker.Defer(m)
	if err != nil {
		return err
	}
	size := int64(deferred.Size())
	if err = tx.budget.Take(size); err != nil {
		deferred.Release()
		return err
	}
	tx.bytes += size
	tx.out.Locked(func() { tx.publishes = append(tx.publishes, deferred) })
	return nil
}

func (tx *transaction) addSettlements(settlements []settlement) {
	tx.out.Locked(func() { tx.settlements = append(tx.settlements, settlements...) })
}

// commit settles nothing unless all the publishes are safe.
func (tx *transaction) commit(log func() *slog.Logger) error {
	defer tx.reset()
	now := time.Now().UnixMilli()
	for _, deferred := range tx.publishes {
		deferred.Message.Time = now
		tx.publisher.publishDeferred(deferred)
	}
	tx.publisher.toBroker.Await()
	if tx.failed {
		return errPartialCommit
	}
	settlements := tx.settlements
	tx.settler.settle(settlements)
	tx.out.Locked(func() { tx.settlements = nil })
	if err := awaitDurable(settlements); err != nil {
		log().Warn("a transaction's acks are not durable", "channel", tx.publisher.out.number, "error", err)
		return errPartialCommit
	}
	return nil
}

// awaitDurable waits for all the queues' syncs at once. A requeue needs none, as a crash has the same effect.
func awaitDurable(settlements []settlement) error {
	byQueue := map[*broker.Queue][]queue.Held{}
	for _, s := range settlements {
		if !s.outcome.IsReturn() {
			byQueue[s.Holder.queue] = append(byQueue[s.Holder.queue], s.Held)
		}
	}
	var syncs errgroup.Group
	for q, held := range byQueue {
		syncs.Go(func() error { return q.CommitSettlements(held) })
	}
	return syncs.Wait()
}

// reset forgets all that has not been committed. What it acked is unacked again, not requeued.
func (tx *transaction) reset() {
	tx.budget.GiveBack(tx.bytes)
	tx.bytes = 0
	for _, deferred := range tx.publishes {
		deferred.Release()
	}
	tx.out.Locked(func() {
		tx.settler.unacked.restore(tx.settlements)
		tx.publishes, tx.settlements = nil, nil
	})
}
