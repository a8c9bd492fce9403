package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/routing"
)

// maxDeclareAttempts bounds how often a declaration starts again because its queue has just been deleted.
const maxDeclareAttempts = 20

// QueueDeclaration asks for a queue.
type QueueDeclaration struct {
	// Name is chosen by the broker if it is empty. It then starts with Prefix, or else with "amq.gen-".
	Name, Prefix string
	// Passive only looks for the queue, and ignores the fields below.
	Passive                        bool
	Durable, Exclusive, AutoDelete bool
	Arguments                      message.Table
}

// QueueInfo answers a QueueDeclaration.
type QueueInfo struct {
	Name                string
	Messages, Consumers int
	// These are known only to this broker's own sessions. Created says that this declaration made it.
	IsStream, Created bool
}

// QueueDeletion asks that a queue be deleted.
type QueueDeletion struct {
	Name              string
	IfUnused, IfEmpty bool
}

// DeclareQueue creates a queue, or checks the one that is there.
func (s *Session) DeclareQueue(d QueueDeclaration) (QueueInfo, error) {
	d.Name = cleanName(d.Name)
	switch {
	case strings.HasPrefix(d.Name, routing.ReplyQueue):
		return s.lookUpReplyQueue(d.Name)
	case d.Passive:
		return s.lookUpQueue(d.Name)
	}
	return s.declareQueue(d, "")
}

// DeclareQueueOn is DeclareQueue for a queue that, if it is new, starts on the
// node with a name. A node on its own ignores that, and the empty name leaves the choice open.
func (s *Session) DeclareQueueOn(d QueueDeclaration, node string) error {
	d.Name = cleanName(d.Name)
	_, err := s.declareQueue(d, node)
	return err
}

func infoOf(q *Queue, status queue.Status) QueueInfo {
	return QueueInfo{Name: q.Name(), Messages: status.Queued(), Consumers: status.Consumers, IsStream: q.IsStream()}
}

func (s *Session) lookUpQueue(name string) (QueueInfo, error) {
	q, err := s.findQueue(name)
	s.broker.cluster.AwaitApplied()
	if err != nil {
		return QueueInfo{}, err
	}
	status, err := q.handle.Status()
	return infoOf(q, status), s.broker.tables.explain(q, err)
}

// lookUpReplyQueue is how a server asks whether its client is still there.
func (s *Session) lookUpReplyQueue(name string) (QueueInfo, error) {
	if name != routing.ReplyQueue && !s.broker.replies.hasConsumer(s.vhost.name, name) {
		return QueueInfo{}, queueNamed(s.vhost.name, name).notFound()
	}
	return QueueInfo{Name: name, Consumers: 1}, nil
}

func (s *Session) declareQueue(d QueueDeclaration, node string) (QueueInfo, error) {
	b, r := s.broker, queueNamed(s.vhost.name, d.Name)
	b.tables.churn.declared.Add(1)
	if err := r.checkUnreserved(); err != nil {
		return QueueInfo{}, err
	}
	for range maxDeclareAttempts {
		q, created, err := s.findOrCreateQueue(d, node)
		if err != nil {
			return QueueInfo{}, err
		}
		if q == nil {
			continue
		}
		if err = q.declaration.awaitSynced(); err != nil {
			return QueueInfo{}, q.resource.explain(err)
		}
		status, err := q.handle.Status()
		info := infoOf(q, status)
		info.Created = created
		if created && errors.Is(err, queue.ErrDeleted) {
			return info, nil // Another client has deleted it already, and that stands.
		}
		if !q.isGone(err) {
			return info, b.tables.explain(q, err)
		}
		if err = b.deleter.undeclareGone(q); err != nil {
			return QueueInfo{}, q.resource.explain(err)
		}
	}
	return QueueInfo{}, Errorf(Locked, "%s is being deleted as fast as it is declared", r)
}

