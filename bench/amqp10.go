package bench

import (
	"context"
	"net/url"
	"time"

	v1client "github.com/warrenmq/warren/amqp/v1/client"
	"github.com/warrenmq/warren/internal/amqptype"
)

// RunAMQP10 publishes and consumes over AMQP 1.0, as guest, and returns the rate up to the last delivery. It leaves the queue empty.
func RunAMQP10(ctx context.Context, c Config) (float64, error) {
	n := newNative(ctx, &c)
	defer n.fail(nil)
	r := &receiver10{native: n}
	var err error
	if r.conn, r.link, err = n.attach(v1client.Events{Message: r.take, ReadEnded: r.settle}); err != nil {
		return 0, err
	}
	conn, link, err := n.attach(v1client.Events{Outcome: n.takeOutcome})
	if err != nil {
		return 0, err
	}
	r.link.AllowUpTo(uint32(c.Prefetch))
	r.conn.Flush()
	began := time.Now()
	sent, err := n.publish(func(index uint64) error { return link.Send(n.ctx, n.message(index), nil) }, conn.Flush)
	if err == nil {
		err = n.await(&n.received, sent)
	}
	if err != nil {
		return 0, err
	}
	return rateSince(began, sent), r.link.Close(ctx)
}

// attach makes a connection that lasts as long as the run.
func (n *native) attach(events v1client.Events) (*v1client.Conn, *v1client.Link, error) {
	address, err := url.Parse(n.URL)
	if err != nil {
		return nil, nil, err
	}
	login := v1client.Config{Address: address.Host, Mechanism: "PLAIN", User: "guest", Password: "guest", Timeout: nativePatience, MaxMessageBytes: 1 << 30}
	conn, err := v1client.Dial(n.ctx, login)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(n.ctx, conn.Close)
	link, err := conn.Attach(n.ctx, "/queues/"+n.QueueName(0), nil, events)
	n.watch(link.Done(), link.Err)
	return conn, link, err
}

func (n *native) takeOutcome(first, last uint32, state amqptype.Value) {
	if err := v1client.Refusal(state); err != nil {
		n.fail(err)
	}
	n.confirmed.Add(uint64(last-first) + 1)
	n.noteProgress()
}

// receiver10 accepts deliveries in ranges, and gives their credit back.
type receiver10 struct {
	*native
	conn *v1client.Conn
	link *v1client.Link
	// held is how many wait for their outcome, and last the newest one's ID.
	held, last uint32
}

func (r *receiver10) take(id uint32, encoded []byte) {
	r.check(encoded)
	r.held, r.last = r.held+1, id
}

func (r *receiver10) settle() {
	if r.held == 0 {
		return
	}
	total := r.received.Load() + uint64(r.held)
	r.link.Accept(r.last-r.held+1, r.last)
	r.link.AllowUpTo(uint32(total) + uint32(r.Prefetch))
	r.conn.Flush()
	r.held = 0
	r.received.Store(total)
	r.noteProgress()
}
