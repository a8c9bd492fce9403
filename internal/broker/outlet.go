package broker

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/routing"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// forwarding is what every queue's outlet uses.
type forwarding struct {
	tables   *tables
	metadata *metadata
	replies  *replyTable
	exitLog  *exitLog
}

// outlet takes the messages that leave a queue other than by an ack, and implements queue.Outlet.
type outlet struct {
	from *Queue
	*forwarding
}

func (o outlet) RoutesVersion() uint64 { return o.metadata.commands.Load() + 1 }

func (o outlet) Count(exit stats.Exit, messages uint64) {
	q := o.from
	if exit == stats.QueueDeleted && q.expiry.deleting.Load() {
		exit = stats.QueueExpired
	}
	q.counts.exits.Add(exit, messages)
	o.tables.traffic.countDeaths(q, exit, messages)
	o.exitLog.count(q.vhost, q.resource, exit, messages)
}

func (o outlet) Route(letters []queue.Letter) {
	router := &letterRouter{
		from: o.from, settings: o.from.settings.Load(), replies: o.replies, now: time.Now(),
		finder: routeFinder{tables: o.tables, vhost: o.from.vhost},
	}
	certainty := o.metadata.cluster.Certainty()
	for i := range letters {
		letter := &letters[i]
		letter.Time = router.now.UnixMilli()
		if o.from.holdsDelayed() {
			router.routeDue(letter)
		} else {
			router.routeDead(letter)
		}
		o.shareBody(letter)
		if letter.Verdict != fsm.Keep && !certainty.vouchesFor(len(letter.Targets) > 0, router.routedByName()) {
			// It may have a route that this node has not heard of. The targets that it has get it now, and only once.
			letter.Verdict = fsm.AskAgain
		}
	}
	// A crash could bring back a route that they have missed.
	if o.metadata.awaitRemovals() != nil {
		for i := range letters {
			letters[i].Verdict = fsm.AskAgain
		}
	}
	for i := range letters {
		// Its exit will not say what it died of.
		if letter := &letters[i]; letter.Verdict == fsm.Drop && (letter.Exit == stats.DeadLetterUnroutable || letter.Exit == stats.DeadLetterCycle) {
			o.tables.traffic.countDeaths(o.from, letter.Reason.Dropped(), 1)
		}
	}
}

// shareBody gives a letter with several targets one file of its large body for them all. If that fails, each target tries for itself.
func (o outlet) shareBody(letter *queue.Letter) {
	if letter.Large == nil || len(letter.Targets) < 2 {
		return
	}
	if shared, err := o.from.bodies.File(letter.Large); err == nil {
		letter.Large.Release()
		letter.Large = shared
	}
}

// letterRouter finds where one batch of a queue's dead letters goes, or of an exchange's due messages.
type letterRouter struct {
	from     *Queue
	settings *policy.Settings
	replies  *replyTable
	finder   routeFinder
	now      time.Time
	// foundEveryKey is the finder's answer for the last dead letter, from before its cycles were left out.
	foundEveryKey bool
}

// routedByName is router.routedByName for the last letter that has targets.
func (lr *letterRouter) routedByName() bool {
	return !lr.from.holdsDelayed() && lr.settings.DeadLetter.Exchange == "" && lr.foundEveryKey
}

// address gives a letter the targets of the route that has been found.
func (lr *letterRouter) address(letter *queue.Letter) {
	r := &lr.finder.route
	letter.Delay = r.delay
	for _, q := range r.queues {
		if letter.MustArrive && canNeverTake(q, len(letter.Body)) {
			letter.Verdict = fsm.AwaitRoute // Waiting for that target, it would hold up all the letters behind it.
		} else {
			letter.Targets = append(letter.Targets, queueTarget{queue: q})
		}
	}
	for _, address := range r.replies {
		letter.Targets = append(letter.Targets, replyTarget{replies: lr.replies, vhost: lr.from.vhost.name, address: address})
	}
}

// canNeverTake reports whether a queue would refuse a body even when it is empty.
func canNeverTake(q *Queue, bodyBytes int) bool {
	config := &q.settings.Load().Queue
	return config.Overflow == fsm.RejectPublish && config.MaxBytes.Set && int64(bodyBytes) > config.MaxBytes.Value
}

// routeDue routes a delayed message.
func (lr *letterRouter) routeDue(letter *queue.Letter) {
	mandatory := letter.Mandatory
	letter.MustArrive, letter.Mandatory, letter.DelayedProperties = true, false, letter.Properties
	dueAt := letter.DueAt
	if !lr.markDue(&letter.Message) {
		letter.Verdict = fsm.AwaitRoute
		return
	}
	_, hasDied := message.FindField(lr.finder.parsed.Properties.Headers, message.DeathHeader)
	letter.DueAt, letter.IsNew = dueAt, !hasDied
	lr.finder.findByName(lr.from.delaying.Name, true)
	lr.address(letter)
	switch {
	case !lr.finder.route.isEmpty():
	case mandatory:
		letter.Verdict = fsm.AwaitRoute // It is too late to return it.
	default:
		letter.Verdict, letter.Exit = fsm.Drop, stats.Unroutable
	}
}

