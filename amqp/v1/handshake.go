package v1

import (
	"fmt"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

const (
	// vhostPrefix starts a host name that names a virtual host.
	vhostPrefix = "vhost:"
	// minIdleMillis keeps a client from asking for heartbeats at a rate that would cost the broker.
	minIdleMillis = 1000
)

// The outcomes of SASL.
const (
	saslOK      = 0
	saslRefused = 1
)

// stage is how far a handshake has got, which decides how a refusal can be told.
type stage uint8

const (
	loggingIn stage = iota
	opening
	opened
)

// handshake takes a connection from its first byte to its session.
type handshake struct{ *connection }

func (h handshake) run() error {
	hello := &socket.Hello{Terms: stats.Terms{Protocol: stats.AMQP10}}
	if err := h.exchangeHeaders(frame.SASLHeader); err != nil {
		return err
	}
	principal, err := h.logIn(hello)
	if err != nil {
		return err
	}
	if err = h.exchangeHeaders(frame.AMQPHeader); err != nil {
		return err
	}
	h.stage = opening
	return h.open(hello, principal)
}

// exchangeHeaders sends the wanted one whatever the client's is, which tells it what to try next.
func (h handshake) exchangeHeaders(wanted string) error {
	header, err := h.client.Peek(len(wanted))
	if err != nil {
		return err
	}
	h.client.Out.Send([]byte(wanted))
	if string(header) != wanted {
		return fmt.Errorf("the protocol header is %q, and not %q: AMQP 1.0 needs SASL", header, wanted)
	}
	h.client.In.Skip(len(wanted))
	return nil
}

// logIn does not tell the client why it is refused.
func (h handshake) logIn(hello *socket.Hello) (*auth.Principal, error) {
	h.send(0, amqptype.Composite(frame.CodeSASLMechanisms, amqptype.Symbols(h.client.Server.Options.Mechanisms...)))
	fields, err := h.expect(frame.CodeSASLInit)
	if err != nil {
		return nil, err
	}
	items := fields.Items()
	mechanism, response, hostname := items.Next().Text(), items.Next().Text(), items.Next().Text()
	hello.Mechanism = mechanism
	if hostname == broker.RemoteClientProperty { // A link has to say so before it has any properties.
		hello.Properties = message.Table{{Name: broker.RemoteClientProperty, Value: message.Bool(true)}}
	}
	principal, err := h.client.LogIn(hello, response)
	outcome := uint64(saslOK)
	if err != nil {
		outcome, err = saslRefused, fmt.Errorf("%.40q login refused: %w", mechanism, err)
	}
	h.send(0, amqptype.Composite(frame.CodeSASLOutcome, amqptype.Fixed(amqptype.KindUbyte, outcome)))
	return principal, err
}

func (h handshake) open(hello *socket.Hello, principal *auth.Principal) error {
	fields, err := h.expect(frame.CodeOpen)
	if err != nil {
		return err
	}
	asked, err := frame.DecodeOpen(fields)
	switch {
	case err != nil:
		return err
	case asked.MaxFrameBytes < frame.MinMaxBytes:
		return frame.Errorf(frame.FrameSizeTooSmall, "max_frame_size (%d) < minimum maximum frame size (%d)", asked.MaxFrameBytes, frame.MinMaxBytes)
	case asked.IdleMillis != 0 && asked.IdleMillis < minIdleMillis:
		return frame.Errorf(frame.NotAllowed, "idle-time-out (%d ms) < minimum idle-time-out (%d ms)", asked.IdleMillis, minIdleMillis)
	}
	h.maxPayloadBytes = int(min(asked.MaxFrameBytes, body.PieceBytes+frame.TransferBytes)) - frame.TransferBytes
	h.channelMax = uint16(min(int(asked.ChannelMax), h.options.MaxSessions-1))
	hello.Properties = message.TableOf(asked.Properties).With("container_id", message.String(asked.Container))
	hello.Terms.Heartbeat, hello.Terms.FrameMax, hello.Terms.ChannelMax = int(h.options.Heartbeat/time.Second), h.options.MaxFrameBytes, int(h.channelMax)
	vhost, named := strings.CutPrefix(asked.Hostname, vhostPrefix)
	if !named {
		vhost = h.options.DefaultVHost
	}
	if err = h.client.Open(hello, principal, vhost); err != nil {
		return err
	}
	h.sendOpen()
	h.client.StartHeartbeats([]byte(frame.Heartbeat), time.Duration(asked.IdleMillis)*time.Millisecond/3, 2*h.options.Heartbeat)
	return nil
}

func (h handshake) sendOpen() {
	server := h.client.Server
	name := server.Broker.ClusterName()
	answer := frame.Open{
		Container: name, MaxFrameBytes: uint32(h.options.MaxFrameBytes), ChannelMax: h.channelMax, IdleMillis: uint32(h.options.Heartbeat.Milliseconds() / 2),
		Offered:    amqptype.Symbols("LINK_PAIR_V1_0", "ANONYMOUS-RELAY"),
		Properties: server.CompatibleProperties().With("node", message.String(h.options.NodeName)).AMQP10(amqptype.Symbol),
	}
	h.stage = opened
	h.send(0, answer.Encode())
}

// expect returns the fields of the next frame that is not a heartbeat.
func (h handshake) expect(code uint64) (amqptype.Value, error) {
	for {
		var f frame.Frame
		found, err := h.nextFrame(&f)
		switch {
		case err != nil:
			return nil, err
		case !found:
			if err = h.client.Read(); err != nil {
				return nil, err
			}
		case f.Code == code:
			return f.Fields, nil
		case f.Code != 0:
			return nil, frame.Errorf(frame.IllegalState, "expected performative 0x%x, got 0x%x", code, f.Code)
		}
	}
}
