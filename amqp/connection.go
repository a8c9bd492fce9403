package amqp

import (
	"cmp"
	"errors"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/socket"
)

// errClosedByClient ends a connection whose client sent connection.close.
var errClosedByClient = errors.New("closed by the client")

// connection is one client, and implements socket.Handler. Its fields belong to its own goroutine.
type connection struct {
	client  *socket.Conn
	options *Options
	terms   terms
	// channels is changed under the output's lock, and last is the one that had the last frame.
	channels map[uint16]*channel
	last     *channel
	// dirty has the channels with publishes, acks or half a message from the present read.
	dirty []*channel
	// now is when the present read returned, in Unix milliseconds.
	now int64
	// method is the one being handled, to name in a close.
	method wire.MethodID
}

func newConnection(client *socket.Conn, options *Options) *connection {
	c := &connection{client: client, options: options, channels: map[uint16]*channel{}}
	c.terms.frameMax = int(min(cmp.Or(options.InitialFrameMax, options.FrameMax), MaxFrameMax))
	return c
}

func (c *connection) Run() error {
	if err := (handshake{c}).run(); err != nil {
		return err
	}
	return c.readFrames()
}

func (c *connection) Release(cause error) {
	c.flush()
	// All consumers go first, so that no requeued message comes straight back here.
	for _, ch := range c.channels {
		ch.consumers.cancelAll()
	}
	for _, ch := range c.channels {
		if socket.IsForced(cause) && !ch.closing {
			ch.publisher.awaitConfirms()
		}
		ch.release()
		c.client.CloseChannel(ch.number)
	}
}

func (c *connection) send(m wire.Method) { send(&c.client.Out, 0, m) }