// findOrCreateQueue returns the queue with a declaration's name. It is nil, with no error, if that has gone again.
func (s *Session) findOrCreateQueue(d QueueDeclaration, node string) (q *Queue, created bool, err error) {
	wanted := &meta.Queue{VHost: s.vhost.name, Name: d.Name, Durable: d.Durable, AutoDelete: d.AutoDelete, Arguments: d.Arguments}
	if wanted.Name == "" {
		wanted.Name = GenerateName(cmp.Or(d.Prefix, "amq.gen-"))
	}
	if d.Exclusive {
		wanted.Owner = s.id
	}
	r := queueNamed(wanted.VHost, wanted.Name)
	if err = s.check(auth.Configure, r); err != nil {
		return nil, false, err
	}
	var defaultType string
	forbidden := s.checkForwarding(r, wanted.Arguments, "x-dead-letter-exchange")
	err = s.broker.metadata.submit(
		func() ([]meta.Change, error) { return s.planQueue(wanted, node, forbidden) },
		func() { q, defaultType = s.vhost.queues[wanted.Name], s.defaultQueueType() },
	)
	switch {
	case err != nil || q == nil:
		return nil, false, r.explain(err)
	case q.log == wanted.Log:
		s.announceCreation(q.definition)
		return q, true, nil
	case !q.durable && !q.handle.Reachable():
		return q, false, nil // It went with its node, and any declaration may take its name.
	}
	// It was there already or, in a cluster, another node's client has declared it first.
	return q, false, checkEquivalentQueue(*wanted, q.definition, defaultType)
}

// defaultQueueType is for a caller that holds the metadata's lock.
func (s *Session) defaultQueueType() string {
	return cmp.Or(s.vhost.defaultQueueType, s.broker.options.DefaultQueueType)
}

// planQueue returns the change that creates a queue, unless its name is taken. The caller holds the metadata's lock.
// Forbidden, unless nil, is why the session may not create it.
func (s *Session) planQueue(wanted *meta.Queue, node string, forbidden error) ([]meta.Change, error) {
	if s.vhost.queues[wanted.Name] != nil {
		return nil, nil
	}
	placer, quotas := s.broker.Definitions.placer, s.broker.Definitions.quotas
	chosen, err := placer.findNode(node)
	if err != nil {
		return nil, err
	}
	if err = completeQueue(wanted, s.defaultQueueType()); err != nil {
		return nil, err
	}
	if err = checkNewQueue(wanted); err != nil {
		return nil, err
	}
	if limit := s.vhost.limits.Load().MaxQueues; limit.IsReached(len(s.vhost.queues)) {
		return nil, Errorf(Invalid, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", wanted.Name, wanted.VHost, limit)
	}
	if err = cmp.Or(quotas.checkQueue(wanted.Name, 1), forbidden); err != nil {
		return nil, err
	}
	placer.placeQueue(wanted, chosen)
	return []meta.Change{{Op: meta.Declare, Entity: wanted}}, nil
}

// checkNewQueue has the rules for a client's new queue that a stored one, from an earlier release, may break.
func checkNewQueue(q *meta.Queue) error {
	r := queueNamed(q.VHost, q.Name)
	if q.Type == policy.Stream && r.isReserved() {
		return Errorf(Invalid, "Cannot declare a server-named queue for type rabbit_stream_queue")
	}
	return invalid(policy.CheckNoStreamArguments(r, q.Type, q.Arguments))
}

// DeleteQueue returns how many messages were ready. A missing queue is no error.
func (s *Session) DeleteQueue(d QueueDeletion) (int, error) {
	b, r := s.broker, queueNamed(s.vhost.name, cleanName(d.Name))
	q := b.tables.queue(s.vhost, r.name)
	err := s.check(auth.Configure, r)
	if err == nil && q != nil {
		err = s.checkOwner(q)
	}
	if err != nil || q == nil {
		b.cluster.AwaitApplied()
		return 0, err
	}
	dependants := b.Events.dependantsOf(q.definition)
	count, err := q.handle.Delete(d.IfUnused, d.IfEmpty)
	if err == nil {
		s.logDeletion("deleted a queue", r, slog.Int("messages", count))
		s.announceDeletion(q.definition, dependants)
	}
	if !q.isGone(err) {
		return count, b.tables.explain(q, err)
	}
	if err = b.deleter.undeclareGone(q); err != nil {
		return 0, r.explain(err)
	}
	if q.durable {
		b.metadata.syncDeletion()
	}
	return 0, nil
}
