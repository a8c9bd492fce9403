package remote

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// link is the part of a mesh.Link that a client uses.
type link interface {
	mesh.Caller
	Contact() uint64
	Done() <-chan struct{}
	Close(cause error)
}

// Client is this node's use of one other node's queues, over one link. A nil one stands for a node that is down.
type Client struct {
	stream       *mesh.Stream
	link         link
	bodies       *bodytransfer.Service
	callTimeout  time.Duration
	lastConsumer atomic.Uint64
	// deliveries is reused by the stream's reader.
	deliveries []queue.Delivery

	mu sync.Mutex
	// consumers is nil once the link has ended.
	consumers map[uint64]*consumer
}

func newClient(stream *mesh.Stream, l link, bodies *bodytransfer.Service, callTimeout time.Duration) *Client {
	return &Client{stream: stream, link: l, bodies: bodies, callTimeout: callTimeout, consumers: map[uint64]*consumer{}}
}

// Linked reports whether the link has yet to end.
func (c *Client) Linked() bool {
	select {
	case <-c.link.Done():
		return false
	default:
		return true
	}
}

// InContact reports whether the failure detector trusts the node.
func (c *Client) InContact() bool { return c.link.Contact() != 0 }

// Queue returns a queue as that node serves it under one leader epoch, over this link alone.
func (c *Client) Queue(log segment.LogID, epoch uint64) *Queue {
	return &Queue{target: target{log, epoch}, client: func() *Client { return c }}
}

// Call implements mesh.Caller. It waits for the reply, or for the link to end.
func (c *Client) Call(ctx context.Context, m mesh.Method, request mesh.Encoder) ([]byte, error) {
	if c == nil {
		return nil, broker.ErrNodeDown
	}
	defer c.startWatchdog().Stop()
	reply, err := c.stream.Call(ctx, m, request)
	return reply, nodeDownIfUnreachable(err)
}

// startWatchdog ends the link unless it is stopped in time. A node whose disk hangs would keep its callers for ever.
func (c *Client) startWatchdog() *time.Timer {
	return time.AfterFunc(c.callTimeout, func() { c.link.Close(errNoAnswer) })
}

func nodeDownIfUnreachable(err error) error {
	if errors.Is(err, mesh.ErrUnreachable) {
		return broker.ErrNodeDown
	}
	return err
}

// Reply passes on a direct reply, and reports whether the node is up.
func (c *Client) Reply(vhost, name string, m *message.Message) bool {
	if c == nil {
		return false
	}
	whole := *m
	if whole.Load() != nil {
		return false
	}
	c.stream.Send(replyCall, func(dst []byte) []byte { return appendMessage(field.AppendBytes(dst, vhost, name), &whole) })
	c.stream.AwaitRoom()
	return true
}

// Listening reports whether a direct reply would have a taker on the node.
func (c *Client) Listening(vhost, name string) bool {
	listening, err := listeningCall.Call(context.Background(), c, replyAddress{vhost, name})
	return err == nil && listening
}

// run takes the server's replies and calls. When the link ends, so do its consumers.
func (c *Client) run() error {
	var mux mesh.Mux
	c.handle(&mux, deliverCall, c.deliver)
	c.handle(&mux, wantCall, func(to *consumer, _ *field.Reader) { to.setWanted(true) })
	c.handle(&mux, unusedCall, func(to *consumer, r *field.Reader) { to.giveBack(int(r.Number())) })
	c.handle(&mux, cancelledCall, func(to *consumer, _ *field.Reader) { to.sink.Cancelled() })
	err := c.stream.Serve(&mux)
	c.mu.Lock()
	consumers := c.consumers
	c.consumers = nil
	c.mu.Unlock()
	for _, ended := range consumers {
		ended.sink.Cancelled()
	}
	return err
}

// handle passes over a call for a consumer that has just ended.
func (c *Client) handle(mux *mesh.Mux, m mesh.Method, take func(*consumer, *field.Reader)) {
	r := new(field.Reader) // Only the stream's reader uses it.
	mux.HandleInOrder(m, func(request mesh.Request) error {
		*r = field.Reader{Rest: request.Body}
		defer func() { r.Rest = nil }()
		if to := c.consumer(r.Number()); to != nil {
			take(to, r)
		}
		return r.Err()
	})
}

func (c *Client) deliver(to *consumer, r *field.Reader) {
	c.deliveries = c.deliveries[:0]
	for r.More() {
		d, large := readDelivery(r)
		switch {
		case r.Err() != nil:
		case large != nil || to.inbound.isBusy():
			to.deliver(c.deliveries)
			c.deliveries = c.deliveries[:0]
			to.inbound.add(to, &d, large)
		default:
			c.deliveries = append(c.deliveries, d)
		}
	}
	if r.Err() == nil {
		to.deliver(c.deliveries)
	}
	clear(c.deliveries)
}

// stage has the other node pull a filed body. The time that it is allowed grows with the size.
func (c *Client) stage(large *body.Body) error {
	const slowestBytesPerSecond = 256 << 10
	allowed := c.callTimeout + time.Duration(large.Size/slowestBytesPerSecond)*time.Second
	defer time.AfterFunc(allowed, func() { c.link.Close(errNoAnswer) }).Stop()
	_, err := c.stream.Call(context.Background(), stageCall, large.AppendTo)
	if err != nil && !c.Linked() {
		return broker.ErrNodeDown
	}
	return nodeDownIfUnreachable(err)
}

// receive gives a delivery the large body that the other node has lent for it. The caller releases that.
func (c *Client) receive(d *queue.Delivery, at *bodytransfer.Address) (err error) {
	if !at.Valid() {
		return field.ErrMalformed
	}
	d.Large, err = c.bodies.Receive(context.Background(), c.link, *at, func() { sendNumbers(c.stream, returnCall, at.Loan) })
	d.Body = nil
	return nodeDownIfUnreachable(err)
}

// release gives a delivery back to its queue, as its body could not be had.
func (c *Client) release(d *queue.Delivery) {
	c.stream.Send(settleCall, func(dst []byte) []byte { return appendSettlement(dst, []queue.Held{{ID: d.ID}}, queue.Release) })
}

func (c *Client) consumer(id uint64) *consumer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.consumers[id]
}

// add reports whether the link is still there.
func (c *Client) add(added *consumer) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.consumers == nil {
		return false
	}
	c.consumers[added.id] = added
	return true
}

func (c *Client) remove(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.consumers, id)
}
