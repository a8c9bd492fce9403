package broker

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// Client is a connection as the broker sees it. Its methods neither block nor call the broker.
type Client interface {
	Disconnect(reason *wire.Error)
	AlarmChanged()
}

// Session is one connection's user and virtual host. Its errors are *wire.Error.
type Session struct {
	broker *Broker
	id     string
	user   *user
	vhost  *vhost
	client Client
	// evicted says that the broker or an operator is ending the session.
	evicted atomic.Bool

	// Guarded by the metadata lock.
	channels      int
	exclusive     map[*Queue]struct{}
	subscriptions map[*Subscription]struct{}
}

// GenerateName returns a unique name with a prefix, in RabbitMQ's style.
func GenerateName(prefix string) string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return prefix + base64.RawURLEncoding.EncodeToString(random[:])
}

// Connect opens a session for a user who has been authenticated.
func (b *Broker) Connect(userName, vhostName string, client Client) (*Session, error) {
	if b.cluster != nil && b.cluster.Paused() {
		return nil, errPaused()
	}
	elsewhere := b.usageElsewhere(vhostName, userName)
	b.meta.Lock()
	defer b.meta.Unlock()
	u, v := b.users[userName], b.vhosts[vhostName]
	const refused = "access to vhost '%s' refused for user '%s'"
	switch {
	case v == nil:
		return nil, wire.Errorf(wire.NotAllowed, "vhost %s not found", vhostName)
	case u == nil || u.access[vhostName] == nil:
		return nil, wire.Errorf(wire.NotAllowed, refused, vhostName, userName)
	case reached(v.limits.MaxConnections, v.connections+elsewhere.VHostConnections):
		return nil, wire.Errorf(wire.NotAllowed, refused+": connection limit (%d) is reached", vhostName, userName, *v.limits.MaxConnections)
	}
	if limit, set := u.limit("max-connections"); set && u.connections+elsewhere.UserConnections >= limit {
		return nil, wire.Errorf(wire.NotAllowed, "connection refused for user '%s': user connection limit (%d) is reached", userName, limit)
	}
	return b.openSession(u, v, client), nil
}

// openSession lists a session. The caller holds the metadata lock.
func (b *Broker) openSession(u *user, v *vhost, client Client) *Session {
	s := &Session{broker: b, id: GenerateName(""), user: u, vhost: v, client: client, exclusive: map[*Queue]struct{}{}}
	b.sessions[s.id] = s
	u.connections++
	v.connections++
	return s
}

// Close ends the session and deletes its exclusive queues. Its subscriptions have been ended.
func (s *Session) Close() {
	b := s.broker
	for _, q := range s.exclusiveQueues() {
		if slot := q.local.Load(); slot != nil {
			slot.Current().AwaitForwarding()
		}
	}
	b.meta.Lock()
	defer b.meta.Unlock()
	delete(b.sessions, s.id)
	s.user.connections--
	s.user.channels -= s.channels
	s.vhost.connections--
	for q := range s.exclusive {
		b.retire(q)
	}
	_ = b.undeclare(slices.Collect(maps.Keys(s.exclusive))) // If it fails, the chores try again.
}

func (s *Session) exclusiveQueues() []*Queue {
	s.broker.meta.Lock()
	defer s.broker.meta.Unlock()
	return slices.Collect(maps.Keys(s.exclusive))
}

// Evict notes that the session is ending through no fault of its client's.
func (s *Session) Evict() { s.evicted.Store(true) }

// Evicted reports whether the broker is the cause if the session's messages return now.
func (s *Session) Evicted() bool { return s.evicted.Load() || s.broker.Serving() != nil }

