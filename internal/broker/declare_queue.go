package broker

import (
	"cmp"
	"errors"
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// DeclareQueue creates a queue, or checks the one that is there.
func (s *Session) DeclareQueue(m *wire.QueueDeclare) (*wire.QueueDeclareOk, error) {
	name := cleanName(m.Queue)
	if strings.HasPrefix(name, ReplyQueue) {
		return s.declareReplyQueue(name)
	}
	if !m.Passive {
		s.broker.churn.declared.Add(1)
	}
	for range maxDeclareAttempts {
		q, created, err := s.findOrCreateQueue(m, name)

		if err != nil {
			return nil, err
		} else if q == nil {
			continue
		}
		if !m.Passive {
			err = q.awaitDeclared()
		}
		var status queue.Status
		if err == nil {
			status, err = q.Status()
		}
		if created && errors.Is(err, queue.ErrDeleted) {
			err = nil // Another client has deleted it already, and that stands.
		}
		gone := errors.Is(err, queue.ErrDeleted) || errors.Is(err, ErrNodeDown) && !q.definition.Survives()
		if !gone || m.Passive {
			return &wire.QueueDeclareOk{Queue: q.name, MessageCount: uint32(status.Queued()), ConsumerCount: uint32(status.Consumers)}, q.explain(err)
		}
		s.broker.meta.Lock()
		err = s.broker.undeclare([]*Queue{q})
		if s.broker.meta.Unlock(); err != nil {
			return nil, q.explain(err)
		}
	}
	return nil, wire.Errorf(wire.ResourceLocked, "%s is being deleted as fast as it is declared", queueNamed(s.vhost.name, name))
}

const maxDeclareAttempts = 20

func (s *Session) findOrCreateQueue(m *wire.QueueDeclare, name string) (q *Queue, created bool, err error) {
	b := s.broker
	if m.Passive {
		b.mu.RLock()
		q, err = s.findQueue(name)
		b.mu.RUnlock()
		b.Settle()
		return q, false, err
	}
	r := queueNamed(s.vhost.name, name)
	if err := r.checkUnreserved(); err != nil {
		return nil, false, err
	}
	if name == "" {
		r.name = GenerateName("amq.gen-")
	}
	wanted := &meta.Queue{VHost: r.vhost, Name: r.name, Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: m.Arguments}
	if m.Exclusive {
		wanted.Owner = s.id
	}
	b.meta.Lock()
	defer b.meta.Unlock()
	if err := s.check(configure, r); err != nil {
		return nil, false, err
	}
	var changes []meta.Change
	if s.vhost.queues[r.name] == nil {
		if err := s.checkCreation(r, wanted); err != nil {
			return nil, false, err
		}
		b.place(wanted, s.vhost)
		changes = append(changes, meta.Change{Op: meta.Declare, Entity: wanted})
	}
	if err := b.declareAndLook(false, func() { q = s.vhost.queues[r.name] }, changes...); err != nil {
		return nil, false, r.explain(err)
	}
	// In a cluster another node's client may have declared it first.
	switch {
	case q == nil:
		return nil, false, nil
	case q.log == wanted.Log:
		return q, true, nil
	case !q.definition.Survives() && !q.Reachable():
		return q, false, nil // It went with its node, and any declaration may take its name.
	default:
		return q, false, q.checkEquivalent(wanted)
	}
}

func (s *Session) checkCreation(r resource, wanted *meta.Queue) error {
	if err := completeQueue(wanted, s.broker.defaultType(s.vhost.defaultQueueType)); err != nil {
		return err
	}
	if limit := s.vhost.limits.MaxQueues; reached(limit, len(s.vhost.queues)) {
		return wire.Errorf(wire.PreconditionFailed, "cannot declare queue '%s': queue limit in vhost '%s' (%d) is reached", r.name, r.vhost, *limit)
	}
	if err := s.broker.checkQueueQuota(r.name, 1); err != nil {
		return err
	}
	if exchange, set := text(wanted.Arguments, "x-dead-letter-exchange"); set {
		return cmp.Or(s.check(read, r), s.check(write, exchangeNamed(r.vhost, exchange)))
	}
	return nil
}

// maxArgumentBytes leaves room for a declaration in a segment's header.
const maxArgumentBytes = 128 << 10

func checkArgumentSize(r resource, arguments message.Table) error {
	if size := len(message.AppendTable(nil, arguments)); size > maxArgumentBytes {
		return wire.Errorf(wire.PreconditionFailed, "arguments for %s take %d bytes, and the limit is %d", r, size, maxArgumentBytes)
	}
	return nil
}

func validateQueueArguments(r resource, arguments message.Table) error {
	if err := cmp.Or(validateArguments(r, arguments, queueArguments), validateArguments(r, arguments, looseQueueArguments)); err != nil {
		return err
	}
	_, hasKey := arguments.Get("x-dead-letter-routing-key")
	if _, hasExchange := arguments.Get("x-dead-letter-exchange"); hasKey && !hasExchange {
		return invalidArgument(r, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined")
	}
	return checkArgumentSize(r, arguments)
}

func (b *Broker) defaultType(ofVHost string) string {
	return cmp.Or(ofVHost, b.options.DefaultQueueType)
}

// completeQueue checks a new queue's declaration, and gives it its type and its log.
func completeQueue(q *meta.Queue, defaultType string) error {
	r := queueNamed(q.VHost, q.Name)
	dropUndefinedType(q)
	if err := validateQueueArguments(r, q.Arguments); err != nil {
		return err
	}
	var unfit string
	switch {
	case q.AutoDelete:
		unfit = "auto-delete"
	case q.Owner != "":
		unfit = "exclusive-owner"
	case !q.Durable:
		unfit = "non-durable"
	}
	named, _ := text(q.Arguments, "x-queue-type")
	q.Type, q.Log = cmp.Or(named, defaultType), segment.NewLogID()
	if q.Type == quorum && unfit != "" {
		if named != "" {
			return wire.Errorf(wire.PreconditionFailed, "invalid property '%s' for %s", unfit, r)
		}
		q.Type = classic
	}
	return nil
}

func (q *Queue) checkEquivalent(wanted *meta.Queue) error {
	current := q.definition
	if wanted.Owner != current.Owner {
		return q.locked()
	}
	dropUndefinedType(wanted)
	completed := *wanted
	if err := cmp.Or(
		sameFlag(q.resource, "durable", wanted.Durable || current.Owner != "", current.Durable || current.Owner != ""),
		sameFlag(q.resource, "auto_delete", wanted.AutoDelete, current.AutoDelete),
		completeQueue(&completed, q.broker.defaultType(q.host.defaultQueueType)),
	); err != nil {
		return err
	}
	for _, name := range comparedArguments[current.Type] {
		err := sameArgument(q.resource, name, wanted.Arguments, current.Arguments)
		if name == "x-queue-type" {
			err = q.checkSameType(wanted, completed.Type)
		}
		if err != nil {
			return err
		}
	}
	// Those of the other type work here too.
	return sameArguments(q.resource, wanted.Arguments, current.Arguments, queueArguments)
}

// checkSameType is given the type that the declaration would have had as a new one.
func (q *Queue) checkSameType(wanted *meta.Queue, wantedType string) error {
	current := q.definition
	_, named := wanted.Arguments.Get("x-queue-type")
	_, wasNamed := current.Arguments.Get("x-queue-type")
	if !named && !wasNamed {
		return nil // A default that has changed since breaks no client.
	}
	return sameText(q.resource, "x-queue-type", wantedType, current.Type)
}

// DeleteQueue returns how many messages were ready. A missing queue is no error.
func (s *Session) DeleteQueue(m *wire.QueueDelete) (int, error) {
	b, r := s.broker, queueNamed(s.vhost.name, cleanName(m.Queue))
	b.mu.RLock()
	q, err := s.vhost.queues[r.name], s.check(configure, r)
	if q != nil && err == nil {
		_, err = s.findQueue(r.name)
	}
	if b.mu.RUnlock(); q == nil || err != nil {
		b.Settle()
		return 0, err
	}
	count, err := q.Delete(m.IfUnused, m.IfEmpty)
	if errors.Is(err, queue.ErrDeleted) || errors.Is(err, ErrNodeDown) && !q.definition.Survives() {
		b.meta.Lock()
		defer b.meta.Unlock()
		return 0, r.explain(b.undeclare([]*Queue{q}))
	}
	return count, q.explain(err)
}

// syncDeletion does not fail a deletion that is already in effect: deleting is
// how a full disk gets space, and the metadata is synced again shortly.
func (b *Broker) syncDeletion(durable bool) {
	if !durable || b.cluster != nil {
		return
	}
	if err := b.meta.Sync(); err != nil {
		b.logger.Warn("a deletion is not durable yet", "error", err)
	}
}
