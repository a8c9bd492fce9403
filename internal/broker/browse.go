package broker

import (
	"cmp"
	"errors"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// This file is an operator's view inside a queue. The work runs on the node that serves it.

const (
	// An action on many messages takes this many at a time, and stops with a cursor after about this long.
	actionBatch = 2048
	actionTime  = time.Second
)

// Verb is what an Action does to messages.
type Verb uint8

// The verbs. All but Remove take a message out only once it is safe where it went.
const (
	Remove Verb = iota + 1
	Move
	// Return sends dead letters to the queue that they last died in.
	Return
)

// Action changes some of a queue's ready messages: those with the IDs or, with none, all from its query's start.
type Action struct {
	Verb Verb
	IDs  []segment.MessageID
	// A move goes straight to Queue if that is set, and otherwise through Exchange, with its own key unless HasKey is.
	Queue, Exchange, RoutingKey string
	HasKey                      bool
	// Body and Properties replace the message's if their flags are set. Keep leaves the original too.
	Body, Properties             []byte
	HasBody, HasProperties, Keep bool
}

// Inspection is one call to a queue: a step of a pin, an action, or else a look.
type Inspection struct {
	Query   queue.Query
	PinStep queue.PinStep
	Action  Action
	// User is who the action is for.
	User string
}

// Findings answer an Inspection.
type Findings struct {
	queue.Page
	Done, Skipped int
	// Refusal is the rule that stopped an action.
	Refusal *wire.Error
}

// findStored returns a queue, or a delaying exchange's pending messages.
func (b *Broker) findStored(key meta.Key) (*Queue, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	v := b.vhosts[key.VHost]
	if key.Kind == meta.KindExchange {
		if v == nil || v.exchanges[key.Name] == nil || v.exchanges[key.Name].pending == nil {
			return nil, wire.Errorf(wire.NotFound, "no delaying %s", exchangeNamed(key.VHost, key.Name))
		}
		return v.exchanges[key.Name].pending, nil
	} else if v == nil || v.queues[key.Name] == nil {
		return nil, queueNamed(key.VHost, key.Name).notFound()
	}
	return v.queues[key.Name], nil
}

// actingAs returns a session that only checks a user's permissions.
func (b *Broker) actingAs(userName string, v *vhost) (*Session, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if u := b.users[userName]; u != nil {
		return &Session{broker: b, user: u, vhost: v}, nil
	}
	return nil, wire.Errorf(wire.AccessRefused, "user '%s' is deleted", userName)
}

// Inspect makes a call to a queue or a delaying exchange, wherever it is. With a User,
// it needs that user's permission to read it. A client's fault is a *wire.Error.
func (b *Broker) Inspect(key meta.Key, call Inspection) (Findings, error) {
	q, err := b.findStored(key)
	if err == nil && call.User != "" {
		err = b.mayRead(call.User, q)
	}
	if err != nil {
		return Findings{}, err
	}
	found, err := q.Inspect(call)
	if err == nil && found.Refusal != nil {
		return found, found.Refusal
	} else if q.delayer != nil {
		return found, q.resource.explain(err)
	}
	return found, q.explain(err)
}

func (b *Broker) mayRead(userName string, q *Queue) error {
	s, err := b.actingAs(userName, q.host)
	if err != nil {
		return err
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	if err = s.check(read, q.resource); err == nil && q.definition != nil && q.definition.Owner != "" {
		return q.locked()
	}
	return err
}

func (h localHome) Inspect(call Inspection) (found Findings, err error) {
	switch {
	case call.PinStep != 0:
		found.Total, err = h.Pin(call.Query.Pin, call.PinStep)
	case call.Action.Verb != 0:
		err = h.act(&call, &found)
	default:
		found.Page, err = h.Browse(call.Query)
	}
	if refusal, refused := errors.AsType[*wire.Error](err); refused {
		found.Refusal, err = refusal, nil
	}
	return found, err
}

func (h localHome) act(call *Inspection, found *Findings) error {
	action, query := &call.Action, call.Query
	session, err := h.declared.broker.actingAs(call.User, h.declared.host)
	if err != nil {
		return err
	}
	query.Count = actionBatch
	for started := time.Now(); ; query.From, query.HasFrom = found.Next, true {
		loan, err := h.Borrow(action.IDs, query)
		if err != nil {
			return err
		}
		m := &mover{Publisher: session.NewPublisher(), action: action, from: h.declared}
		count, failure := m.run(loan)
		found.Done, found.Skipped, found.Next, found.More = found.Done+count, found.Skipped+len(loan.Entries)-count, loan.Next, loan.More
		if len(action.IDs) > 0 {
			found.Skipped = len(action.IDs) - found.Done
		}
		if failure != nil || !loan.More || len(action.IDs) == 0 && time.Since(started) > actionTime {
			return failure
		}
	}
}

// Restore stores messages in a queue or a delaying exchange as they are, and returns once they are safe.
func (b *Broker) Restore(key meta.Key, messages []message.Message) error {
	q, err := b.findStored(key)
	if err != nil {
		return err
	}
	for i := range messages {
		m := &messages[i]
		if m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
			return segment.ErrEnvelopeTooLarge
		} else if err = new(message.Properties).Parse(m.Properties); err != nil {
			return err
		}
		if m.InheritsTTL {
			q.settings.Load().messageTTL.Bound(m)
		}
	}
	failures := target{queue: q, mustFit: true}.store(len(messages), func(s *staging, i int) {
		s.nextTag()
		s.add(q, &messages[i], true)
		s.flushIfFull()
	})
	if err = cmp.Or(failures...); errors.Is(err, queue.ErrRefused) {
		return wire.Errorf(wire.PreconditionFailed, "%s is at its length limit", q.resource)
	}
	return err
}
