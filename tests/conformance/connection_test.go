package conformance

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestHandshakeOffers(t *testing.T) {
	s := begin(t)
	c := raw.Connect(t, s.url())
	start := c.Login(raw.Options{})
	client.Equal(t, "version", []uint8{start.VersionMajor, start.VersionMinor}, []uint8{0, 9})
	client.Equal(t, "locales", start.Locales, "en_US")
	for _, mechanism := range []string{"PLAIN", "AMQPLAIN"} {
		client.Equal(t, "offers "+mechanism, slices.Contains(strings.Fields(start.Mechanisms), mechanism), true)
	}
	client.Equal(t, "tune", *c.Tune(raw.Options{}), wire.ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60})

	capabilities, _ := s.Conn.Properties["capabilities"].(amqp.Table)
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		client.Equal(t, "capability "+name, capabilities[name], true)
	}
}

func TestWrongProtocolHeader(t *testing.T) {
	s := begin(t)
	want := "AMQP\x03\x01\x00\x00"
	if differs(t, "protocol-header") {
		want = wire.ProtocolHeader
	}
	for header, want := range map[string]string{"GET / HT": want, "AMQP\x00\x00\x09\x07": wire.ProtocolHeader} {
		c := raw.Connect(t, s.url())
		c.Write([]byte(header))
		client.Equal(t, "answer to "+header, string(c.ReadToEnd()), want)
	}
}

func TestAMQPLAINLogin(t *testing.T) {
	uri := nextURI(t)
	credentials := field("LOGIN", message.String(uri.Username)).With("PASSWORD", message.String(uri.Password))
	roundTrip(begin(t).raw(raw.Options{Mechanism: "AMQPLAIN", Response: string(message.AppendTable(nil, credentials))}))
}

func expectLoginRefused(t *testing.T, address string, options raw.Options) {
	t.Helper()
	options.Capabilities = []string{"authentication_failure_close"}
	c := raw.Connect(t, address)
	c.Login(options)
	want := exception(403, 0, "Login was refused using authentication mechanism PLAIN. For details see the broker logfile.")
	want.Connection = true
	expectClose(t, c, want)
}

func TestBadLogin(t *testing.T) {
	s := begin(t)
	wrong := raw.Options{Response: "\x00" + unique() + "\x00wrong"}
	expectLoginRefused(t, s.url(), wrong)

	incapable := raw.Connect(t, s.url())
	incapable.Login(wrong)
	client.Equal(t, "sent to a client without authentication_failure_close", string(incapable.ReadToEnd()), "")
}

func expectOpenRefused(t *testing.T, address, text string) {
	t.Helper()
	c := raw.Connect(t, address)
	c.Login(raw.Options{})
	c.Tune(raw.Options{})
	c.Open()
	expectClose(t, c, exception(530, wire.IDConnectionOpen, text))
}

func TestUnknownVhost(t *testing.T) {
	t.Parallel()
	uri := nextURI(t)
	uri.Vhost = unique()
	expectOpenRefused(t, uri.String(), "vhost "+uri.Vhost+" not found")
}

// expectDropped expects the end of a connection that RabbitMQ does not explain.
func expectDropped(t *testing.T, c *raw.Conn) {
	t.Helper()
	if !differs(t, "explained-close") {
		client.Equal(t, "sent before the socket closed", string(c.ReadToEnd()), "")
	} else if got := c.AwaitClose(); !got.Connection || got.Code < 500 || !strings.Contains(got.Text, " - ") {
		t.Errorf("got %+v, want a connection error with a text", got)
	}
}

func TestRefusedTune(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]raw.Options{
		"frame_max too low":    {FrameMax: 4095},
		"frame_max too high":   {FrameMax: 131073},
		"channel_max too high": {ChannelMax: 2048},
	} {
		t.Run(name, func(t *testing.T) {
			c := raw.Connect(t, begin(t).url())
			c.Login(options)
			c.Tune(options)
			expectDropped(t, c)
		})
	}
}

func TestUnknownMechanism(t *testing.T) {
	c := raw.Connect(t, begin(t).url())
	c.Login(raw.Options{Mechanism: "TELEPATHY"})
	if m, open := c.TryNext(); open && (!differs(t, "explained-close") || m.ID() != wire.IDConnectionClose) {
		t.Errorf("got %v, want the connection to end", m.ID())
	}
}

func TestOpenBeforeLogin(t *testing.T) {
	c := raw.Connect(t, begin(t).url())
	c.Write([]byte(wire.ProtocolHeader))
	raw.Expect[*wire.ConnectionStart](c)
	c.Open()
	if m, open := c.TryNext(); open && m.ID() != wire.IDConnectionClose {
		t.Errorf("got %v, want the connection to end", m.ID())
	}
}

