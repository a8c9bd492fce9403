package raw

import (
	"cmp"
	"net"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// Options shapes the handshake. The zero value logs in with PLAIN, announces no
// capability, takes the broker's limits and turns heartbeats off.
type Options struct {
	Product      string
	Capabilities []string
	Mechanism    string
	Response     string
	ChannelMax   uint16
	FrameMax     uint32
	Heartbeat    uint16
}

// Dial returns an open connection whose channel 1 is open.
func Dial(t testing.TB, url string, options Options) *Conn {
	t.Helper()
	c := Connect(t, url)
	c.Login(options)
	c.Tune(options)
	c.Open()
	Expect[*wire.ConnectionOpenOk](c)
	Call[*wire.ChannelOpenOk](c, &wire.ChannelOpen{})
	return c
}

// Login sends the protocol header, and answers the start that it returns.
func (c *Conn) Login(options Options) *wire.ConnectionStart {
	c.t.Helper()
	c.Write([]byte(wire.ProtocolHeader))
	start := Expect[*wire.ConnectionStart](c)
	var capabilities message.Table
	for _, name := range options.Capabilities {
		capabilities = capabilities.With(name, message.Bool(true))
	}
	c.SendOn(0, &wire.ConnectionStartOk{
		ClientProperties: message.Table{}.
			With("product", message.String(cmp.Or(options.Product, "raw"))).
			With("capabilities", message.Nested(capabilities)),
		Mechanism: cmp.Or(options.Mechanism, "PLAIN"),
		Response:  cmp.Or(options.Response, "\x00"+c.uri.Username+"\x00"+c.uri.Password),
		Locale:    "en_US",
	})
	return start
}

// Tune answers the offer that it returns.
func (c *Conn) Tune(options Options) *wire.ConnectionTune {
	c.t.Helper()
	offer := Expect[*wire.ConnectionTune](c)
	answer := &wire.ConnectionTuneOk{
		ChannelMax: cmp.Or(options.ChannelMax, offer.ChannelMax),
		FrameMax:   cmp.Or(options.FrameMax, offer.FrameMax),
		Heartbeat:  options.Heartbeat,
	}
	c.SendOn(0, answer)
	c.FrameMax = int(answer.FrameMax)
	return offer
}

// Open asks for the URL's vhost, and leaves the answer unread.
func (c *Conn) Open() {
	c.t.Helper()
	c.SendOn(0, &wire.ConnectionOpen{VirtualHost: c.uri.Vhost})
}

func address(uri amqp.URI) string { return net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)) }
