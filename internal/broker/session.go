package broker

import (
	"bytes"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
)

// Session is one connection's use of the broker: a principal in a virtual host.
// It is safe for concurrent use, and its errors are *Error.
type Session struct {
	access
	broker *Broker
	// id is the Owner of its exclusive queues.
	id     string
	client Client
	// evicted says that the broker or an operator is ending the session.
	evicted atomic.Bool
	// expiry is nil unless the principal expires.
	expiry   *time.Timer
	holdings holdings
	// audit is nil if its front end logs what it does.
	audit *slog.Logger
}

// Close ends the session and deletes its exclusive queues. Its subscriptions have been cancelled.
func (s *Session) Close() {
	if s.expiry != nil {
		s.expiry.Stop()
	}
	exclusive := s.broker.sessions.remove(s)
	dependants := make([][]meta.Entity, len(exclusive))
	for i, q := range exclusive {
		dependants[i] = s.broker.Events.dependantsOf(q.definition)
	}
	s.broker.deleter.deleteExclusive(exclusive)
	for i, q := range exclusive {
		s.announceDeletion(q.definition, dependants[i])
	}
}

// expire stops what the session is doing on the strength of earlier checks, and has its client go.
func (s *Session) expire() {
	s.broker.tables.invalidate()
	s.broker.sessions.reviewSession(s)
	s.client.Disconnect(Errorf(Disconnected, "credential expired"))
}

// Renew takes a new token in place of the one that the session logged in with, and follows its rights from now on.
func (s *Session) Renew(secret string) error {
	if s.expiry == nil {
		return nil
	}
	if err := s.principal.Renew(secret); err != nil {
		s.broker.options.Logger.Warn("a new secret was refused", "user", s.principal.Name, "reason", err)
		return Errorf(NotAdmitted, "New secret was refused by one of the backends")
	}
	if !s.principal.MayEnter(s.vhost.name) {
		return Errorf(NotAdmitted, vhostRefused, s.vhost.name, s.principal.Name)
	}
	s.expiry.Reset(time.Until(s.principal.Expires()))
	s.broker.tables.invalidate()
	s.broker.sessions.reviewSession(s)
	return nil
}

// Evict notes that the session is ending through no fault of its client's.
// The messages that it gives back from then on come no closer to a delivery limit.
func (s *Session) Evict() { s.evicted.Store(true) }

// excuse makes a requeue one that does not count, if the broker is its cause.
func (s *Session) excuse(outcome queue.Outcome) queue.Outcome {
	if outcome.IsReturn() && (s.evicted.Load() || s.broker.Serving() != nil) {
		return queue.Release
	}
	return outcome
}

// OpenChannel counts a channel against the limits of the principal and the node.
func (s *Session) OpenChannel() error {
	b, name := s.broker, s.principal.Name
	limit, limited := s.principal.Limit(auth.MaxChannels)
	var elsewhere Usage
	if limited {
		elsewhere = b.cluster.Usage(s.vhost.name, name)
	}
	return b.sessions.addChannel(s, func(ofUser, ofNode int) error {
		if limited && ofUser+elsewhere.UserChannels >= limit {
			return Errorf(NotAdmitted, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", name, limit)
		}
		if quota := b.options.Quotas.Channels; exceeds(ofNode+1, quota) {
			return Errorf(NotAdmitted, "number of channels opened on this node has reached the maximum allowed limit of (%d)", quota)
		}
		return nil
	})
}

// CloseChannel undoes OpenChannel.
func (s *Session) CloseChannel() { s.broker.sessions.removeChannel(s) }

// checkOwner refuses a queue that another session has exclusively.
func (s *Session) checkOwner(q *Queue) error {
	if owner := q.definition.Owner; owner != "" && owner != s.id {
		return q.resource.locked()
	}
	return nil
}

// findQueue returns a queue that exists, and is not another session's.
func (s *Session) findQueue(name string) (*Queue, error) {
	q := s.broker.tables.queue(s.vhost, name)
	if q == nil {
		return nil, queueNamed(s.vhost.name, name).notFound()
	}
	return q, s.checkOwner(q)
}

// findReadable is findQueue for a queue that the session must be allowed to read.
func (s *Session) findReadable(name string) (*Queue, error) {
	name = cleanName(name)
	if err := s.check(auth.Read, queueNamed(s.vhost.name, name)); err != nil {
		return nil, err
	}
	return s.findQueue(name)
}

// Purge drops a queue's ready messages, and returns how many there were.
func (s *Session) Purge(name string) (int, error) {
	q, err := s.findReadable(name)
	if err == nil {
		err = q.refuseForStream("queue.purge")
	}
	if err != nil {
		return 0, err
	}
	count, err := q.handle.Purge()
	if err == nil {
		s.logDeletion("purged a queue", q.resource, slog.Int("messages", count))
	}
	return count, s.broker.tables.explain(q, err)
}

// Get delivers one message, as queue.Queue.Get does, or counts that there was none. Unless noAck is set, Settle follows.
func (s *Session) Get(name string, noAck bool, meter *Meter, deliver func(from *Queue, d *queue.Delivery, left int)) (bool, error) {
	q, err := s.findReadable(name)
	if err == nil {
		err = q.refuseForStream("basic.get")
	}
	if err != nil {
		return false, err
	}
	found, err := q.handle.Get(noAck, func(d *queue.Delivery, left int) { deliver(q, d, left) })
	if !found && err == nil {
		meter.Count(q, stats.GetEmpty, 1)
	}
	return found, s.broker.tables.explain(q, err)
}

// Settle ends deliveries that came from Get.
func (s *Session) Settle(from *Queue, held []queue.Held, outcome queue.Outcome) {
	from.handle.Settle(nil, held, s.excuse(outcome))
}

// Probe passes a message through a queue of its own in the session's virtual
// host, and deletes the queue. It needs no permission on any resource.
func (s *Session) Probe() error {
	probe, err := s.broker.ConnectOperator(s.vhost.name, noClient{})
	if err != nil {
		return err
	}
	defer probe.Close()
	declared, err := probe.DeclareQueue(QueueDeclaration{Exclusive: true})
	if err != nil {
		return err
	}
	body := []byte(probe.id)
	publisher := probe.NewPublisher()
	_, err = publisher.Publish(&message.Message{
		Time: time.Now().UnixMilli(), RoutingKey: []byte(declared.Name), Properties: new(message.Properties).Append(nil), Body: body,
	})
	if err != nil {
		return err
	}
	publisher.Flush()
	var returned bool
	_, err = probe.Get(declared.Name, true, publisher.meter, func(_ *Queue, d *queue.Delivery, _ int) { returned = bytes.Equal(d.Body, body) })
	if err == nil && !returned {
		return errors.New("the test message did not come back")
	}
	return err
}