func TestHandshakeDeadline(t *testing.T) {
	c := raw.Connect(t, begin(t).url())
	c.Write([]byte(wire.ProtocolHeader))
	raw.Expect[*wire.ConnectionStart](c)
	if m, open := c.TryNext(); open && m.ID() != wire.IDConnectionClose {
		t.Errorf("got %v, want the connection to end", m.ID())
	}
}

func TestChannelMaxCountsChannels(t *testing.T) {
	c := begin(t).raw(raw.Options{ChannelMax: 2})
	c.SendOn(900, &wire.ChannelOpen{})
	raw.Expect[*wire.ChannelOpenOk](c)
	c.SendOn(2, &wire.ChannelOpen{})
	expectClose(t, c, exception(530, 0, "number of channels opened (2) has reached the negotiated channel_max (2)"))
}

func TestChannelLifecycle(t *testing.T) {
	s := begin(t)
	c := s.raw(raw.Options{})
	client.Equal(t, "flow", raw.Call[*wire.ChannelFlowOk](c, &wire.ChannelFlow{Active: true}).Active, true)
	raw.Call[*wire.AccessRequestOk](c, &wire.AccessRequest{Realm: "/data"})
	raw.Call[*wire.ChannelCloseOk](c, &wire.ChannelClose{ReplyCode: 200})
	raw.Call[*wire.ChannelOpenOk](c, &wire.ChannelOpen{})

	// Between an error and its close-ok, the channel's frames are discarded.
	raw.Call[*wire.ChannelClose](c, &wire.BasicGet{Queue: unique()})
	queue := s.queue(nil)
	c.Publish(&wire.BasicPublish{RoutingKey: queue}, message.Properties{}, []byte("discarded"))
	c.Send(&wire.BasicQos{}, &wire.ChannelCloseOk{})
	raw.Call[*wire.ChannelOpenOk](c, &wire.ChannelOpen{})
	raw.Call[*wire.BasicGetEmpty](c, &wire.BasicGet{Queue: queue})

	c.SendOn(0, &wire.ConnectionClose{ReplyCode: 200})
	raw.Expect[*wire.ConnectionCloseOk](c)
}

func TestUpdateSecret(t *testing.T) {
	s := begin(t)
	s.Must(s.Conn.UpdateSecret(nextURI(t).Password, "renewal"))
	s.Holds(s.queue(nil, "a"), "a")
}

func TestChannelErrors(t *testing.T) {
	s := begin(t)
	s.refuses(504, "second 'channel.open' seen", &wire.ChannelOpen{})
	s.refuses(540, "active=false", &wire.ChannelFlow{})

	unopened := s.raw(raw.Options{})
	unopened.SendOn(7, &wire.BasicQos{})
	expectClose(t, unopened, exception(504, wire.IDBasicQos, "expected 'channel.open'"))

	closed := s.raw(raw.Options{})
	raw.Call[*wire.ChannelCloseOk](closed, &wire.ChannelClose{ReplyCode: 200})
	closed.Send(&wire.BasicQos{})
	expectClose(t, closed, exception(504, wire.IDBasicQos, "expected 'channel.open'"))
}

func TestSilentClientGetsHeartbeatsAndIsDropped(t *testing.T) {
	c := begin(t).raw(raw.Options{Heartbeat: 1})
	got := c.ReadToEnd()
	beat := wire.AppendHeartbeat(nil)
	if len(got) == 0 || !bytes.Equal(got, bytes.Repeat(beat, len(got)/len(beat))) {
		t.Errorf("got %q, want heartbeats and nothing else", got)
	}
}

func TestHeartbeatsKeepAConnectionOpen(t *testing.T) {
	c := begin(t).raw(raw.Options{Heartbeat: 1})
	for range 8 { // At two a second, this outlasts the time allowed to a silent client.
		if frame, _ := c.ReadFrame(); frame.Type != wire.FrameHeartbeat {
			t.Fatalf("got %+v, want a heartbeat", frame)
		}
		c.Write(wire.AppendHeartbeat(nil))
	}
	roundTrip(c)
}

func TestPublisherThatNeverPausesGetsHeartbeats(t *testing.T) {
	c := begin(t).raw(raw.Options{Heartbeat: 1})
	message := wire.AppendContentHeader(wire.AppendMethod(nil, 1, &wire.BasicPublish{RoutingKey: unique()}), 1, 0, nil)
	var publisher sync.WaitGroup
	publisher.Go(func() {
		for range time.Tick(time.Millisecond) {
			if _, err := c.Socket.Write(message); err != nil {
				return
			}
		}
	})
	defer publisher.Wait()
	defer func() { _ = c.Socket.Close() }()
	for range 4 {
		if frame, _ := c.ReadFrame(); frame.Type != wire.FrameHeartbeat {
			t.Fatalf("got %+v, want a heartbeat", frame)
		}
	}
}
