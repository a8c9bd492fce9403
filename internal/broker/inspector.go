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
	// Replay copies messages from the history, or from a stream, to a queue. Erase destroys some of the history.
	Replay
	Erase
	// Release ends the wait of messages that are delayed or retrying.
	Release
)

// Action is done to the messages that its query comes to.
type Action struct {
	Verb Verb
	// DryRun only counts what a replay or an erasure would be done to.
	DryRun bool
	// A move goes straight to Queue if that is set, and otherwise through Exchange, with its own key unless HasKey is.
	Queue, Exchange, RoutingKey string
	HasKey                      bool
	// Body and Properties replace the message's if their flags are set. Keep leaves the original too.
	Body, Properties             []byte
	HasBody, HasProperties, Keep bool
}

// Inspection is one call to a queue, which runs on the node that serves it: the first of these that is set, or else a look.
type Inspection struct {
	Query   queue.Query
	PinStep queue.PinStep
	Stream  StreamCall
	// Shed is how many of the history's oldest messages to give up, and Departed has some to add to it.
	Shed     uint64
	Departed []queue.Entry
	// Census is how many of the deepest keys to find.
	Census int
	// Whereabouts asks only which node answers.
	Whereabouts bool
	Action      Action
	// User is who the action is for. Voucher has their rights, unless they are a stored user's.
	User    string
	Voucher *auth.Voucher
}

// Findings answer an Inspection.
type Findings struct {
	queue.Page
	Done, Skipped int
	// Halted says why a replay has stopped at Next, unless that was only to let its caller report.
	Halted string
	// These answer a StreamCall.
	Offset    segment.MessageID
	Positions []fsm.Position
	First     segment.MessageID
	Mark      segment.Mark
	// Leader is the name of the node that has answered Whereabouts.
	Leader string
	Census queue.Census
	// Refusal is the rule that stopped an action.
	Refusal *Error
}

// Inspector is an operator's view inside the queues, wherever they are. A key
// names a queue, or an exchange for its delayed messages.
type Inspector struct {
	tables *tables
}

// Inspect makes a call for the broker's own work. Its error is an *Error.
func (in *Inspector) Inspect(key meta.Key, call Inspection) (Findings, error) {
	return in.InspectAs(nil, key, call, nil)
}

// InspectAs is Inspect with a principal's permissions, unless that is nil.
// A precondition, if there is one, may refuse the declaration of the very queue that the call is about to go to.
func (in *Inspector) InspectAs(p *auth.Principal, key meta.Key, call Inspection, precondition func(meta.Entity) error) (Findings, error) {
	q, err := in.tables.messagesOf(key)
	if err == nil && p != nil {
		call.User = p.Name
		err = checkUser(access{p, q.vhost}, &call, q)
	}
	if err == nil && p != nil && !p.IsStored() {
		call.Voucher, err = in.vouch(access{p, q.vhost}, &call.Action)
	}
	if err == nil && precondition != nil {
		err = precondition(q.entity())
	}
	if err == nil {
		err = call.checkFor(q)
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

// checkFor refuses a call that a type of queue does not have.
func (call *Inspection) checkFor(q *Queue) error {
	verb := call.Action.Verb
	switch {
	case call.Stream.Verb != 0 && !q.IsStream():
		return Errorf(Invalid, "%s is not a stream", q.resource)
	case call.Census != 0 && !q.settings.Load().Queue.Keys.Group.IsSet():
		return Errorf(Invalid, "%s has no x-group-header", q.resource)
	case verb == Replay && q.holdsDelayed():
		return Errorf(Invalid, "%s has no history", q.resource)
	case verb == Replay && q.IsStream() && !call.Action.DryRun && cmp.Or(call.Action.Queue, q.Name()) == q.Name():
		return Errorf(Invalid, "%s is a stream, whose messages can be replayed only to another queue", q.resource)
	case verb != 0 && verb != Replay:
		return q.refuseForStream("changing messages")
	}
	return nil
}

// vouch checks where an action leads, for a user whom the queue's node does not know.
func (in *Inspector) vouch(user access, action *Action) (*auth.Voucher, error) {
	voucher := &auth.Voucher{Impersonator: user.principal.HasTag(auth.ImpersonatorTag), LimitsTopics: true}
	if action.Verb != Move && action.Verb != Return && action.Verb != Replay {
		return voucher, nil
	}
	through := ""
	if action.Verb == Move && action.Queue == "" {
		through = action.Exchange
	}
	if x := in.tables.exchange(user.vhost, through); x != nil {
		allows := user.topicPermission(x)
		voucher.LimitsTopics = allows != nil
		if allows != nil && action.HasKey && allows(auth.Write, action.RoutingKey) {
			voucher.Keys = []string{action.RoutingKey}
		}
	}
	return voucher, user.check(auth.Write, exchangeNamed(user.vhost.name, through))
}

func checkUser(reader access, call *Inspection, q *Queue) error {
	if !reader.principal.MayEnter(q.vhost.name) && !reader.principal.IsStored() {
		return Errorf(AccessDenied, vhostRefused, q.vhost.name, reader.principal.Name)
	}
	if err := reader.check(auth.Read, q.resource); err != nil {
		return err
	}
	// These cannot be undone, so they take the right to delete the queue.
	if call.Action.Verb == Erase || call.Stream.Verb == StartAt {
		if err := reader.check(auth.Configure, q.resource); err != nil {
			return err
		}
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
		if err = checkStored(m); err != nil {
			return err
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

// RestoreHistory is Restore for messages that had left their queue.
func (in *Inspector) RestoreHistory(key meta.Key, entries []queue.Entry) error {
	for i := range entries {
		if err := checkStored(&entries[i].Message); err != nil {
			return err
		}
	}
	_, err := in.Inspect(key, Inspection{Departed: entries})
	return err
}

// checkStored checks a message from another store, and completes its envelope.
func checkStored(m *message.Message) error {
	if m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		return segment.ErrEnvelopeTooLarge
	}
	if err := m.Check(); err != nil {
		return invalid(err)
	}
	m.FindFilterHash()
	return nil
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
