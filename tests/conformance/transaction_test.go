package conformance

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestTransactionalPublish(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue, tx := s.queue(nil), s.Sibling()
		s.Must(tx.Tx())
		s.Must(tx.Publish("", queue, false, false, client.Text("rolled back")))
		s.Must(tx.TxRollback())
		s.Must(tx.Publish("", queue, false, false, client.Text("a")))
		s.Must(tx.Publish("", queue, false, false, client.Text("b")))
		tx.Holds(queue)
		s.Must(tx.TxCommit())
		s.Must(tx.TxCommit())
		s.Must(tx.Publish("", queue, false, false, client.Text("never committed")))
		s.Must(tx.Close())
		s.Holds(queue, "a", "b")
	})
}

func TestTransactionalSettlement(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue, tx := s.queue(nil, "a", "b", "c"), s.Sibling()
		s.Must(tx.Tx())
		a, b, c := tx.Take(queue), tx.Take(queue), tx.Take(queue)
		s.Must(c.Ack(true))
		s.Must(tx.TxRollback())
		s.Holds(queue)

		s.Must(a.Ack(false))
		s.Must(b.Reject(true))
		tx.Holds(queue)
		s.Must(tx.TxCommit())
		s.Holds(queue, "b")

		s.Must(c.Ack(false))
		s.Must(tx.Close())
		s.Holds(queue, "c")
	})
}

func TestReturnWaitsForTheCommit(t *testing.T) {
	c := begin(t).raw(raw.Options{})
	raw.Call[*wire.TxSelectOk](c, &wire.TxSelect{})
	c.Publish(&wire.BasicPublish{RoutingKey: unique(), Mandatory: true}, persistent, nil)
	roundTrip(c)
	raw.Call[*wire.BasicReturn](c, &wire.TxCommit{})
	c.Content()
	raw.Expect[*wire.TxCommitOk](c)
}

func TestTransactionRefusals(t *testing.T) {
	s := begin(t)
	s.refuses(406, "cannot switch from confirm to tx mode", &wire.ConfirmSelect{}, &wire.TxSelect{})
	s.refuses(406, "cannot switch from tx to confirm mode", &wire.TxSelect{}, &wire.ConfirmSelect{})
	s.refuses(406, "channel is not transactional", &wire.TxCommit{})
	s.refuses(406, "channel is not transactional", &wire.TxRollback{})

	full := s.queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}, "a")
	c := s.raw(raw.Options{})
	c.Send(&wire.TxSelect{})
	c.Publish(&wire.BasicPublish{RoutingKey: full}, persistent, nil)
	c.Send(&wire.TxCommit{})
	expectClose(t, c, exception(406, wire.IDTxCommit, "partial tx completion"))
}

func TestTransactionRoutesAMessageWhenItIsPublished(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		exchange, tx := s.exchange("direct", nil), s.Sibling()
		before, after := s.boundQueue(exchange, "k"), s.queue(nil)
		s.Must(tx.Tx())
		s.Must(tx.Publish(exchange, "k", false, false, client.Text("a")))
		tx.Inspect(before) // The broker has read the publish by its answer.
		s.Must(s.QueueUnbind(before, "k", exchange, nil))
		s.Bind(after, exchange, "k")
		s.Must(tx.TxCommit())
		s.Holds(before, "a")
		s.Holds(after)
	})
}

func TestCommitReachesAQueueThatWasDeclaredAgain(t *testing.T) {
	onlyWarren(t, "commit-after-delete")
	eachType(t, func(_ *testing.T, s *session) {
		again, gone, tx := s.queue(nil), s.queue(nil), s.Sibling()
		s.Must(tx.Tx())
		for _, queue := range []string{again, gone} {
			s.Must(tx.Publish("", queue, false, false, client.Text("a")))
			tx.Inspect(queue)
			_, err := s.QueueDelete(queue, false, false, false)
			s.Must(err)
		}
		s.declare(again, nil)
		s.Must(tx.TxCommit())
		s.Holds(again, "a")
	})
}
