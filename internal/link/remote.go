package link

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/amqpclient"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// remoteConn is an AMQP connection to another broker.
type remoteConn struct {
	*amqpclient.Conn
	uri URI

	// mu guards the channel for declarations, which a refusal closes.
	mu      sync.Mutex
	channel *amqpclient.Channel
}

// DialRemote connects to another broker, whose operators see the name. It is for a command
// that its user runs, and so has whatever rights this machine's address gives.
func DialRemote(ctx context.Context, uri URI, name string) (Conn, error) {
	return dialRemote(ctx, uri, name, owner{administrator: true})
}

func dialRemote(ctx context.Context, uri URI, name string, by owner) (Conn, error) {
	if uri.Local {
		return nil, errors.New("the URI names no host")
	}
	if uri.amqp10 != nil {
		return dialAMQP10(ctx, uri, name, by)
	}
	config, err := uri.clientConfig()
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", uri, err)
	}
	config.Properties = message.Table{{Name: "product", Value: message.String("Warren")}, {Name: "connection_name", Value: message.String(name)}}
	if !by.administrator {
		waiveLoopback(&config)
	}
	client, err := amqpclient.Dial(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", uri, err)
	}
	return &remoteConn{Conn: client, uri: uri}, nil
}

var errGuestOverLoopback = wire.Errorf(wire.AccessRefused, "login refused: only an administrator's link may log in as '%s' over loopback", defaultUser)

// waiveLoopback keeps a link from the rights of a client on this machine, where its owner need not be.
//
// No look at the address could tell: a name, a proxy or a forwarded port may lead to any node's
// loopback. So the link says what it is, and Warren then takes it for a remote client.
// RabbitMQ does not, so over loopback it is never offered the user that it keeps for local clients.
func waiveLoopback(config *amqpclient.Config) {
	config.Properties = config.Properties.With(broker.RemoteClientProperty, message.Bool(true))
	isGuest := config.User == defaultUser
	config.BeforeLogin = func(c *amqpclient.Conn) error {
		if isGuest && c.IsLoopback() && !c.HasCapability(broker.LinksCapability) {
			return errGuestOverLoopback
		}
		return nil
	}
}

func (c *remoteConn) URI() URI            { return c.uri }
func (c *remoteConn) alarm() string       { return c.Blocked() }
func (c *remoteConn) CountsReturns() bool { return !c.isWarren() }
func (c *remoteConn) isWarren() bool      { return c.HasCapability(broker.LinksCapability) }

func (c *remoteConn) ClusterName() string {
	value, _ := c.ServerProperties().Get("cluster_name")
	name, _ := value.AsString()
	return name
}

// call makes a declaration, and waits for as long as the connection lasts.
func call[R wire.Method](c *remoteConn, request wire.Method) (reply R, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.channel == nil || c.channel.Err() != nil {
		if c.channel, err = c.OpenChannel(context.Background()); err != nil {
			return reply, err
		}
	}
	return amqpclient.Call[R](context.Background(), c.channel, request)
}

func (c *remoteConn) DeclareQueue(d broker.QueueDeclaration) (broker.QueueInfo, error) {
	reply, err := call[*wire.QueueDeclareOk](c, &wire.QueueDeclare{
		Queue: d.Name, Passive: d.Passive, Durable: d.Durable, Exclusive: d.Exclusive, AutoDelete: d.AutoDelete, Arguments: d.Arguments,
	})
	if err != nil {
		return broker.QueueInfo{}, err
	}
	return broker.QueueInfo{Name: reply.Queue, Messages: int(reply.MessageCount), Consumers: int(reply.ConsumerCount)}, nil
}

func (c *remoteConn) DeleteQueue(d broker.QueueDeletion) error {
	_, err := call[*wire.QueueDeleteOk](c, &wire.QueueDelete{Queue: d.Name, IfUnused: d.IfUnused, IfEmpty: d.IfEmpty})
	return err
}

func (c *remoteConn) DeclareExchange(d broker.ExchangeDeclaration) error {
	_, err := call[*wire.ExchangeDeclareOk](c, &wire.ExchangeDeclare{
		Exchange: d.Name, Passive: d.Passive, Type: d.Type, Durable: d.Durable, AutoDelete: d.AutoDelete, Internal: d.Internal, Arguments: d.Arguments,
	})
	return err
}

func (c *remoteConn) DeleteExchange(d broker.ExchangeDeletion) error {
	_, err := call[*wire.ExchangeDeleteOk](c, &wire.ExchangeDelete{Exchange: d.Name, IfUnused: d.IfUnused})
	return err
}

func (c *remoteConn) Bind(b meta.Binding) (err error) {
	if b.ToExchange {
		_, err = call[*wire.ExchangeBindOk](c, exchangeBindOf(b))
	} else {
		_, err = call[*wire.QueueBindOk](c, &wire.QueueBind{Queue: b.Destination, Exchange: b.Source, RoutingKey: b.RoutingKey, Arguments: b.Arguments})
	}
	return err
}

func (c *remoteConn) Unbind(b meta.Binding) (err error) {
	if b.ToExchange {
		_, err = call[*wire.ExchangeUnbindOk](c, (*wire.ExchangeUnbind)(exchangeBindOf(b)))
	} else {
		_, err = call[*wire.QueueUnbindOk](c, &wire.QueueUnbind{Queue: b.Destination, Exchange: b.Source, RoutingKey: b.RoutingKey, Arguments: b.Arguments})
	}
	return err
}

func exchangeBindOf(b meta.Binding) *wire.ExchangeBind {
	return &wire.ExchangeBind{Destination: b.Destination, Source: b.Source, RoutingKey: b.RoutingKey, Arguments: b.Arguments}
}

// probe publishes in a transaction, and rolls it back. A broker tells of an alarm only
// to a publisher, and checks a transaction's message as it would any other.
func (c *remoteConn) probe(ctx context.Context, exchange, key string) error {
	ch, err := c.OpenChannel(ctx)
	if err != nil {
		return err
	}
	defer closeChannel(ctx, ch) //nolint:errcheck // The probe's result stands either way.
	if _, err = amqpclient.Call[*wire.TxSelectOk](ctx, ch, &wire.TxSelect{}); err != nil {
		return err
	}
	// RabbitMQ's recent-history exchange would otherwise keep a copy as it routes the message.
	headers := message.AppendTable(nil, message.Table{{Name: "x-recent-history-no-store", Value: message.Bool(true)}})
	properties := &message.Properties{Flags: message.FlagHeaders, Headers: headers}
	ch.Send(amqpclient.Message{Exchange: []byte(exchange), RoutingKey: []byte(key), Properties: properties.Append(nil), Body: []byte("probe")})
	_, err = amqpclient.Call[*wire.TxRollbackOk](ctx, ch, &wire.TxRollback{})
	return err
}

// closeChannel returns nil once the broker has taken all that was sent on the channel.
func closeChannel(ctx context.Context, ch *amqpclient.Channel) error {
	ch.Close()
	select {
	case <-ch.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if errors.Is(ch.Err(), amqpclient.ErrClosed) {
		return nil
	}
	return ch.Err()
}
