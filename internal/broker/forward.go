package broker

import (
	"errors"
	"slices"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

var (
	errRefused    = errors.New("a queue at its length limit refused a dead letter")
	errUnroutable = errors.New("a dead letter has no queue to go to")
)

// forwarder publishes messages on a queue's behalf, and waits for them to be safe.
type forwarder struct {
	staging
	from    *Queue
	route   route
	insists bool
	// rehearsing routes the messages, and sends none.
	rehearsing bool
	now        time.Time
	err        error
}

// Confirmed implements Confirmer.
func (f *forwarder) Confirmed(_ uint64, nacks []Nack) {
	for _, nack := range nacks {
		if nack.Err != nil {
			f.err = nack.Err
		} else if f.insists {
			f.err = errRefused
		}
	}
}

// Forward implements queue.Owner.
func (q *Queue) Forward(reason queue.Reason, messages []segment.Message) error {
	f := &forwarder{from: q, now: time.Now()}
	settings := q.settings.Load()
	f.insists = q.delayer == nil && settings.insists
	// A parcel that fails halfway is sent again whole, so look for trouble first where it is likely.
	if f.rehearsing = f.insists || q.broker.cluster != nil; f.rehearsing {
		if err := f.each(messages, reason, settings); err != nil {
			return err
		}
	}
	f.rehearsing = false
	f.Confirm(f)
	err := f.each(messages, reason, settings)
	f.Await()
	return errors.Join(err, f.err)
}

func (f *forwarder) each(messages []segment.Message, reason queue.Reason, settings *settings) (err error) {
	for i := 0; i < len(messages) && err == nil; i++ {
		m := messages[i]
		if m.Time = f.now.UnixMilli(); f.from.delayer != nil {
			err = f.release(&m)
		} else if settings.deadLetters {
			err = f.deadLetter(&m, reason, settings)
		}
	}
	return err
}

// find routes from the named exchange, if there is one.
func (f *forwarder) find(name string, due bool) {
	b, v := f.from.broker, f.from.host
	b.mu.RLock()
	defer b.mu.RUnlock()
	if x := v.exchanges[name]; x != nil {
		f.route.find(v, x, due)
	} else {
		f.route.queues, f.route.replies = nil, nil
	}
}

// send stores a message even if it is transient: its source is about to forget it.
func (f *forwarder) send(m *segment.Message, original []byte) error {
	if len(f.route.queues)+len(f.route.replies) == 0 && !f.from.broker.fresh() {
		return errStale
	} else if slices.ContainsFunc(f.route.queues, func(q *Queue) bool { return !q.Reachable() }) {
		return ErrNodeDown
	} else if f.rehearsing {
		return nil
	}
	f.stage(m, &f.route, original, true)
	for _, name := range f.route.replies {
		f.from.broker.Reply(f.from.host.name, name, m)
	}
	return nil
}

// drop gives up a message that no later try could forward, and that would hold up all behind it.
func (f *forwarder) drop(cause error) error {
	if !f.rehearsing {
		f.from.broker.logger.Error("dropping a message that cannot be forwarded", "queue", f.from.Label(), "error", cause)
	}
	return nil
}

// release routes a delayed message that is due. Its x-delay turns negative, as
// with RabbitMQ's plugin, so that no other exchange delays it again.
func (f *forwarder) release(m *segment.Message) error {
	r, delay, stored := &f.route, m.TTL, m.Properties
	if _, err := r.read(m); err != nil {
		return f.drop(err)
	}
	m.Properties = EditHeaders(r.properties, func(headers wire.Table) wire.Table {
		return withoutBCC(headers).With(delayHeader, wire.Int64(-delay))
	})
	if m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		m.Properties = EditHeaders(r.properties, func(headers wire.Table) wire.Table { return withoutBCC(headers).Without(delayHeader) })
	}
	if err := r.properties.Parse(m.Properties); err != nil {
		return err
	}
	f.find(f.from.delayer.Name, true)
	return f.send(m, stored)
}

func (f *forwarder) deadLetter(m *segment.Message, reason queue.Reason, settings *settings) error {
	r := &f.route
	if _, err := r.read(m); err != nil {
		return f.drop(err)
	}
	event := death{queue: f.from.name, reason: reason.String(), exchange: string(m.Exchange), time: f.now}
	for _, key := range r.keys {
		event.keys = append(event.keys, wire.String(string(key)))
	}
	if r.properties.Has(wire.FlagExpiration) {
		event.expiration = string(r.properties.Expiration)
		r.properties.Flags &^= wire.FlagExpiration
	}
	var history []wire.Value
	m.Properties = EditHeaders(r.properties, func(headers wire.Table) wire.Table {
		headers, history = event.record(headers)
		return headers
	})
	if m.Exchange = []byte(settings.deadLetterExchange); settings.replacesKey {
		m.RoutingKey = []byte(settings.deadLetterKey)
	}
	if _, err := r.read(m); err != nil {
		return f.drop(err)
	} else if m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		return f.drop(segment.ErrEnvelopeTooLarge)
	}
	if settings.replacesKey {
		r.keys = r.keys[:1] // The CC header stays, but no longer routes.
	}
	f.find(settings.deadLetterExchange, false)
	if f.insists && len(r.queues)+len(r.replies) == 0 {
		return errUnroutable
	}
	r.queues = slices.DeleteFunc(r.queues, func(q *Queue) bool { return q.delayer == nil && isCycle(history, q.name) })
	return f.send(m, m.Properties)
}
