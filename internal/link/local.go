package link

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/exception"
	"github.com/warrenmq/warren/internal/auth"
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

// asRemote gives a refusal of this broker's the code and text that it would
// have had over AMQP, so that a link treats both of its ends alike.
func asRemote(err error) error {
	if refusal, refused := exception.Of(err); refused {
		return refusal
	}
	return err
}

// dialLocal acts as the URI's user or, if it has none, as the link's owner.
func (o *Options) dialLocal(uri URI, vhost string, by owner) (Conn, error) {
	c := &localConn{broker: o.Broker, uri: uri, maxBodyBytes: o.MaxMessageBytes}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	var err error
	if c.session, err = c.connect(cmp.Or(uri.VHost, vhost), by); err != nil {
		return nil, asRemote(err)
	}
	return c, nil
}

func (c *localConn) connect(vhost string, by owner) (*broker.Session, error) {
	b := c.broker
	switch {
	case c.uri.User != "":
		principal, err := b.Users.Authenticate(auth.Credentials{User: c.uri.User, Password: c.uri.password, Loopback: by.administrator})
		if err != nil {
			return nil, broker.Errorf(broker.AccessDenied, "login refused for user '%s'", c.uri.User)
		}
		return b.Connect(principal, vhost, c)
	case by.user != "":
		return b.Connect(b.Users.Principal(by.user), vhost, c)
	}
	return b.ConnectOperator(vhost, c)
}

func (c *localConn) Disconnect(reason *broker.Error) { c.end(asRemote(reason)) }
func (*localConn) AlarmChanged()                     {}
func (c *localConn) URI() URI                        { return c.uri }
func (c *localConn) ClusterName() string             { return c.broker.ClusterName() }
func (*localConn) CountsReturns() bool               { return false }
func (c *localConn) Done() <-chan struct{}           { return c.ctx.Done() }
func (c *localConn) Err() error                      { return context.Cause(c.ctx) }
func (c *localConn) alarm() string                   { return c.broker.Alarm() }

func (c *localConn) Close() {
	c.end(errClosed)
	c.closing.Do(c.session.Close)
}

func (c *localConn) DeclareQueue(d broker.QueueDeclaration) (broker.QueueInfo, error) {
	info, err := c.session.DeclareQueue(d)
	return info, asRemote(err)
}

func (c *localConn) DeleteQueue(d broker.QueueDeletion) error {
	_, err := c.session.DeleteQueue(d)
	return asRemote(err)
}

func (c *localConn) DeclareExchange(d broker.ExchangeDeclaration) error {
	return asRemote(c.session.DeclareExchange(d))
}

func (c *localConn) DeleteExchange(d broker.ExchangeDeletion) error {
	return asRemote(c.session.DeleteExchange(d))
}

func (c *localConn) Bind(binding meta.Binding) error   { return asRemote(c.session.Bind(binding)) }
func (c *localConn) Unbind(binding meta.Binding) error { return asRemote(c.session.Unbind(binding)) }

func (c *localConn) probe(ctx context.Context, exchange, key string) error {
	for c.alarm() != "" && c.Err() == nil && ctx.Err() == nil {
		sleep(ctx, alarmPoll)
	}
	if err := cmp.Or(c.Err(), ctx.Err()); err != nil {
		return err
	}
	empty := &message.Message{Exchange: []byte(exchange), RoutingKey: []byte(key), Properties: new(message.Properties).Append(nil)}
	return asRemote(c.session.NewPublisher().Check(empty))
}

// sleep ends early if ctx does.
func sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}
