package broker

import (
	"cmp"
	"errors"
	"math"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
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

// Inspection is one call to a queue, which runs on the node that serves it: a step of a pin, an action, or else a look.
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
	Refusal *Error
}

// Inspector is an operator's view inside the queues, wherever they are. A key
// names a queue, or an exchange for its delayed messages.
type Inspector struct {
	tables *tables
	users  *auth.Directory
}

// Inspect makes a call. With a User, it needs that user's permission to read. Its error is an *Error.
func (in *Inspector) Inspect(key meta.Key, call Inspection) (Findings, error) {
	q, err := in.tables.messagesOf(key)
	if err == nil && call.User != "" {
		err = in.checkReader(call.User, q)
	}
	if err != nil {
		return Findings{}, err
	}
	found, err := q.handle.Inspect(call)
	if err == nil && found.Refusal != nil {
		return found, found.Refusal
	}
	return found, in.tables.explain(q, err)
}

func (in *Inspector) checkReader(user string, q *Queue) error {
	reader, err := accessOfUser(in.users, user, q.vhost)
	if err != nil {
		return err
	}
	if err = reader.check(auth.Read, q.resource); err != nil {
		return err
	}
	if !q.holdsDelayed() && q.definition.Owner != "" {
		return q.resource.locked()
	}
	return nil
}

// Restore stores messages as they are, and returns once they are safe.
func (in *Inspector) Restore(key meta.Key, messages []message.Message) error {
	q, err := in.tables.messagesOf(key)
	if err != nil {
		return err
	}
	for i := range messages {
		m := &messages[i]
		if m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
			return segment.ErrEnvelopeTooLarge
		}
		if err = new(message.Properties).Parse(m.Properties); err != nil {
			return invalid(err)
		}
		if m.InheritsTTL {
			q.settings.Load().MessageTTL.Bound(m)
		}
	}
	failures := queueTarget{queue: q, mustFit: true}.store(len(messages), func(b *batcher, i int) {
		b.takeTag()
		b.append(q, &messages[i], true)
		b.flushIfFull()
	})
	err = cmp.Or(failures...)
	if errors.Is(err, queue.ErrRefused) {
		return Errorf(Invalid, "%s is at its length limit", q.resource)
	}
	return err
}

// LengthLimits returns how many ready messages a queue may have, and how many bytes. Either is math.MaxInt64 if it has no such limit.
func (in *Inspector) LengthLimits(key meta.Key) (messages, bodyBytes int64) {
	none := fsm.Limit{Value: math.MaxInt64, Set: true}
	q, err := in.tables.messagesOf(key)
	if err != nil {
		return none.Value, none.Value
	}
	config := &q.settings.Load().Queue
	return none.Lower(config.MaxLength).Value, none.Lower(config.MaxBytes).Value
}

// QueueStatus returns a queue's counts. On the queue's own node, that does not put off its expiry.
func (in *Inspector) QueueStatus(vhost, name string) (queue.Status, error) {
	q, err := in.tables.messagesOf(meta.QueueKey(vhost, name))
	if err != nil {
		return queue.Status{}, err
	}
	if c := q.copy.Load(); c != nil && c.slot.LeaderEpoch() != 0 {
		if status, err := c.current().Status(); err == nil {
			return status, nil
		}
	}
	status, err := q.handle.Status()
	return status, in.tables.explain(q, err)
}
