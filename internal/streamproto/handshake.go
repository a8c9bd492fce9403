package streamproto

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

// maxHandshakeBytes bounds a frame until the connection is open. It has room for a token.
const maxHandshakeBytes = 64 << 10

// handshake takes a connection from its first byte to its session.
type handshake struct{ *connection }

func (h handshake) run() error {
	h.hello.Terms.Protocol = stats.StreamProtocol
	var principal *auth.Principal
	var isTuned bool
	for h.client.Session == nil {
		var r request
		err := h.next(&r)
		switch key := r.key &^ wire.Response; {
		case err != nil, key == wire.Heartbeat:
		case key == wire.PeerProperties && principal == nil:
			h.exchangeProperties(&r)
		case key == wire.SASLHandshake && principal == nil:
			h.respond(key, r.U32(), wire.OK, wire.Fields{}.Texts(h.client.Server.Options.Mechanisms...))
		case key == wire.SASLAuthenticate && principal == nil:
			principal, err = h.logIn(&r)
		case key == wire.Tune && principal != nil && !isTuned:
			h.tune(&r)
			isTuned = true
		case key == wire.Open && principal != nil:
			err = h.open(&r, principal)
		default:
			err = errUnknown(&r)
		}
		if err = cmp.Or(r.Err(), err); err != nil {
			return err
		}
	}
	return nil
}

func (h handshake) exchangeProperties(r *request) {
	correlation := r.U32()
	h.hello.Properties = message.Texts(r.Pairs()...)
	var pairs []string
	for _, f := range h.client.Server.CompatibleProperties() {
		pairs = append(pairs, f.Name, f.Value.String())
	}
	h.respond(r.key, correlation, wire.OK, wire.Fields{}.Pairs(pairs...))
}

func readLogin(r *request) (mechanism, response string) {
	return r.Text(), string(r.Take(max(int(int32(r.U32())), 0)))
}

// logIn does not tell the client why it is refused.
func (h handshake) logIn(r *request) (principal *auth.Principal, err error) {
	correlation := r.U32()
	var response string
	h.hello.Mechanism, response = readLogin(r)
	switch principal, err = h.client.LogIn(&h.hello, response); {
	case errors.Is(err, socket.ErrUnknownMechanism):
		h.respond(r.key, correlation, wire.UnknownMechanism, nil)
	case err != nil:
		h.respond(r.key, correlation, wire.LoginRefused, nil)
	default:
		h.respond(r.key, correlation, wire.OK, nil)
		h.send(wire.Tune, wire.Fields{}.U32(h.options.MaxFrameBytes).U32(h.options.Heartbeat))
		return principal, nil
	}
	return nil, fmt.Errorf("%.40q login refused: %w", h.hello.Mechanism, err)
}

func (h handshake) tune(r *request) {
	h.hello.Terms.FrameMax, h.hello.Terms.Heartbeat = int(r.U32()), int(r.U32())
	heartbeat := time.Duration(h.hello.Terms.Heartbeat) * time.Second
	h.client.StartHeartbeats(wire.Append(nil, wire.Heartbeat, nil), heartbeat/2, 2*heartbeat+heartbeat/2)
}

func (h handshake) open(r *request, principal *auth.Principal) error {
	correlation, vhost := r.U32(), r.Text()
	if err := h.client.Open(&h.hello, principal, vhost); err != nil {
		h.respond(r.key, correlation, wire.VHostRefused, nil)
		return errors.New(err.Error()) // The response has said all that the protocol can.
	}
	session := h.client.Session
	h.user, h.topology, h.toBroker = principal.Name, broker.TopologyOf(session), session.NewPublisher()
	h.publishers.conn, h.subscriptions.conn, h.offsets.log = h.connection, h.connection, h.client.Log
	// Some clients fill a frame to the limit without counting its head.
	h.maxFrameBytes = maxHandshakeBytes + cmp.Or(int64(h.options.MaxFrameBytes), h.client.Server.Options.MaxMessageBytes)
	own := h.options.Own
	h.respond(r.key, correlation, wire.OK, wire.Fields{}.Pairs("advertised_host", own.Host, "advertised_port", strconv.Itoa(own.Port)))
	return nil
}

// renewLogin takes a new token or password of the same user.
func renewLogin(c *connection, r *request) (wire.Fields, error) {
	mechanism, response := readLogin(r)
	if mechanism != c.hello.Mechanism {
		return nil, wire.Errorf(wire.MechanismHasChanged, "the login was by %s", c.hello.Mechanism)
	}
	switch principal, err := c.client.LogIn(&c.hello, response); {
	case err != nil:
		return nil, wire.Errorf(wire.LoginRefused, "%v", err)
	case principal.Name != c.user:
		return nil, wire.Errorf(wire.UserHasChanged, "the login was of %q", c.user)
	}
	return nil, c.client.Session.Renew(response[strings.LastIndexByte(response, 0)+1:])
}

// exchangeVersions lists the commands that a client may send. Only a publish has a second version.
func exchangeVersions(*connection, *request) (wire.Fields, error) {
	keys := []uint16{
		wire.DeclarePublisher, wire.Publish, wire.QuerySequence, wire.DeletePublisher, wire.Subscribe, wire.Credit, wire.StoreOffset,
		wire.QueryOffset, wire.Unsubscribe, wire.CreateStream, wire.DeleteStream, wire.Metadata, wire.Close, wire.Heartbeat,
		wire.Route, wire.Partitions, wire.StreamStats, wire.CreateSuperStream, wire.DeleteSuperStream,
	}
	fields := wire.Fields{}.U32(uint32(len(keys)))
	for _, key := range keys {
		fields = fields.U16(key).U16(1).U16(1 + uint16(field.Flag(key == wire.Publish)))
	}
	return fields, nil
}
