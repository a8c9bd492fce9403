package streamproto

import (
	"cmp"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

var errClosedByClient = errors.New("closed by the client")

// connection is one client, and implements socket.Handler. Its fields belong to its own goroutine.
type connection struct {
	client        *socket.Conn
	options       *Options
	maxFrameBytes int64
	hello         socket.Hello
	user          string
	// large has the last frame, if that did not fit in the read buffer.
	large *[]byte

	// These are set once it is open. Its publishers are siblings of toBroker, which has its counters.
	topology      broker.Topology
	toBroker      *broker.Publisher
	publishers    publishers
	subscriptions subscriptions
	offsets       offsets
}

// request is a frame that has been read, which lasts until the next.
type request struct {
	key, version uint16
	wire.Reader
}

// handler carries out a request whose correlation ID has been read. It returns the fields that follow its response's code, even with an error.
type handler func(*connection, *request) (wire.Fields, error)

var handlers = map[uint16]handler{
	wire.DeclarePublisher: declarePublisher, wire.DeletePublisher: deletePublisher, wire.QuerySequence: querySequence,
	wire.Subscribe: subscribe, wire.Unsubscribe: unsubscribe, wire.QueryOffset: queryOffset,
	wire.CreateStream: createStream, wire.DeleteStream: deleteStream, wire.StreamStats: describeStream,
	wire.CreateSuperStream: createSuperStream, wire.DeleteSuperStream: deleteSuperStream, wire.Route: findRoute, wire.Partitions: listPartitions,
	wire.ExchangeVersions: exchangeVersions, wire.SASLAuthenticate: renewLogin,
}

func (c *connection) Run() error {
	if err := (handshake{c}).run(); err != nil {
		return err
	}
	var r request
	for {
		err := c.next(&r)
		if err == nil {
			err = c.handle(&r)
		}
		if err != nil {
			return err
		}
	}
}

var largeFrames = sync.Pool{New: func() any { return new([]byte) }}

// next reads a frame.
func (c *connection) next(r *request) error {
	if c.large != nil {
		largeFrames.Put(c.large)
		c.large = nil
	}
	*r = request{}
	in := &c.client.In
	if err := c.await(wire.SizeBytes); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(in.Unread()))
	if size > c.maxFrameBytes {
		return wire.Errorf(wire.FrameTooLarge, "a frame has %d bytes, and the limit is %d", size, c.maxFrameBytes)
	}
	in.Skip(wire.SizeBytes)
	var err error
	r.Rest, err = c.take(int(size))
	r.key, r.version = r.U16(), r.U16()
	return cmp.Or(err, r.Err())
}

// await hands on what has been gathered before it waits for more bytes.
func (c *connection) await(count int) error {
	for len(c.client.In.Unread()) < count {
		c.publishers.flush()
		c.subscriptions.wake()
		if err := c.client.AwaitReplies(); err != nil {
			return err
		}
		if err := c.client.Read(); err != nil {
			return err
		}
	}
	return nil
}

// take copies what is too large for the read buffer, and takes memory for that as it arrives.
func (c *connection) take(size int) ([]byte, error) {
	in := &c.client.In
	if size <= socket.MaxPeekBytes {
		if err := c.await(size); err != nil {
			return nil, err
		}
		defer in.Skip(size)
		return in.Unread()[:size], nil
	}
	c.large = largeFrames.Get().(*[]byte)
	for *c.large = (*c.large)[:0]; len(*c.large) < size; {
		if err := c.await(1); err != nil {
			return nil, err
		}
		part := in.Unread()[:min(len(in.Unread()), size-len(*c.large))]
		*c.large = append(*c.large, part...)
		in.Skip(len(part))
	}
	return *c.large, nil
}

