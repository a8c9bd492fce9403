//go:build external

package campaign

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
)

// The clients of AMQP 1.0 share their queues with those of AMQP 0-9-1, so each gets the other's messages.

func (m *machine) session(ctx context.Context) (*amqp10.Session, error) {
	socket, err := m.dialFor(ctx, m.amqpAddress)
	if err != nil {
		return nil, err
	}
	conn, err := amqp10.NewConn(ctx, socket, &amqp10.ConnOptions{SASLType: amqp10.SASLTypePlain("guest", "guest"), IdleTimeout: 6 * time.Second})
	if err != nil {
		return nil, err
	}
	return conn.NewSession(ctx, nil)
}

func (id messageID) content10() *amqp10.Message {
	m := id.content()
	return &amqp10.Message{
		Header: &amqp10.MessageHeader{Durable: true, Priority: 4}, Properties: &amqp10.MessageProperties{MessageID: m.MessageId},
		ApplicationProperties: m.Headers, Data: [][]byte{m.Body},
	}
}

// publish10 sends bursts, and waits for the outcomes of each.
func (r *run) publish10(ctx context.Context, rng *rand.Rand, m *machine, queue string) {
	lasting, hangUp := r.outlast(ctx)
	defer hangUp()
	session, err := m.session(lasting)
	if err != nil {
		return
	}
	sender, err := session.NewSender(lasting, "/queues/"+queue, nil)
	id, way := messageID{publisher: r.history.newPublisher()}, straightTo(queue)
	for err == nil && rest(ctx, upTo(rng, 500*time.Millisecond)) {
		receipts := map[messageID]amqp10.SendReceipt{}
		for range 1 + rng.IntN(10) {
			id.number++
			r.history.sent(id, way, m.Name)
			if receipts[id], err = sender.SendWithReceipt(lasting, id.content10(), nil); err != nil {
				delete(receipts, id)
				break
			}
		}
		for sent, receipt := range receipts {
			state, _ := receipt.Wait(lasting) // If that fails, so does the next send.
			if _, isAccepted := state.(*amqp10.StateAccepted); isAccepted {
				r.history.confirmed(sent)
			}
		}
	}
	if errors.Is(context.Cause(lasting), errOverdue) {
		r.find(unanswered, "AMQP 1.0 to %s through %s", queue, m)
	}
}

// receive10 passes messages on in the form that the checks know, until the link ends.
func (m *machine) receive10(ctx context.Context, queue string, options *amqp10.ReceiverOptions, take func(*amqp.Delivery)) {
	session, err := m.session(ctx)
	if err != nil {
		return
	}
	receiver, err := session.NewReceiver(ctx, "/queues/"+queue, options)
	for err == nil {
		var message *amqp10.Message
		if message, err = receiver.Receive(ctx, nil); err == nil {
			d := asDelivery(message)
			d.Acknowledger = settler{ctx, receiver, message}
			take(d)
		}
	}
}

func (r *run) consume10(ctx context.Context, rng *rand.Rand, m *machine, queue string) {
	c := &consumer{queue: queue, node: m.Name, since: time.Now()}
	m.receive10(ctx, queue, &amqp10.ReceiverOptions{Credit: 30}, func(d *amqp.Delivery) { r.take(ctx, rng, c, d, fitful) })
}

func (r *run) readStream10(ctx context.Context, m *machine, next *int64) {
	const name = "rabbitmq:stream-offset-spec"
	options := &amqp10.ReceiverOptions{Credit: 50, Filters: []amqp10.LinkFilter{amqp10.NewLinkFilter(name, 0, uint64(*next))}}
	m.receive10(ctx, streamQueue, options, func(d *amqp.Delivery) {
		r.checkPlace(m, d, next)
		_ = d.Ack(false) // If that fails, the deliveries end.
	})
}

func asDelivery(m *amqp10.Message) *amqp.Delivery {
	d := &amqp.Delivery{Body: m.GetData(), Headers: amqp.Table{"check": m.ApplicationProperties["check"], "x-stream-offset": m.Annotations["x-stream-offset"]}}
	if m.Properties != nil {
		d.MessageId, _ = m.Properties.MessageID.(string)
	}
	if m.Header != nil && m.Header.Durable {
		d.DeliveryMode, d.Redelivered = amqp.Persistent, !m.Header.FirstAcquirer
	}
	return d
}

// settler gives an outcome for each ack or nack.
type settler struct {
	ctx      context.Context
	receiver *amqp10.Receiver
	message  *amqp10.Message
}

func (s settler) Ack(uint64, bool) error                 { return s.receiver.AcceptMessage(s.ctx, s.message) }
func (s settler) Nack(tag uint64, _, requeue bool) error { return s.Reject(tag, requeue) }

func (s settler) Reject(_ uint64, requeue bool) error {
	return s.receiver.ModifyMessage(s.ctx, s.message, &amqp10.ModifyMessageOptions{DeliveryFailed: true, UndeliverableHere: !requeue})
}
