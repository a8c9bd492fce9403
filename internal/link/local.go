package link

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

const alarmPoll = 100 * time.Millisecond

// localConn is a session on this broker, and implements broker.Client.
type localConn struct {
	ctx     context.Context
	end     context.CancelCauseFunc
	broker  *broker.Broker
	session *broker.Session
	uri     URI
	// maxBodyBytes is zero for no limit.
	maxBodyBytes int64
	closing      sync.Once
}

// dialLocal acts as the URI's user or, if it has none, as the link's owner.
func (o *Options) dialLocal(uri URI, vhost string, by owner) (Conn, error) {
	user := by.user
	if uri.User != "" {
		credentials := broker.Credentials{User: uri.User, Password: uri.password, Loopback: by.administrator}
		if _, err := o.Broker.Authenticate(credentials); err != nil {
			return nil, wire.Errorf(wire.AccessRefused, "login refused for user '%s'", uri.User)
		}
		user = uri.User
	}
	c := &localConn{broker: o.Broker, uri: uri, maxBodyBytes: o.MaxMessageBytes}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	var err error
	if c.session, err = o.Broker.ConnectLink(user, cmp.Or(uri.VHost, vhost), c); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *localConn) Disconnect(reason *wire.Error) { c.end(reason) }
func (*localConn) AlarmChanged()                   {}
func (c *localConn) URI() URI                      { return c.uri }
func (c *localConn) ClusterName() string           { return c.broker.ClusterName() }
func (*localConn) CountsReturns() bool             { return false }
func (c *localConn) Done() <-chan struct{}         { return c.ctx.Done() }
func (c *localConn) Err() error                    { return context.Cause(c.ctx) }
func (c *localConn) alarm() string                 { return c.broker.Alarm() }

func (c *localConn) Close() {
	c.end(errClosed)
	c.closing.Do(c.session.Close)
}

func (c *localConn) DeclareQueue(m *wire.QueueDeclare) (*wire.QueueDeclareOk, error) {
	return c.session.DeclareQueue(m)
}

func (c *localConn) DeleteQueue(m *wire.QueueDelete) error {
	_, err := c.session.DeleteQueue(m)
	return err
}

func (c *localConn) DeclareExchange(m *wire.ExchangeDeclare) error {
	return c.session.DeclareExchange(m)
}
func (c *localConn) DeleteExchange(m *wire.ExchangeDelete) error { return c.session.DeleteExchange(m) }
func (c *localConn) Bind(binding meta.Binding) error             { return c.session.Bind(binding) }
func (c *localConn) Unbind(binding meta.Binding) error           { return c.session.Unbind(binding) }

func (c *localConn) probe(ctx context.Context, exchange, key string) error {
	for c.alarm() != "" && c.Err() == nil && ctx.Err() == nil {
		sleep(ctx, alarmPoll)
	}
	if err := cmp.Or(c.Err(), ctx.Err()); err != nil {
		return err
	}
	empty := &message.Message{Exchange: []byte(exchange), RoutingKey: []byte(key), Properties: new(message.Properties).Append(nil)}
	return c.session.NewPublisher().Check(empty)
}

// sleep ends early if ctx does.
func sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}
