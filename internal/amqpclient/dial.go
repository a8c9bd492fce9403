package amqpclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// The SASL mechanisms that the client can log in with.
const (
	Plain    = "PLAIN"
	AMQPlain = "AMQPLAIN"
	External = "EXTERNAL"
)

// Config says where to connect, and as whom.
type Config struct {
	// Address is a host and a port.
	Address               string
	VHost, User, Password string
	// Mechanisms are in order of preference. If there are none, they are Plain and AMQPlain.
	Mechanisms []string
	// TLS is nil for a connection in the clear.
	TLS *tls.Config
	// Heartbeat, in seconds, and FrameMax lower what the broker offers. Zero takes its offer.
	Heartbeat uint16
	FrameMax  uint32
	// Timeout bounds the dial and the handshake together, unless it is zero.
	Timeout time.Duration
	// Properties are shown to the broker, besides the client's capabilities.
	Properties message.Table
	// BeforeLogin, if set, may refuse a broker that has introduced itself. No credentials have been sent by then.
	BeforeLogin func(*Conn) error
}

// Dial connects and logs in. The context bounds only that.
func Dial(ctx context.Context, config Config) (*Conn, error) {
	if config.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, config.Timeout, fmt.Errorf("the broker did not answer within %s", config.Timeout))
		defer cancel()
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", config.Address)
	if err != nil {
		return nil, err
	}
	return open(ctx, socket, config)
}

func open(ctx context.Context, socket net.Conn, config Config) (*Conn, error) {
	c := newConn(socket, config.TLS)
	stopWatching := context.AfterFunc(ctx, func() { c.Abort(context.Cause(ctx)) })
	err := c.handshake(config)
	if !stopWatching() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.Abort(err)
		return nil, err
	}
	go c.read()
	go c.out.run(c.ctx, c.heartbeat)
	return c, nil
}

func (c *Conn) handshake(config Config) error {
	if _, err := c.stream.Write([]byte(wire.ProtocolHeader)); err != nil {
		return err
	}
	start, err := expect[*wire.ConnectionStart](c)
	if err != nil {
		return err
	}
	c.serverProperties = start.ServerProperties
	if config.BeforeLogin != nil {
		if err = config.BeforeLogin(c); err != nil {
			return err
		}
	}
	login, err := config.login(strings.Fields(start.Mechanisms))
	if err != nil {
		return err
	}
	if err = c.writeNow(login); err != nil {
		return err
	}
	offer, err := expect[*wire.ConnectionTune](c)
	if err != nil {
		return err
	}
	tuned := &wire.ConnectionTuneOk{
		ChannelMax: cmp.Or(offer.ChannelMax, 1<<16-1),
		FrameMax:   lowerLimit(lowerLimit(offer.FrameMax, config.FrameMax), maxFrameBytes),
		Heartbeat:  lowerLimit(offer.Heartbeat, config.Heartbeat),
	}
	if tuned.FrameMax < wire.MinFrameMax {
		return fmt.Errorf("a frame_max of %d is below the least that AMQP allows, %d", tuned.FrameMax, wire.MinFrameMax)
	}
	c.channelMax, c.frameMax = tuned.ChannelMax, int(tuned.FrameMax)
	c.heartbeat = time.Duration(tuned.Heartbeat) * time.Second
	if err = c.writeNow(tuned, &wire.ConnectionOpen{VirtualHost: config.VHost}); err != nil {
		return err
	}
	_, err = expect[*wire.ConnectionOpenOk](c)
	return err
}

// lowerLimit returns the lower of two limits, of which zero is none.
func lowerLimit[N uint16 | uint32](a, b N) N {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (config Config) login(offered []string) (*wire.ConnectionStartOk, error) {
	wanted := config.Mechanisms
	if len(wanted) == 0 {
		wanted = []string{Plain, AMQPlain}
	}
	chosen := slices.IndexFunc(wanted, func(name string) bool { return slices.Contains(offered, name) })
	if chosen < 0 {
		return nil, fmt.Errorf("the broker offers the login mechanisms %.100q, and not %s", strings.Join(offered, " "), strings.Join(wanted, " or "))
	}
	var capabilities message.Table
	for _, name := range []string{"publisher_confirms", "basic.nack", "consumer_cancel_notify", "connection.blocked", "authentication_failure_close"} {
		capabilities = capabilities.With(name, message.Bool(true))
	}
	login := &wire.ConnectionStartOk{
		ClientProperties: config.Properties.With("capabilities", message.Nested(capabilities)),
		Mechanism:        wanted[chosen],
		Locale:           "en_US",
	}
	switch login.Mechanism {
	case Plain:
		login.Response = "\x00" + config.User + "\x00" + config.Password
	case AMQPlain:
		fields := message.Table{{Name: "LOGIN", Value: message.String(config.User)}, {Name: "PASSWORD", Value: message.String(config.Password)}}
		login.Response = string(message.AppendTable(nil, fields))
	}
	return login, nil
}

// writeNow sends methods of the handshake, before the writer runs.
func (c *Conn) writeNow(methods ...wire.Method) error {
	var frames []byte
	for _, method := range methods {
		frames = wire.AppendMethod(frames, 0, method)
	}
	_, err := c.stream.Write(frames)
	return err
}

// errNotAMQP quotes nothing that was read: whoever chose the address may have no right to see it.
var errNotAMQP = errors.New("the other end does not speak AMQP 0-9-1")

// expect returns the handshake's next method, which must be an M.
func expect[M wire.Method](c *Conn) (wanted M, err error) {
	for {
		frame, found, err := c.in.next()
		switch {
		case err != nil:
			return wanted, errNotAMQP
		case !found:
			if err = c.in.fill(); err != nil {
				return wanted, err
			}
			continue
		case frame.Type == wire.FrameHeartbeat:
			continue
		case frame.Type != wire.FrameMethod || frame.Channel != 0:
			return wanted, errNotAMQP
		}
		method, err := wire.DecodeMethod(frame.Payload)
		if err != nil {
			return wanted, errNotAMQP
		}
		switch method := method.(type) {
		case M:
			return method, nil
		case *wire.ConnectionClose:
			_ = c.writeNow(&wire.ConnectionCloseOk{}) // The refusal matters more.
			return wanted, &wire.Error{Code: method.ReplyCode, Text: method.ReplyText}
		default:
			return wanted, unexpected(method)
		}
	}
}