// OpenChannel counts a channel against the user's limit.
func (s *Session) OpenChannel() error {
	elsewhere := s.broker.usageElsewhere(s.vhost.name, s.user.name)
	s.broker.meta.Lock()
	defer s.broker.meta.Unlock()
	if limit, set := s.user.limit("max-channels"); set && s.user.channels+elsewhere.UserChannels >= limit {
		return wire.Errorf(wire.NotAllowed, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", s.user.name, limit)
	}
	if err := s.broker.checkChannelQuota(); err != nil {
		return err
	}
	s.channels++
	s.user.channels++
	return nil
}

// CloseChannel undoes OpenChannel.
func (s *Session) CloseChannel() {
	s.broker.meta.Lock()
	defer s.broker.meta.Unlock()
	s.channels--
	s.user.channels--
}

// findQueue returns a queue that the session may use. The caller holds a lock on the view.
func (s *Session) findQueue(name string) (*Queue, error) {
	q := s.vhost.queues[name]
	if q == nil {
		return nil, queueNamed(s.vhost.name, name).notFound()
	}
	if q.definition.Owner != "" && q.definition.Owner != s.id {
		return nil, q.locked()
	}
	return q, nil
}

// readable returns a queue that the session may read.
func (s *Session) readable(name string) (*Queue, error) {
	name = cleanName(name)
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	if err := s.check(read, queueNamed(s.vhost.name, name)); err != nil {
		return nil, err
	}
	return s.findQueue(name)
}

// Purge drops a queue's ready messages.
func (s *Session) Purge(name string) (int, error) {
	q, err := s.readable(name)
	if err != nil {
		return 0, err
	}
	count, err := q.Purge()
	return count, q.explain(err)
}

// Get delivers one message, as queue.Queue.Get does.
func (s *Session) Get(name string, noAck bool, deliver func(from *Queue, d *queue.Delivery, left int)) (bool, error) {
	q, err := s.readable(name)
	if err != nil {
		return false, err
	}
	found, err := q.Get(noAck, func(d *queue.Delivery, left int) { deliver(q, d, left) })
	if !found && err == nil {
		q.tally.Add(stats.GetEmpty, 1)
	}
	return found, q.explain(err)
}

// CommitSettlements returns once the settlements of deliveries from the queue will survive a crash.
func (q *Queue) CommitSettlements(held []queue.Held) error {
	if q.class != segment.Durable {
		return nil
	}
	err := q.Commit(held)
	if errors.Is(err, queue.ErrDeleted) {
		return q.awaitDeletion()
	}
	return err
}

// Subscription is a consumer on a queue.
type Subscription struct {
	Queue    *Queue
	Consumer *queue.Consumer
	// Timeout is how long a delivery may stay unacked, or zero.
	Timeout time.Duration
	// CountsReturns is false for a link's consumer, whose returns say nothing about a message.
	CountsReturns bool
	sink          queue.Sink
}

// Subscribe adds a consumer, which gets nothing until the queue's Start.
func (s *Session) Subscribe(m *wire.BasicConsume, sink queue.Sink) (*Subscription, error) {
	q, err := s.readable(m.Queue)
	if err != nil {
		return nil, err
	}
	if err = validateArguments(q.resource, m.Arguments, consumerArguments); err != nil {
		return nil, err
	}
	options := queue.ConsumerOptions{Priority: integer(m.Arguments, "x-priority").Value, NoAck: m.NoAck, Exclusive: m.Exclusive}
	cancels, _ := m.Arguments.Get("x-cancel-on-ha-failover")
	options.CancelOnFailover, _ = cancels.AsBool()
	consumer, err := q.Consume(options, sink)
	if err != nil {
		return nil, q.explain(err)
	}
	subscription := &Subscription{Queue: q, Consumer: consumer, Timeout: q.ConsumerTimeout(), sink: sink}
	counts, _ := m.Arguments.Get("x-count-returns")
	wanted, given := counts.AsBool()
	subscription.CountsReturns = wanted || !given
	if own := integer(m.Arguments, "x-consumer-timeout"); own.Set {
		subscription.Timeout = milliseconds(own.Value)
	}
	if err = s.keep(subscription); err != nil {
		q.Unsubscribe(consumer)
		return nil, err
	}
	return subscription, nil
}

// keep lists a subscription, unless its permission was taken away while it began.
func (s *Session) keep(subscription *Subscription) error {
	s.broker.meta.Lock()
	defer s.broker.meta.Unlock()
	if err := s.check(read, subscription.Queue.resource); err != nil {
		return err
	}
	if s.subscriptions == nil {
		s.subscriptions = map[*Subscription]struct{}{}
	}
	s.subscriptions[subscription] = struct{}{}
	return nil
}

// Unsubscribe removes a consumer, and with the last one an auto-delete queue.
func (s *Session) Unsubscribe(subscription *Subscription) {
	subscription.Queue.Unsubscribe(subscription.Consumer)
	s.broker.meta.Lock()
	defer s.broker.meta.Unlock()
	delete(s.subscriptions, subscription)
}