// handle returns only the errors that close the connection.
func (c *connection) handle(r *request) error {
	switch {
	case r.key == wire.Publish && (r.version == 1 || r.version == 2):
		return c.publishers.publish(r)
	case r.version != 1:
		return errUnknown(r)
	case r.key == wire.Heartbeat:
		return nil
	case r.key == wire.Credit:
		c.subscriptions.addCredit(r.U8(), int16(r.U16()))
		return r.Err()
	}
	c.publishers.flush() // A request sees the effects of all that came before it.
	switch r.key {
	case wire.StoreOffset:
		return storeOffset(c, r)
	case wire.ConsumerUpdate | wire.Response:
		return c.subscriptions.takeUpdate(r)
	case wire.Metadata:
		return describeStreams(c, r)
	case wire.Close:
		c.respond(r.key, r.U32(), wire.OK, nil)
		return errClosedByClient
	}
	return c.answer(r)
}

func errUnknown(r *request) error {
	return wire.Errorf(wire.UnknownFrame, "command %d of version %d is unknown, or out of order", r.key, r.version)
}

// answer logs a refusal, as the protocol has only a code for it.
func (c *connection) answer(r *request) error {
	handle := handlers[r.key]
	if handle == nil {
		return errUnknown(r)
	}
	correlation := r.U32()
	fields, err := handle(c, r)
	if r.Err() != nil {
		return r.Err()
	}
	code := codeOf(err)
	if err != nil && code != wire.NoOffset && code != wire.StreamExists {
		c.client.Log().Info("refusing a stream client's request", "command", r.key, "reason", err)
	}
	c.respond(r.key, correlation, code, fields)
	c.subscriptions.startNew()
	return nil
}

func (c *connection) send(key uint16, fields wire.Fields) {
	c.client.Out.Send(wire.Append(nil, key, fields))
}

func (c *connection) respond(key uint16, correlation uint32, code uint16, fields wire.Fields) {
	c.send(key|wire.Response, append(wire.Fields{}.U32(correlation).U16(code), fields...))
}

// later runs some work between two frames. Any goroutine may call it.
func (c *connection) later(work func()) {
	c.client.Mailbox.Post(func() error {
		work()
		return nil
	})
}

// dropStream ends all its publishers and subscriptions, and tells the client, which then looks for the stream again.
func (c *connection) dropStream(name string) {
	hadPublishers, hadSubscriptions := c.publishers.drop(name), c.subscriptions.drop(name)
	if hadPublishers || hadSubscriptions {
		c.send(wire.MetadataUpdate, wire.Fields{}.U16(wire.NotAvailable).Text(name))
	}
}

func (c *connection) Release(cause error) {
	c.publishers.release(socket.IsForced(cause))
	c.offsets.await()
	c.subscriptions.release()
}

func (c *connection) TakeLeave(cause error) (said bool) {
	_, isRefusal := errors.AsType[*wire.Error](cause)
	switch {
	case errors.Is(cause, errClosedByClient):
		c.client.Log().Debug("connection closed")
		c.client.SendLast(nil)
		c.client.Drain()
	case isRefusal || socket.IsForced(cause) || errors.Is(cause, socket.ErrPanic):
		c.client.Log().Warn("closing a connection", "reason", cause)
		c.client.SendLast(wire.Append(nil, wire.Close, wire.Fields{}.U32(1).U16(codeOf(cause)).Text(cause.Error())))
		c.client.HangUp()
	default:
		return false
	}
	return true
}

// Report implements socket.Handler. The protocol has no channels.
func (c *connection) Report(described *stats.Connection, query stats.Query, report *stats.Report) {
	for _, p := range c.publishers.byID {
		described.Attachments = append(described.Attachments, p.describe())
	}
	for _, s := range c.subscriptions.byID {
		described.Attachments = append(described.Attachments, s.describe())
		if query.Parts.Has(stats.Consumers) && query.CoversQueue(described.VHost, s.stream.Name()) {
			report.Consumers = append(report.Consumers, s.describeConsumer(described))
		}
	}
}
