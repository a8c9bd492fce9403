package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	// defaultHeartbeat has a silent cut noticed within about 8 s. A URI may set another.
	defaultHeartbeat = 5 * time.Second
	dialTimeout      = 10 * time.Second
	closeTimeout     = time.Second
)

// remoteConn is an AMQP connection to another broker.
type remoteConn struct {
	lifetime
	uri    URI
	socket net.Conn
	client *amqp.Connection
	// meter is that of the last pump to publish here.
	meter atomic.Pointer[Meter]

	// mu guards the channel for declarations, which a refusal closes.
	mu      sync.Mutex
	channel *amqp.Channel
}

// DialRemote connects to another broker, whose operators see the name.
func DialRemote(ctx context.Context, uri URI, name string) (Conn, error) {
	if uri.Local {
		return nil, errors.New("the URI names no host")
	}
	c := &remoteConn{lifetime: newLifetime(), uri: uri}
	timeout := cmp.Or(time.Duration(uri.remote.ConnectionTimeout)*time.Millisecond, dialTimeout)
	socket, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", uri.address())
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", uri, err)
	}
	c.socket = socket
	defer context.AfterFunc(ctx, c.abort)()
	config := amqp.Config{
		Heartbeat: defaultHeartbeat, Properties: amqp.Table{"product": "Warren", "connection_name": name},
		// The library writes each message by itself, and a system call for each would cost most of the rate.
		Dial: func(string, string) (net.Conn, error) {
			return mesh.Gather(socket), socket.SetDeadline(time.Now().Add(timeout))
		},
	}
	if c.client, err = amqp.DialConfig(uri.text, config); err != nil {
		c.abort()
		return nil, fmt.Errorf("connecting to %s: %w", uri, refusalOf(err))
	}
	go c.watch(c.client.NotifyClose(make(chan *amqp.Error, 1)), c.client.NotifyBlocked(make(chan amqp.Blocking, 1)))
	return c, nil
}

func (c *remoteConn) watch(closed <-chan *amqp.Error, blocked <-chan amqp.Blocking) {
	for {
		select {
		case err := <-closed:
			if err != nil {
				c.end(errors.New(err.Reason))
			}
			c.abort()
			return
		case b, open := <-blocked:
			if !open {
				blocked = nil
			} else if m := c.meter.Load(); m != nil && b.Active {
				m.noteAlarm(cmp.Or(b.Reason, "an alarm"))
			} else if m != nil {
				m.noteAlarm("")
			}
		}
	}
}

func (c *remoteConn) abort() {
	c.end(errClosed)
	_ = c.socket.Close() // It fails only if it is closed already.
}

func (c *remoteConn) Close() {
	c.end(errClosed)
	// The library's own deadline does not cover a write that a stalled peer holds up.
	defer time.AfterFunc(closeTimeout, c.abort).Stop()
	_ = c.client.Close() // The socket is closed either way.
	c.abort()
}

func (c *remoteConn) URI() URI { return c.uri }

func (c *remoteConn) ClusterName() string {
	name, _ := c.client.Properties["cluster_name"].(string)
	return name
}

// refusalOf turns what the broker said into the error that a local session gives.
func refusalOf(err error) error {
	if said, is := errors.AsType[*amqp.Error](err); is && said != nil && said.Server {
		return &wire.Error{Code: uint16(said.Code), Text: said.Reason}
	}
	return err
}

func (c *remoteConn) call(method func(*amqp.Channel) error) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.channel == nil || c.channel.IsClosed() {
		if c.channel, err = c.client.Channel(); err != nil {
			return cmp.Or(c.Err(), err)
		}
	}
	if err = method(c.channel); err != nil {
		c.channel = nil
	}
	return refusalOf(err)
}

func (c *remoteConn) DeclareQueue(m *wire.QueueDeclare) (*wire.QueueDeclareOk, error) {
	var q amqp.Queue
	err := c.call(func(ch *amqp.Channel) (err error) {
		declare := ch.QueueDeclare
		if m.Passive {
			declare = ch.QueueDeclarePassive
		}
		q, err = declare(m.Queue, m.Durable, m.AutoDelete, m.Exclusive, false, tableToClient(m.Arguments))
		return err
	})
	return &wire.QueueDeclareOk{Queue: q.Name, MessageCount: uint32(q.Messages), ConsumerCount: uint32(q.Consumers)}, err
}

func (c *remoteConn) DeleteQueue(m *wire.QueueDelete) error {
	return c.call(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(m.Queue, m.IfUnused, m.IfEmpty, false)
		return err
	})
}

func (c *remoteConn) DeclareExchange(m *wire.ExchangeDeclare) error {
	return c.call(func(ch *amqp.Channel) error {
		declare := ch.ExchangeDeclare
		if m.Passive {
			declare = ch.ExchangeDeclarePassive
		}
		return declare(m.Exchange, m.Type, m.Durable, m.AutoDelete, m.Internal, false, tableToClient(m.Arguments))
	})
}

func (c *remoteConn) DeleteExchange(m *wire.ExchangeDelete) error {
	return c.call(func(ch *amqp.Channel) error { return ch.ExchangeDelete(m.Exchange, m.IfUnused, false) })
}

func (c *remoteConn) Bind(b meta.Binding) error {
	return c.call(func(ch *amqp.Channel) error {
		if b.ToExchange {
			return ch.ExchangeBind(b.Destination, b.RoutingKey, b.Source, false, tableToClient(b.Arguments))
		}
		return ch.QueueBind(b.Destination, b.RoutingKey, b.Source, false, tableToClient(b.Arguments))
	})
}

func (c *remoteConn) Unbind(b meta.Binding) error {
	return c.call(func(ch *amqp.Channel) error {
		if b.ToExchange {
			return ch.ExchangeUnbind(b.Destination, b.RoutingKey, b.Source, false, tableToClient(b.Arguments))
		}
		return ch.QueueUnbind(b.Destination, b.RoutingKey, b.Source, tableToClient(b.Arguments))
	})
}

// closeChannel gives a peer that does not answer a moment, and then the connection up.
func (c *remoteConn) closeChannel(ch *amqp.Channel) {
	defer time.AfterFunc(drainTime, c.abort).Stop()
	_ = ch.Close() // If it fails, the channel is gone anyway.
}
