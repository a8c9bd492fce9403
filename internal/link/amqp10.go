package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/warrenmq/warren/amqp/v1/client"
	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// maxAMQP10Bytes bounds a message from an AMQP 1.0 source. It is the most that a broker can be set to take.
const maxAMQP10Bytes = 512 << 20

var errNoDeclarations = wire.Errorf(wire.NotImplemented, "an amqp10 end declares nothing")

// amqp10Options are what an AMQP 1.0 URI's query has besides, by RabbitMQ's names.
type amqp10Options struct {
	// hostname may name a virtual host, as the URI's path may too.
	hostname, mechanism string
}

// asAMQP10 returns a URI's options, given its text. With no credentials, it logs in anonymously.
func asAMQP10(u URI, text string) (*amqp10Options, error) {
	parsed, _ := url.Parse(text) // It has been parsed before.
	query := parsed.Query()
	options := &amqp10Options{hostname: u.host, mechanism: "ANONYMOUS"}
	if len(parsed.Path) > 1 {
		options.hostname = "vhost:" + u.VHost
	}
	if parsed.User != nil {
		options.mechanism = "PLAIN"
	}
	options.hostname = cmp.Or(query.Get("hostname"), options.hostname)
	if query.Has("sasl") {
		options.mechanism = map[string]string{"plain": "PLAIN", "anon": "ANONYMOUS", "external": "EXTERNAL"}[query.Get("sasl")]
	}
	switch {
	case u.Local:
		return nil, errors.New("an amqp10 URI needs a host: for this broker, use the protocol local")
	case options.mechanism == "":
		return nil, errors.New("the URI's sasl is not plain, anon or external")
	}
	return options, nil
}

// amqp10Conn is a shovel's connection to a broker by AMQP 1.0. It takes a queue's name for an address.
type amqp10Conn struct {
	*client.Conn
	uri URI
}

func dialAMQP10(ctx context.Context, uri URI, name string, by owner) (Conn, error) {
	common, err := uri.clientConfig()
	config := client.Config{
		Address: common.Address, Hostname: uri.amqp10.hostname, Mechanism: uri.amqp10.mechanism, User: common.User, Password: common.Password,
		TLS: common.TLS, Timeout: common.Timeout, Heartbeat: time.Duration(common.Heartbeat) * time.Second, MaxMessageBytes: maxAMQP10Bytes,
		Container: name, Properties: message.Texts("product", "Warren", "connection_name", name).AMQP10(amqptype.Symbol),
	}
	if !by.administrator {
		waiveAMQP10Loopback(&config)
	}
	var conn *client.Conn
	if err == nil {
		conn, err = client.Dial(ctx, config)
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", uri, err)
	}
	return &amqp10Conn{conn, uri}, nil
}

// waiveAMQP10Loopback is waiveLoopback for a protocol whose broker does not say what it is before the login.
func waiveAMQP10Loopback(config *client.Config) {
	config.SASLHostname = broker.RemoteClientProperty
	isGuest := config.Mechanism == "ANONYMOUS" || config.Mechanism == "PLAIN" && config.User == defaultUser
	config.BeforeLogin = func(address net.Addr) error {
		if isGuest && address.(*net.TCPAddr).IP.IsLoopback() {
			return errGuestOverLoopback
		}
		return nil
	}
}

// DeclareQueue takes it that the address is there. Attaching to it finds out.
func (*amqp10Conn) DeclareQueue(d broker.QueueDeclaration) (broker.QueueInfo, error) {
	return broker.QueueInfo{Name: d.Name}, nil
}

func (*amqp10Conn) DeleteQueue(broker.QueueDeletion) error           { return errNoDeclarations }
func (*amqp10Conn) DeclareExchange(broker.ExchangeDeclaration) error { return errNoDeclarations }
func (*amqp10Conn) DeleteExchange(broker.ExchangeDeletion) error     { return errNoDeclarations }
func (*amqp10Conn) Bind(meta.Binding) error                          { return errNoDeclarations }
func (*amqp10Conn) Unbind(meta.Binding) error                        { return errNoDeclarations }

func (c *amqp10Conn) URI() URI            { return c.uri }
func (c *amqp10Conn) ClusterName() string { return c.Open.Container }
func (*amqp10Conn) CountsReturns() bool   { return true }
func (*amqp10Conn) alarm() string         { return "" }

func (c *amqp10Conn) probe(ctx context.Context, _, address string) error {
	sender, err := c.Attach(ctx, address, nil, client.Events{})
	if err != nil {
		return asAMQP091(err)
	}
	return sender.Close(ctx)
}

var conditionCodes = map[string]uint16{
	frame.NotFound: wire.NotFound, frame.ResourceDeleted: wire.NotFound, frame.UnauthorizedAccess: wire.AccessRefused,
	frame.ResourceLocked: wire.ResourceLocked, frame.PreconditionFailed: wire.PreconditionFailed,
	frame.DecodeError: wire.FrameError, frame.MessageSizeExceeded: wire.ContentTooLarge,
}

// asAMQP091 gives a refusal the code by which a flow tells a fault of the message from one of its destination.
func asAMQP091(err error) error {
	if refusal, is := errors.AsType[*frame.Error](err); is && conditionCodes[refusal.Condition] != 0 {
		return wire.Errorf(conditionCodes[refusal.Condition], "%s", refusal.Description)
	}
	if errors.Is(err, client.ErrReleased) {
		return errUnroutable
	}
	return err
}
