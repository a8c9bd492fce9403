package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

var capabilities = []string{
	"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
	"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to", broker.LinksCapability,
}

// terms are the limits that a handshake has agreed on, and what the client has said of itself.
type terms struct {
	frameMax, channelMax                         int
	heartbeat                                    time.Duration
	wantsBlocked, wantsCancel, wantsLoginFailure bool
	// livePrefetch is for Celery's client, which outside RabbitMQ raises the
	// per-consumer prefetch and expects its running consumers to follow.
	livePrefetch bool
}

func (t *terms) readClientProperties(properties message.Table) {
	value, _ := properties.Get("capabilities")
	offered, _ := value.AsTable()
	t.wantsBlocked, _ = offered.Bool("connection.blocked")
	t.wantsCancel, _ = offered.Bool("consumer_cancel_notify")
	t.wantsLoginFailure, _ = offered.Bool("authentication_failure_close")
	product, _ := properties.Text("product")
	t.livePrefetch = product == "py-amqp"
}

// handshake takes a connection from its first byte to its session.
type handshake struct{ conn *connection }

func (h handshake) run() error {
	c := h.conn
	c.send(h.greeting())
	started, err := expect[*wire.ConnectionStartOk](c)
	if err != nil {
		return err
	}
	c.terms.readClientProperties(started.ClientProperties)
	hello := &socket.Hello{Mechanism: started.Mechanism, Properties: started.ClientProperties}
	principal, err := h.logIn(hello, started.Response)
	if err != nil {
		return err
	}
	if err = h.tune(); err != nil {
		return err
	}
	hello.Terms = stats.Terms{Heartbeat: int(c.terms.heartbeat / time.Second), FrameMax: c.terms.frameMax, ChannelMax: c.terms.channelMax}
	request, err := expect[*wire.ConnectionOpen](c)
	if err != nil {
		return err
	}
	if err = c.client.Open(hello, principal, request.VirtualHost); err != nil {
		return err
	}
	c.send(&wire.ConnectionOpenOk{})
	return nil
}

func (h handshake) greeting() *wire.ConnectionStart {
	s := h.conn.client.Server
	var offered message.Table
	for _, name := range capabilities {
		offered = append(offered, message.Field{Name: name, Value: message.Bool(true)})
	}
	return &wire.ConnectionStart{
		VersionMinor: 9, Mechanisms: strings.Join(s.Options.Mechanisms, " "), Locales: "en_US",
		ServerProperties: s.Properties().With("capabilities", message.Nested(offered)).Sorted(),
	}
}

// logIn does not tell the client why it is refused.
func (h handshake) logIn(hello *socket.Hello, response string) (*auth.Principal, error) {
	c := h.conn
	principal, err := c.client.LogIn(hello, response)
	if err == nil {
		return principal, nil
	}
	if errors.Is(err, socket.ErrUnknownMechanism) {
		return nil, wire.Errorf(wire.CommandInvalid, "%v '%s'", err, hello.Mechanism)
	}
	c.method = 0
	err = fmt.Errorf("%s login refused: %w", hello.Mechanism, err)
	if !c.terms.wantsLoginFailure {
		return nil, err
	}
	c.client.Log().Warn("login refused", "reason", err)
	return nil, wire.Errorf(wire.AccessRefused, "Login was refused using authentication mechanism %s. For details see the broker logfile.", hello.Mechanism)
}

func (h handshake) tune() error {
	c, offer := h.conn, h.conn.options
	c.send(&wire.ConnectionTune{ChannelMax: offer.ChannelMax, FrameMax: offer.FrameMax, Heartbeat: offer.Heartbeat})
	tuned, err := expect[*wire.ConnectionTuneOk](c)
	if err != nil {
		return err
	}
	frameMax := cmp.Or(tuned.FrameMax, offer.FrameMax)
	channelMax := cmp.Or(tuned.ChannelMax, offer.ChannelMax, math.MaxUint16)
	switch {
	case frameMax < wire.MinFrameMax:
		return wire.Errorf(wire.NotAllowed, "negotiated frame_max = %d is lower than the minimum allowed value (%d)", frameMax, wire.MinFrameMax)
	case frameMax > offer.FrameMax:
		return wire.Errorf(wire.NotAllowed, "negotiated frame_max = %d is higher than the maximum allowed value (%d)", frameMax, offer.FrameMax)
	case offer.ChannelMax > 0 && channelMax > offer.ChannelMax:
		return wire.Errorf(wire.NotAllowed, "negotiated channel_max = %d is higher than the maximum allowed value (%d)", channelMax, offer.ChannelMax)
	}
	c.terms.frameMax, c.terms.channelMax = int(frameMax), int(channelMax)
	c.terms.heartbeat = time.Duration(tuned.Heartbeat) * time.Second
	c.client.StartHeartbeats(wire.AppendHeartbeat(nil), c.terms.heartbeat/2, 2*c.terms.heartbeat)
	return nil
}

// expect returns the next method of the handshake, which must be of type M.
func expect[M wire.Method](c *connection) (wanted M, err error) {
	frame, err := awaitFrame(c)
	if err != nil {
		return wanted, err
	}
	method, err := c.decode(frame)
	if err != nil {
		return wanted, err
	}
	if got, ok := method.(M); ok && frame.Channel == 0 {
		return got, nil
	}
	if c.method == wire.IDConnectionClose {
		return wanted, errClosedByClient
	}
	return wanted, wire.Errorf(wire.CommandInvalid, "expected '%s', got '%s' on channel %d", wanted.ID(), c.method, frame.Channel)
}

// awaitFrame returns the next frame that is not a heartbeat.
func awaitFrame(c *connection) (wire.Frame, error) {
	c.method = 0
	for {
		frame, found, err := c.nextFrame()
		if found && frame.Type != wire.FrameHeartbeat {
			return frame, nil
		}
		if !found && err == nil {
			err = c.client.Read()
		}
		if err != nil {
			return frame, err
		}
	}
}
