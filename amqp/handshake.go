package amqp

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/certname"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
)

var errHandshakeTimeout = errors.New("the handshake took too long")

// protocolHeaders are the ways in which clients, some of them old, write this version.
var protocolHeaders = []string{wire.ProtocolHeader, "AMQP\x01\x01\x00\x09", "AMQP\x01\x01\x09\x01"}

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

func (h handshake) run(l *Listener) error {
	c, options := h.conn, &h.conn.server.options
	deadline := time.AfterFunc(options.HandshakeTimeout, func() { c.abort(errHandshakeTimeout) })
	defer deadline.Stop()
	from, err := c.transport.open(l, cmp.Or(options.TLSHandshakeTimeout, options.HandshakeTimeout))
	if err != nil {
		return err
	}
	if err = h.readProtocolHeader(); err != nil {
		return err
	}
	c.out.send(0, h.greeting())
	started, err := expect[*wire.ConnectionStartOk](c)
	if err != nil {
		return err
	}
	c.terms.readClientProperties(started.ClientProperties)
	principal, err := h.logIn(started, from)
	if err != nil {
		return err
	}
	if err = h.tune(); err != nil {
		return err
	}
	return h.open(started, principal)
}

func (h handshake) readProtocolHeader() error {
	c := h.conn
	for len(c.in.unread()) < len(wire.ProtocolHeader) {
		if err := c.read(); err != nil {
			return err
		}
	}
	header := string(c.in.unread()[:len(wire.ProtocolHeader)])
	if !slices.Contains(protocolHeaders, header) {
		_, err := c.transport.socket.Write([]byte(wire.ProtocolHeader))
		return errors.Join(fmt.Errorf("the protocol header %q is not AMQP 0-9-1", header), err)
	}
	c.in.skip(len(header))
	return nil
}

func (h handshake) greeting() *wire.ConnectionStart {
	s := h.conn.server
	var offered message.Table
	for _, name := range capabilities {
		offered = append(offered, message.Field{Name: name, Value: message.Bool(true)})
	}
	return &wire.ConnectionStart{
		VersionMinor: 9, Mechanisms: strings.Join(s.options.Mechanisms, " "), Locales: "en_US",
		ServerProperties: message.Table{
			{Name: "capabilities", Value: message.Nested(offered)},
			{Name: "cluster_name", Value: message.String(s.broker.ClusterName())},
			{Name: "platform", Value: message.String(runtime.Version())},
			{Name: "product", Value: message.String("Warren")},
			{Name: "version", Value: message.String(s.options.Version)},
		},
	}
}

// logIn does not tell the client why it is refused.
func (h handshake) logIn(started *wire.ConnectionStartOk, from origin) (*auth.Principal, error) {
	c := h.conn
	if !slices.Contains(c.server.options.Mechanisms, started.Mechanism) {
		return nil, wire.Errorf(wire.CommandInvalid, "unknown authentication mechanism '%s'", started.Mechanism)
	}
	principal, err := h.authenticate(started, from)
	if err == nil {
		return principal, nil
	}
	c.method = 0
	err = fmt.Errorf("%s login refused: %w", started.Mechanism, err)
	if !c.terms.wantsLoginFailure {
		return nil, err
	}
	c.log().Warn("login refused", "reason", err)
	return nil, wire.Errorf(wire.AccessRefused, "Login was refused using authentication mechanism %s. For details see the broker logfile.", started.Mechanism)
}

func (h handshake) authenticate(started *wire.ConnectionStartOk, from origin) (*auth.Principal, error) {
	s := h.conn.server
	credentials, err := credentialsOf(started, from.certificate, s.options.CertificateLogin)
	if err != nil {
		return nil, err
	}
	_, claimsRemote := started.ClientProperties.Get(broker.RemoteClientProperty)
	credentials.Loopback = from.loopback && !claimsRemote
	credentials.Address, _, _ = net.SplitHostPort(h.conn.transport.client()) // It stays empty if there is none.
	principal, err := s.options.Logins.Authenticate(credentials)
	s.broker.CountLogin(stats.AMQP091, err == nil)
	if err == nil {
		credentials.User = principal.Name
	}
	if s.broker.Events.Wanted() {
		s.announceLogin(h.conn.describe(started, credentials.User, ""), err)
	}
	return principal, err
}

// credentialsOf reads the response of a SASL mechanism.
func credentialsOf(started *wire.ConnectionStartOk, certificate *x509.Certificate, naming certname.Rule) (auth.Credentials, error) {
	switch started.Mechanism {
	case "PLAIN":
		if parts := strings.Split(started.Response, "\x00"); len(parts) == 3 {
			return auth.Credentials{User: parts[1], Password: parts[2]}, nil
		}
	case "AMQPLAIN":
		fields, _ := message.DecodeTable([]byte(started.Response)) // A malformed one has no fields.
		name, hasName := fields.Text("LOGIN")
		password, hasPassword := fields.Text("PASSWORD")
		if hasName && hasPassword {
			return auth.Credentials{User: name, Password: password}, nil
		}
	case "EXTERNAL":
		if certificate == nil {
			return auth.Credentials{}, errors.New("no verified client certificate")
		}
		return auth.Credentials{User: naming.Name(certificate), Certified: true}, nil
	}
	return auth.Credentials{}, errors.New("malformed response")
}

func (h handshake) tune() error {
	c, offer := h.conn, &h.conn.server.options
	c.out.send(0, &wire.ConnectionTune{ChannelMax: offer.ChannelMax, FrameMax: offer.FrameMax, Heartbeat: offer.Heartbeat})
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
	c.heartbeat.start(&c.server.ticks, c.terms.heartbeat, c.onTick)
	return nil
}

func (h handshake) open(started *wire.ConnectionStartOk, principal *auth.Principal) error {
	c := h.conn
	request, err := expect[*wire.ConnectionOpen](c)
	if err != nil {
		return err
	}
	if err = c.server.checkRoom(); err != nil {
		return err
	}
	if c.session, err = c.server.broker.Connect(principal, request.VirtualHost, c); err != nil {
		return err
	}
	c.list(c.describe(started, principal.Name, request.VirtualHost))
	c.out.send(0, &wire.ConnectionOpenOk{})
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
			err = c.read()
		}
		if err != nil {
			return frame, err
		}
	}
}
