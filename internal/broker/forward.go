package broker

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// letterRouter finds where a queue's dead letters go, or a delaying exchange's due messages.
type letterRouter struct {
	from     *Queue
	settings *settings
	route    route
	now      time.Time
}

// RoutesVersion implements queue.Outlet.
func (q *Queue) RoutesVersion() uint64 { return q.broker.commits.Load() + 1 }

// Route implements queue.Outlet.
func (q *Queue) Route(letters []queue.Letter) {
	router := &letterRouter{from: q, settings: q.settings.Load(), now: time.Now()}
	fresh := q.broker.fresh()
	for i := range letters {
		letter := &letters[i]
		letter.Time = router.now.UnixMilli()
		if q.delayer != nil {
			router.routeDue(letter)
		} else {
			router.routeDead(letter)
		}
		if !fresh && len(letter.Targets) == 0 && letter.Verdict != fsm.Keep {
			letter.Verdict = fsm.AskAgain
		}
	}
	if q.broker.awaitRemovals() != nil {
		for i := range letters {
			letters[i].Verdict = fsm.AskAgain
		}
	}
}

// find routes from the named exchange, if there is one.
func (lr *letterRouter) find(name string, due bool) {
	b, v := lr.from.broker, lr.from.host
	b.mu.RLock()
	defer b.mu.RUnlock()
	if x := v.exchanges[name]; x != nil {
		lr.route.find(v, x, due)
	} else {
		lr.route.queues, lr.route.replies = nil, nil
	}
}

// address gives a letter the route's targets.
func (lr *letterRouter) address(letter *queue.Letter) {
	letter.Delay = lr.route.delay
	for _, q := range lr.route.queues {
		if letter.MustArrive && q.canNeverTake(len(letter.Body)) {
			letter.Verdict = fsm.AwaitRoute // In that target's line it would hold up all behind it.
		} else {
			letter.Targets = append(letter.Targets, target{queue: q})
		}
	}
	for _, name := range lr.route.replies {
		letter.Targets = append(letter.Targets, replyTarget{lr.from, name})
	}
}

// canNeverTake reports whether the queue would refuse a body even when it is empty.
func (q *Queue) canNeverTake(bodyBytes int) bool {
	config := &q.settings.Load().config
	return config.Overflow == fsm.RejectPublish && config.MaxBytes.Set && int64(bodyBytes) > config.MaxBytes.Value
}

// routeDue routes a delayed message. Its x-delay turns negative, as
// with RabbitMQ's plugin, so that no other exchange delays it again.
func (lr *letterRouter) routeDue(letter *queue.Letter) {
	r, m, delay, mandatory := &lr.route, &letter.Message, letter.TTL, letter.Mandatory
	letter.MustArrive, letter.Mandatory, letter.DelayedProperties = true, false, m.Properties
	if _, err := r.read(m); err != nil {
		letter.Verdict = fsm.AwaitRoute
		return
	}
	hideBCC(m, r.properties)
	m.Properties = EditHeaders(r.properties, func(headers message.Table) message.Table {
		return withoutBCC(headers).With(delayHeader, message.Int64(-delay))
	})
	if m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		m.Properties = EditHeaders(r.properties, func(headers message.Table) message.Table { return withoutBCC(headers).Without(delayHeader) })
	}
	_ = r.properties.Parse(m.Properties) // They have just been encoded.
	lr.find(lr.from.delayer.Name, true)
	lr.address(letter)
	switch {
	case len(r.queues)+len(r.replies) > 0:
	case mandatory:
		letter.Verdict = fsm.AwaitRoute // It is too late to return it.
	default:
		letter.Verdict, letter.Exit = fsm.Drop, stats.Unroutable
	}
}

func (lr *letterRouter) routeDead(letter *queue.Letter) {
	r, s := &lr.route, lr.settings
	byDefault := letter.Reason == fsm.DefaultLimit
	letter.MustArrive = s.config.AtLeastOnce || byDefault
	if !s.deadLetters {
		lr.giveUp(letter, letter.Reason.Dropped()) // Its policy has changed since it died.
		return
	}
	history, fits := lr.recordDeath(letter)
	if !fits {
		letter.Verdict = fsm.AwaitRoute
		return
	}
	lr.find(s.deadLetterExchange, false)
	routed := len(r.queues)+len(r.replies) > 0
	// A message that the default limit cannot pass on is kept, so there it costs nothing to be wary.
	if !byDefault {
		history = history[:letter.RecentDeaths]
	}
	r.queues = slices.DeleteFunc(r.queues, func(q *Queue) bool { return q.delayer == nil && isCycle(history, q.name) })
	if byDefault {
		letter.RecentDeaths = 0 // Nobody asked for this death, so it must not make a cycle that drops the message later.
	}
	lr.address(letter)
	switch {
	case len(r.queues)+len(r.replies) > 0:
	case s.config.AtLeastOnce && !byDefault:
		letter.Verdict = fsm.AwaitRoute
	case routed:
		lr.giveUp(letter, stats.DeadLetterCycle)
	default:
		lr.giveUp(letter, stats.DeadLetterUnroutable)
	}
}

// giveUp ends a dead letter that has nowhere to go.
func (*letterRouter) giveUp(letter *queue.Letter, exit stats.Exit) {
	if letter.Reason == fsm.DefaultLimit {
		letter.Verdict = fsm.Keep
	} else {
		letter.Verdict, letter.Exit = fsm.Drop, exit
	}
}

// recordDeath makes a message its dead letter, and leaves its keys in the route. It returns the
// entries of its x-death header, or false if the result cannot be stored.
func (lr *letterRouter) recordDeath(letter *queue.Letter) (history []message.Value, fits bool) {
	r, m, s := &lr.route, &letter.Message, lr.settings
	keyReplaced, hidden := m.KeyReplaced, m.Hidden
	if _, err := r.read(m); err != nil {
		return nil, false
	}
	if keyReplaced {
		r.keys = r.keys[:1]
	}
	event := death{queue: lr.from.name, reason: letter.Reason.DeadLettered().String(), exchange: string(m.Exchange), time: lr.now}
	for _, key := range r.keys {
		event.keys = append(event.keys, message.String(string(key)))
	}
	if r.properties.Has(message.FlagExpiration) {
		event.expiration = string(r.properties.Expiration)
		r.properties.Flags &^= message.FlagExpiration
	}
	m.Properties = EditHeaders(r.properties, func(headers message.Table) message.Table {
		headers, history, m.RecentDeaths = event.record(headers, m.RecentDeaths)
		if keys, present := message.FindField(hidden, "BCC"); present && !s.replacesKey {
			return headers.With("BCC", keys)
		}
		return headers
	})
	m.Exchange = []byte(s.deadLetterExchange)
	if s.replacesKey {
		m.RoutingKey = []byte(s.deadLetterKey)
	}
	if _, err := r.read(m); err != nil || m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		return nil, false
	}
	letter.DelayedProperties = m.Properties
	hideBCC(m, r.properties)
	m.KeyReplaced = keyReplaced || s.replacesKey
	if m.KeyReplaced {
		r.keys = r.keys[:1] // The CC header stays, but no longer routes.
	}
	return history, true
}
