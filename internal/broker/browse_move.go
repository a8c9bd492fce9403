package broker

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// mover sends borrowed messages where an action says, with its user's permissions.
type mover struct {
	*Publisher
	action *Action
	from   *Queue
}

// shipment is the messages of one loan that go to one target.
type shipment struct {
	letters []*queue.Letter
	ids     []segment.MessageID
	taken   index.Set
}

// run acts on a loan, repays it, and counts the entries that are safe in all their targets. It stops at a refusal.
func (m *mover) run(loan *queue.Loan) (count int, err error) {
	var done index.Set
	if m.action.Verb == Remove {
		for i := range loan.Entries {
			done.Add(index.One(loan.Entries[i].ID))
		}
		return len(loan.Entries), loan.Repay(&done, stats.Removed, nil)
	}
	shipments := map[*Queue]*shipment{}
	for i := 0; i < len(loan.Entries) && err == nil; i++ {
		id, letter := loan.Entries[i].ID, &queue.Letter{Message: loan.Entries[i].Message}
		var routed bool
		if routed, err = m.prepare(letter); !routed {
			continue
		}
		done.Add(index.One(id))
		for _, q := range m.route.queues {
			if loan.IsCopied(q.log, id) && !m.action.Keep {
				continue
			}
			if shipments[q] == nil {
				shipments[q] = new(shipment)
			}
			shipments[q].letters, shipments[q].ids = append(shipments[q].letters, letter), append(shipments[q].ids, id)
		}
	}
	taken := ship(shipments, &done)
	if count = int(done.Len()); m.action.Keep {
		done, taken = index.Set{}, nil
	}
	return count, cmp.Or(err, loan.Repay(&done, stats.Moved, taken))
}

// ship sends to all targets at once, and takes what any of them did not take out of done. It returns what each took.
func ship(shipments map[*Queue]*shipment, done *index.Set) map[segment.LogID]*index.Set {
	var sending sync.WaitGroup
	for q, s := range shipments {
		sending.Go(func() {
			for i, err := range (target{queue: q, mustFit: true}).Accept(s.letters) {
				if err == nil {
					s.taken.Add(index.One(s.ids[i]))
				}
			}
		})
	}
	sending.Wait()
	taken := map[segment.LogID]*index.Set{}
	for q, s := range shipments {
		taken[q.log] = &s.taken
		for _, id := range s.ids {
			if !s.taken.Contains(id) {
				done.Remove(index.One(id))
			}
		}
	}
	return taken
}

// prepare edits and routes a letter, and reports whether it has anywhere to go.
func (m *mover) prepare(letter *queue.Letter) (bool, error) {
	r, action, msg := &m.route, m.action, &letter.Message
	msg.RecentDeaths, msg.Mandatory = 0, false // It is published anew.
	if msg.Time = time.Now().UnixMilli(); action.HasBody {
		msg.Body = action.Body
	}
	if action.HasProperties {
		msg.Properties = action.Properties
	}
	if action.HasKey {
		msg.RoutingKey = []byte(action.RoutingKey)
	}
	hasBCC, err := r.read(msg)
	// An edited message is the user's own, and may not claim to be another's.
	if err == nil && (action.HasBody || action.HasProperties) {
		err = m.checkSender(msg)
	}
	if err != nil {
		return false, err
	}
	if found, err := m.direct(msg); err != nil || !found {
		return false, err
	}
	// Messages that came back to their own queue would be met again, for ever.
	if len(r.queues) == 0 || len(action.IDs) == 0 && slices.Contains(r.queues, m.from) {
		return false, nil
	}
	letter.Delay, letter.DelayedProperties = r.delay, msg.Properties
	if msg.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		return false, wire.Errorf(wire.PreconditionFailed, "%v", segment.ErrEnvelopeTooLarge)
	} else if hasBCC {
		hideBCC(msg, r.properties)
	}
	return true, nil
}

// direct finds a message's queues. One that goes straight to a queue keeps its exchange and key.
func (m *mover) direct(msg *message.Message) (found bool, err error) {
	target := m.action.Queue
	if m.action.Verb == Return {
		if target = undoDeath(msg, m.route.properties.Headers); target == "" {
			return false, nil
		}
	} else if target == "" {
		msg.Exchange = []byte(m.action.Exchange)
		return true, m.find(msg)
	}
	m.route.keys = append(m.route.keys[:0], []byte(target))
	if err = m.find(new(message.Message)); err == nil && len(m.route.queues) == 0 && m.action.Verb == Move {
		err = queueNamed(m.from.host.name, target).notFound()
	}
	return true, err
}

// undoDeath gives a dead letter the exchange and key that it last died with, and returns that queue's name.
func undoDeath(msg *message.Message, headers []byte) string {
	value, _ := message.FindField(headers, "x-death")
	history, _ := value.AsArray()
	if len(history) == 0 {
		return ""
	}
	entry, _ := history[0].AsTable()
	keys, _ := entry.Get("routing-keys")
	exchange, named := text(entry, "exchange")
	if list, _ := keys.AsArray(); named && len(list) > 0 && len(exchange) <= maxNameBytes {
		if key, _ := list[0].AsString(); len(key) <= maxNameBytes {
			msg.Exchange, msg.RoutingKey = []byte(exchange), []byte(key)
		}
	}
	name, _ := entryOf(entry)
	return name
}
