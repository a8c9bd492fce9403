// Package remote lets one node's clients use a queue that another node serves.
//
// Each link has a [Client], which sends this node's operations, and a server, which carries out the
// other's. They share the link's Queues lane, on which publishes and settlements keep their
// order and travel in the batches that they came in. Deliveries come back on the same stream, within each consumer's credit.
//
// When a link ends, its calls fail with broker.ErrNodeDown, its consumers are cancelled, and
// the serving node requeues what they held. Following a queue to another leader is package proxy's job.
//
// Lock order on the client: consumer.mu, and then the sink's locks. On the
// server: the queue's lock, and then server.mu or unsettled.mu. Client.mu and Queue.mu are held alone.
package remote

import (
	"errors"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

var queueErrors = []error{queue.ErrDeleted, queue.ErrInUse, queue.ErrNotEmpty, queue.ErrExclusive, broker.ErrNodeDown, queue.ErrMoved, queue.ErrTooManyReaders}

func method(name string) mesh.Method {
	return mesh.Method{Name: name, Lane: mesh.Queues, Errors: queueErrors}
}

// The frequent calls from a client to a server, with their fields.
var (
	// A target, persistent, source, sequence and a batch. The reply has the positions that were refused.
	publishCall = method("queue.publish")
	// An outcome, and then runs of delivery tags: the first, and a count.
	settleCall = method("queue.settle")
	// A delivery tag, and annotations.
	annotateCall = method("queue.annotate")
	// A target and no-ack. The reply is empty, or has the count of messages left and a delivery.
	getCall = method("queue.get")
	// A virtual host, a direct reply-to address and a message.
	replyCall = method("queue.reply")
	// The reference of a filed body, which the server is to pull before the publish that names it.
	stageCall = method("body.stage")
	// A loan of a delivery's body, which the client no longer needs.
	returnCall = method("body.return")
	// A consumer, its prefetch, and whether it shares a limit.
	startCall = method("consumer.start")
	// A consumer, and bytes that it has room for again.
	creditCall = method("consumer.credit")
	// A consumer, and a count of messages out of the limit that it shares.
	grantCall = method("consumer.grant")
)

// The calls from a server to a client. Each begins with a consumer, and wants no reply.
var (
	// Deliveries follow.
	deliverCall = method("consumer.deliver")
	// The queue has a message for it, and needs a grant.
	wantCall = method("consumer.want")
	// The count of granted messages that the queue did not use follows.
	unusedCall    = method("consumer.unused")
	cancelledCall = method("consumer.cancelled")
)

// The rare calls from a client to a server.
var (
	statusCall      = mesh.Procedure[forQueue[mesh.None], queue.Status](method("queue.status"))
	purgeCall       = mesh.Procedure[forQueue[mesh.None], int](method("queue.purge"))
	deleteCall      = mesh.Procedure[forQueue[deleteRequest], int](method("queue.delete"))
	commitCall      = mesh.Procedure[forQueue[mesh.None], mesh.None](method("queue.commit"))
	inspectCall     = mesh.Procedure[forQueue[broker.Inspection], broker.Findings](method("queue.inspect"))
	consumeCall     = mesh.Procedure[forQueue[consumeRequest], mesh.None](method("queue.consume"))
	unsubscribeCall = mesh.Procedure[uint64, mesh.None](method("consumer.unsubscribe"))
	listeningCall   = mesh.Procedure[replyAddress, bool](method("queue.listening"))
)

// target is a log, with the leader epoch that it is expected to be served under, or zero for any.
type target struct {
	Log   segment.LogID
	Epoch uint64
}

type forQueue[T any] struct {
	Target  target
	Request T
}

type deleteRequest struct{ IfUnused, IfEmpty bool }

type consumeRequest struct {
	// Consumer is the number by which the two ends know it.
	Consumer uint64
	Options  queue.ConsumerOptions
}

type replyAddress struct{ VHost, Name string }

// consumerWindowBytes is how much may be on its way to one consumer.
const consumerWindowBytes = 512 << 10

// deliveryCost is a delivery's share of its consumer's window.
func deliveryCost(d *queue.Delivery) int64 { return int64(d.BodySize() + d.EnvelopeBytes() + 32) }

// errorForClient says that the queue's node is down if it is stopping, as ErrClosed would mean the client's own.
func errorForClient(err error) error {
	if errors.Is(err, queue.ErrClosed) {
		return broker.ErrNodeDown
	}
	return err
}

func (t *target) appendTo(dst []byte) []byte {
	dst = field.AppendBytes(dst, t.Log[:])
	return field.AppendNumbers(dst, t.Epoch)
}

func readTarget(r *field.Reader) (t target) {
	copy(t.Log[:], r.Bytes())
	t.Epoch = r.Number()
	return t
}

func appendMessage(dst []byte, m *message.Message) []byte {
	dst = field.AppendNumbers(dst, uint64(m.Format), uint64(m.Time))
	return field.AppendBytes(dst, m.Exchange, m.RoutingKey, m.Properties, m.Body)
}

func readMessage(r *field.Reader) message.Message {
	return message.Message{
		Format: message.Format(r.Number()), Time: int64(r.Number()), Exchange: r.Bytes(), RoutingKey: r.Bytes(), Properties: r.Bytes(), Body: r.Bytes(),
	}
}

// appendDelivery sends a delivery under a tag, which the client's node uses as its ID. In place of a large body it sends where to pull that.
func appendDelivery(dst []byte, tag uint64, d *queue.Delivery, large *bodytransfer.Address) []byte {
	dst = field.AppendNumbers(dst, tag, field.Flag(d.Redelivered), uint64(d.Returns), field.Flag(d.Replayed))
	dst = field.AppendNumbers(appendMessage(dst, &d.Message), field.Flag(large != nil))
	if large != nil {
		dst = large.AppendTo(dst)
	}
	return dst
}

// readDelivery also returns the address of its body, if that is large.
func readDelivery(r *field.Reader) (queue.Delivery, *bodytransfer.Address) {
	d := queue.Delivery{ID: segment.MessageID(r.Number()), Redelivered: r.Flag(), Returns: uint32(r.Number())}
	replayed := r.Flag()
	d.Message = readMessage(r)
	d.Replayed = replayed
	if !r.Flag() {
		return d, nil
	}
	return d, new(bodytransfer.ReadAddress(r))
}

// sendNumbers makes a call that has only numbers, and wants no reply.
func sendNumbers(stream *mesh.Stream, m mesh.Method, numbers ...uint64) {
	stream.Send(m, func(dst []byte) []byte { return field.AppendNumbers(dst, numbers...) })
}
