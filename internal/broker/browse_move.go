package broker

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// mover sends borrowed messages where an action says, with its user's permissions.
type mover struct {
	*Publisher
	action *Action
	from   *Queue
	// nacked has the tags that some queue did not take.
	nacked map[uint64]bool
}

// Confirmed implements Confirmer.
func (m *mover) Confirmed(_ uint64, nacks []Nack) {
	for _, nack := range nacks {
		m.nacked[nack.Tag] = true
	}
}

// run reports which entries are safe in every queue that they went to. It stops at a refusal.
func (m *mover) run(entries []queue.Entry) (done []bool, err error) {
	if m.action.Verb == Remove {
		return slices.Repeat([]bool{true}, len(entries)), nil
	}
	m.nacked = map[uint64]bool{}
	m.Confirm(m)
	tags := make([]uint64, len(entries))
	for i := 0; i < len(entries) && err == nil; i++ {
		var sent bool
		if sent, err = m.send(entries[i].Message); sent {
			tags[i] = m.tag
		}
	}
	m.Await()
	for _, tag := range tags {
		done = append(done, tag != 0 && !m.nacked[tag])
	}
	return done, err
}

// send reports whether the message has anywhere to go.
func (m *mover) send(message segment.Message) (bool, error) {
	r, action := &m.route, m.action
	if message.Time = time.Now().UnixMilli(); action.HasBody {
		message.Body = action.Body
	}
	if action.HasProperties {
		message.Properties = action.Properties
	}
	if action.HasKey {
		message.RoutingKey = []byte(action.RoutingKey)
	}
	hasBCC, err := r.read(&message)
	// An edited message is the user's own, and may not claim to be another's.
	if err == nil && (action.HasBody || action.HasProperties) {
		err = m.checkSender(&message)
	}
	if err != nil {
		return false, err
	}
	if found, err := m.direct(&message); err != nil || !found {
		return false, err
	}
	// Messages that came back to their own queue would be met again, for ever.
	if len(r.queues) == 0 || len(action.IDs) == 0 && slices.Contains(r.queues, m.from) {
		return false, nil
	}
	original := message.Properties
	if message.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		return false, wire.Errorf(wire.PreconditionFailed, "%v", segment.ErrEnvelopeTooLarge)
	} else if hasBCC {
		message.Properties = EditHeaders(r.properties, withoutBCC)
	}
	m.stage(&message, r, original, true) // Its source is about to forget it, so it is synced even if it is transient.
	return true, nil
}

// direct finds a message's queues. One that goes straight to a queue keeps its exchange and key.
func (m *mover) direct(message *segment.Message) (found bool, err error) {
	target := m.action.Queue
	if m.action.Verb == Return {
		if target = undoDeath(message, m.route.properties.Headers); target == "" {
			return false, nil
		}
	} else if target == "" {
		message.Exchange = []byte(m.action.Exchange)
		return true, m.find(message)
	}
	m.route.keys = append(m.route.keys[:0], []byte(target))
	if err = m.find(new(segment.Message)); err == nil && len(m.route.queues) == 0 && m.action.Verb == Move {
		err = queueNamed(m.from.host.name, target).notFound()
	}
	return true, err
}

// undoDeath gives a dead letter the exchange and key that it last died with, and returns that queue's name.
func undoDeath(message *segment.Message, headers []byte) string {
	value, _ := wire.FindField(headers, "x-death")
	history, _ := value.AsArray()
	if len(history) == 0 {
		return ""
	}
	entry, _ := history[0].AsTable()
	keys, _ := entry.Get("routing-keys")
	exchange, named := text(entry, "exchange")
	if list, _ := keys.AsArray(); named && len(list) > 0 && len(exchange) <= maxNameBytes {
		if key, _ := list[0].AsString(); len(key) <= maxNameBytes {
			message.Exchange, message.RoutingKey = []byte(exchange), []byte(key)
		}
	}
	name, _ := entryOf(entry)
	return name
}