// markDue reads a delayed message, and reports whether it could. Its x-delay turns
// negative, as with RabbitMQ's plugin, so that no other exchange delays it again.
func (lr *letterRouter) markDue(m *message.Message) bool {
	parsed, delay := &lr.finder.parsed, m.TTL
	if parsed.Read(m) != nil {
		return false
	}
	parsed.HideBCC(m)
	if lr.from.deduplicates() {
		return true
	}
	m.EditHeaders(func(headers message.Table) message.Table {
		return headers.With(routing.DelayHeader, message.Int64(-delay))
	})
	if m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		// The header has grown, as its publisher sent a narrower number.
		m.EditHeaders(func(headers message.Table) message.Table { return headers.Without(routing.DelayHeader) })
	}
	return parsed.Properties.Parse(m.AMQP091()) == nil
}

// routeDead routes a dead letter.
func (lr *letterRouter) routeDead(letter *queue.Letter) {
	config, r := &lr.settings.Queue, &lr.finder.route
	// Nobody asked for a death by the default delivery limit, so it may never cost the message.
	byDefault := letter.Reason == fsm.DefaultLimit
	letter.MustArrive = config.AtLeastOnce || byDefault
	if !config.DeadLetters {
		giveUp(letter, letter.Reason.Dropped()) // Its policy has changed since it died.
		return
	}
	history, fits := lr.recordDeath(letter)
	if !fits {
		letter.Verdict = fsm.AwaitRoute
		return
	}
	lr.finder.findByName(lr.settings.DeadLetter.Exchange, false)
	lr.foundEveryKey = lr.finder.foundEveryKey()
	hadRoute := !r.isEmpty()
	if byDefault {
		// It is kept if it cannot be passed on, so its whole history may count
		// now. But this death must not make a cycle that drops it later.
		letter.RecentDeaths = 0
	} else {
		history = history[:letter.RecentDeaths]
	}
	r.queues = slices.DeleteFunc(r.queues, func(q *Queue) bool { return !q.holdsDelayed() && isCycle(history, q.Name()) })
	lr.address(letter)
	switch {
	case !r.isEmpty():
	case config.AtLeastOnce && !byDefault:
		letter.Verdict = fsm.AwaitRoute
	case hadRoute:
		giveUp(letter, stats.DeadLetterCycle)
	default:
		giveUp(letter, stats.DeadLetterUnroutable)
	}
}

// giveUp ends a dead letter that has nowhere to go.
func giveUp(letter *queue.Letter, exit stats.Exit) {
	if letter.Reason == fsm.DefaultLimit {
		letter.Verdict = fsm.Keep
	} else {
		letter.Verdict, letter.Exit = fsm.Drop, exit
	}
}

// recordDeath makes a message its dead letter, and reads that into the finder. It returns
// the entries of its x-death header, or false if the result cannot be stored.
func (lr *letterRouter) recordDeath(letter *queue.Letter) (history []message.Value, fits bool) {
	parsed, m, to := &lr.finder.parsed, &letter.Message, lr.settings.DeadLetter
	keyReplaced, hidden := m.KeyReplaced, m.Hidden
	if parsed.Read(m) != nil {
		return nil, false
	}
	event := death{queue: lr.from.Name(), reason: letter.Reason.DeadLettered().String(), exchange: string(m.Exchange), time: lr.now}
	if keyReplaced {
		parsed.Keys = parsed.Keys[:1]
	}
	for _, key := range parsed.Keys {
		event.keys = append(event.keys, message.String(string(key)))
	}
	if parsed.Properties.Has(message.FlagExpiration) {
		event.expiration = string(parsed.Properties.Expiration)
		m.DropExpiration()
	}
	m.EditHeaders(func(headers message.Table) message.Table {
		history, m.RecentDeaths = event.addTo(deathsIn(headers), m.RecentDeaths)
		headers = event.setHeaders(headers, history)
		if keys, present := message.FindField(hidden, message.BCCHeader); present && !to.ReplacesKey {
			return headers.With(message.BCCHeader, keys)
		}
		return headers
	})
	m.Exchange = []byte(to.Exchange)
	if to.ReplacesKey {
		m.RoutingKey = []byte(to.RoutingKey)
	}
	if parsed.Read(m) != nil || m.EnvelopeBytes() > segment.MaxEnvelopeBytes {
		return nil, false
	}
	letter.DelayedProperties = m.Properties
	parsed.HideBCC(m)
	m.KeyReplaced = keyReplaced || to.ReplacesKey
	if m.KeyReplaced {
		parsed.Keys = parsed.Keys[:1] // The CC header stays, but no longer routes.
	}
	return history, true
}
