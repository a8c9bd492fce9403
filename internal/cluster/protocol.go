package cluster

import (
	"bytes"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// A message on a queue stream is its type, a number that names a call or a
// consumer, and then fields. A log comes with the leader epoch that it is expected to
// be served under, or zero for any. The client's node sends these to the queue's node:
const (
	msgPublish     = iota + 1 // call (0 wants no result), log, persistent, source, sequence, batch
	msgStatus                 // call, log
	msgPurge                  // call, log
	msgGet                    // call, log, no-ack
	msgDelete                 // call, log, if-unused, if-empty
	msgConsume                // call, which also names the consumer; log, priority, no-ack, exclusive
	msgUnsubscribe            // call, consumer
	msgSettle                 // call (0 wants no result), outcome, then runs of tickets: first, count
	msgListening              // call, vhost, name
	msgReply                  // 0, vhost, name, message
	msgStart                  // consumer, prefetch, shared
	msgCredit                 // consumer, bytes
	msgGrant                  // consumer, count of messages
	msgInspect                // call, log, inspection
	msgCommit                 // call, log
)

// And it answers, on the same stream, with these:
const (
	msgResult    = iota + 64 // call, error, its text, then what the call returns
	msgDeliver               // consumer, then deliveries
	msgWant                  // consumer
	msgUnused                // consumer, count of messages
	msgCancelled             // consumer
)

// consumerWindowBytes is how much may be on its way to one consumer.
const consumerWindowBytes = 512 << 10

// deliveryCost is a delivery's share of its consumer's window.
func deliveryCost(d *queue.Delivery) int64 { return int64(len(d.Body) + d.EnvelopeBytes() + 32) }

// wireErrors are the errors that keep their identity between nodes, by position. The first stands for none.
var wireErrors = []error{nil, queue.ErrDeleted, queue.ErrInUse, queue.ErrNotEmpty, queue.ErrExclusive, broker.ErrNodeDown, queue.ErrMoved}

func appendResult(dst []byte, call uint64, err error) []byte {
	if errors.Is(err, queue.ErrClosed) {
		err = broker.ErrNodeDown // It is the queue's node that is stopping, not the client's.
	}
	code, text := slices.IndexFunc(wireErrors, func(known error) bool { return errors.Is(err, known) }), ""
	if code < 0 {
		code, text = len(wireErrors), err.Error()
	}
	return field.AppendBytes(field.AppendNumbers(dst, msgResult, call, uint64(code)), text)
}

func readError(r *field.Reader) error {
	code, text := r.Number(), r.Text()
	if r.Err() != nil {
		return r.Err()
	} else if code < uint64(len(wireErrors)) {
		return wireErrors[code]
	}
	return errors.New(text)
}

func appendMessage(dst []byte, m *message.Message) []byte {
	return field.AppendBytes(dst, m.Exchange, m.RoutingKey, m.Properties, m.Body)
}

func readMessage(r *field.Reader) message.Message {
	m := message.Message{Exchange: r.Bytes(), RoutingKey: r.Bytes(), Properties: r.Bytes(), Body: r.Bytes()}
	if len(m.Body) > segment.MaxRecordBytes {
		m.Body = bytes.Clone(m.Body) // A sink may keep it.
	}
	return m
}

// A delivery travels under a ticket, which the client's node uses as its ID.
// Tickets are random for each link, so one from a link that has failed, whose
// message was requeued then, settles nothing.
func appendDelivery(dst []byte, ticket uint64, d *queue.Delivery) []byte {
	return appendMessage(field.AppendNumbers(dst, ticket, field.Flag(d.Redelivered), uint64(d.Returns)), &d.Message)
}

func readDelivery(r *field.Reader) queue.Delivery {
	return queue.Delivery{ID: segment.MessageID(r.Number()), Redelivered: r.Flag(), Returns: uint32(r.Number()), Message: readMessage(r)}
}

// target is a log, in one stretch of being served from a node.
type target struct {
	log         segment.LogID
	leaderEpoch uint64
}

func (t *target) appendTo(dst []byte) []byte {
	return field.AppendNumbers(field.AppendBytes(dst, t.log[:]), t.leaderEpoch)
}

func readTarget(r *field.Reader) (t target) {
	copy(t.log[:], r.Bytes())
	t.leaderEpoch = r.Number()
	return t
}
