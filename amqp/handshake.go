package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
)

var errHandshakeTimeout = errors.New("the handshake took too long")

// clientTraits is what a client said of itself.
type clientTraits struct {
	wantsBlocked, wantsCancel, wantsLoginFailure bool
	// livePrefetch is for Celery's client, which outside RabbitMQ raises the
	// per-consumer prefetch and expects its running consumers to follow.
	livePrefetch bool
}

func traitsOf(properties message.Table) clientTraits {
	value, _ := properties.Get("capabilities")
	capabilities, _ := value.AsTable()
	has := func(name string) bool {
		value, _ := capabilities.Get(name)
		set, _ := value.AsBool()
		return set
	}
	value, _ = properties.Get("product")
	product, _ := value.AsString()
	return clientTraits{has("connection.blocked"), has("consumer_cancel_notify"), has("authentication_failure_close"), product == "py-amqp"}
}

func (s *Server) greeting() *wire.ConnectionStart {
	var capabilities message.Table
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to", broker.LinksCapability,
	} {
		capabilities = append(capabilities, message.Field{Name: name, Value: message.Bool(true)})
	}
	return &wire.ConnectionStart{
		VersionMinor: 9, Mechanisms: strings.Join(s.options.Mechanisms, " "), Locales: "en_US",
		ServerProperties: message.Table{
			{Name: "capabilities", Value: message.Nested(capabilities)},
			{Name: "cluster_name", Value: message.String(s.broker.ClusterName())},
			{Name: "platform", Value: message.String(runtime.Version())},
			{Name: "product", Value: message.String("Warren")},
			{Name: "version", Value: message.String(s.options.Version)},
		},
	}
}

func (c *connection) handshake(l *Listener) error {
	deadline := time.AfterFunc(c.server.options.HandshakeTimeout, func() { c.abort(errHandshakeTimeout) })
	defer deadline.Stop()
	origin, err := c.secure(l)
	if err == nil {
		err = c.readProtocolHeader()
	}
	if err != nil {
		return err
	}
	c.out.send(0, c.server.greeting())
	started, err := expect[*wire.ConnectionStartOk](c)
	if err != nil {
		return err
	}
	c.client = traitsOf(started.ClientProperties)
	if _, isRemote := started.ClientProperties.Get(broker.RemoteClientProperty); isRemote {
		origin.loopback = false
	}
	user, err := c.login(started, origin)
	if err == nil {
		err = c.tune()
	}
	if err != nil {
		return err
	}
	open, err := expect[*wire.ConnectionOpen](c)
	if err == nil {
		err = c.server.checkRoom()
	}
	if err == nil {
		c.session, err = c.server.broker.Connect(user, open.VirtualHost, c)
	}
	if err != nil {
		return err
	}
	c.channels = map[uint16]*channel{}
	c.list(started, user, open.VirtualHost)
	c.out.send(0, &wire.ConnectionOpenOk{})
	c.log().Debug("connection opened", "user", user, "vhost", open.VirtualHost)
	return nil
}

// readMore is read for the handshake, which the mailbox can end too.
func (c *connection) readMore() error {
	if c.mailbox.full.Load() {
		if err := c.runMailbox(); err != nil {
			return err
		}
	}
	return c.read()
}

func (c *connection) readProtocolHeader() error {
	for len(c.in.unread()) < len(wire.ProtocolHeader) {
		if err := c.readMore(); err != nil {
			return err
		}
	}
	// Some old clients write the same version in other ways.
	header := string(c.in.unread()[:len(wire.ProtocolHeader)])
	if !slices.Contains([]string{wire.ProtocolHeader, "AMQP\x01\x01\x00\x09", "AMQP\x01\x01\x09\x01"}, header) {
		_, err := c.socket.Write([]byte(wire.ProtocolHeader))
		return errors.Join(fmt.Errorf("the protocol header %q is not AMQP 0-9-1", header), err)
	}
	c.in.skip(len(header))
	return nil
}

// expect returns the next method of the handshake, which must be of type M.
func expect[M wire.Method](c *connection) (wanted M, err error) {
	for err == nil {
		c.method = 0
		var frame wire.Frame
		var size int
		frame, size, err = c.parse()
		switch c.in.skip(size); {
		case size == 0 && err == nil:
			err = c.readMore()
		case err != nil, frame.Type == wire.FrameHeartbeat:
		case frame.Type != wire.FrameMethod:
			err = errNotMethod()
		default:
			method, err := c.decode(frame)
			if got, ok := method.(M); err != nil || ok && frame.Channel == 0 {
				return got, err
			} else if c.method == wire.IDConnectionClose {
				return wanted, errClosedByClient
			}
			return wanted, wire.Errorf(wire.CommandInvalid, "expected '%s', got '%s' on channel %d", wanted.ID(), c.method, frame.Channel)
		}
	}
	return wanted, err
}

func (c *connection) tune() error {
	offer := &c.server.options
	c.out.send(0, &wire.ConnectionTune{ChannelMax: offer.ChannelMax, FrameMax: offer.FrameMax, Heartbeat: offer.Heartbeat})
	tuned, err := expect[*wire.ConnectionTuneOk](c)
	if err != nil {
		return err
	}
	frameMax, channelMax := cmp.Or(tuned.FrameMax, offer.FrameMax), cmp.Or(tuned.ChannelMax, offer.ChannelMax, 1<<16-1)
	switch {
	case frameMax < wire.MinFrameMax:
		return wire.Errorf(wire.NotAllowed, "negotiated frame_max = %d is lower than the minimum allowed value (%d)", frameMax, wire.MinFrameMax)
	case frameMax > offer.FrameMax:
		return wire.Errorf(wire.NotAllowed, "negotiated frame_max = %d is higher than the maximum allowed value (%d)", frameMax, offer.FrameMax)
	case offer.ChannelMax > 0 && channelMax > offer.ChannelMax:
		return wire.Errorf(wire.NotAllowed, "negotiated channel_max = %d is higher than the maximum allowed value (%d)", channelMax, offer.ChannelMax)
	}
	c.frameMax, c.channelMax = int(frameMax), int(channelMax)
	c.startPulse(time.Duration(tuned.Heartbeat) * time.Second)
	return nil
}
