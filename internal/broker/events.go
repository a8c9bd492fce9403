package broker

import (
	"cmp"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/routing"
	"github.com/warrenmq/warren/internal/stats"
)

const (
	eventExchange = "amq.rabbitmq.event"
	// internalUser is RabbitMQ's name for the broker itself, in what it does unasked.
	internalUser = "rmq-internal"
)

// Events publishes what happens on this node to the event exchange, with RabbitMQ's keys and headers.
type Events struct {
	// vhost has the exchange, and is empty if there is none.
	vhost, node string
	tables      *tables
	metadata    *metadata
	sender      *noticeSender
	// Audit is kept whether or not events are on.
	Audit stats.AuditTrail
}

// Wanted reports whether events are on. A caller need not gather their headers otherwise.
func (e *Events) Wanted() bool { return e.vhost != "" }

// Announce publishes an event that a user has caused, or the broker if the name is empty.
func (e *Events) Announce(key, user string, headers message.Table) {
	if !e.Wanted() {
		return
	}
	v := e.tables.vhost(e.vhost)
	if v == nil {
		return
	}
	now := time.Now()
	headers = headers.With("user_who_performed_action", message.String(cmp.Or(user, internalUser))).
		With("timestamp_in_ms", message.Int64(now.UnixMilli())).With("node", message.String(e.node))
	e.sender.post(v, eventExchange, key, &message.Properties{
		Flags:   message.FlagHeaders | message.FlagDeliveryMode | message.FlagTimestamp,
		Headers: message.AppendTable(nil, headers), DeliveryMode: message.Persistent, Timestamp: uint64(now.Unix()),
	}, nil)
}

// announceChange tells of an entity that is new, has changed or has gone. Either side may be nil.
func (e *Events) announceChange(user string, before, after meta.Entity) {
	if !e.Wanted() {
		return
	}
	for _, event := range eventsOf(before, after) {
		e.Announce(event.key, user, event.headers)
	}
}

// dependantsOf returns what may go with an entity that is about to be deleted, if events are on. It takes the metadata's lock.
func (e *Events) dependantsOf(entity meta.Entity) []meta.Entity {
	if !e.Wanted() {
		return nil
	}
	e.metadata.store.Lock()
	defer e.metadata.store.Unlock()
	return e.metadata.store.Dependants(entity.Key())
}

// announceGone tells of those among some dependants that have gone. It takes the metadata's lock.
func (e *Events) announceGone(user string, dependants []meta.Entity) {
	if len(dependants) == 0 {
		return
	}
	store := e.metadata.store
	store.Lock()
	dependants = slices.DeleteFunc(dependants, func(entity meta.Entity) bool { return store.Get(entity.Key()) != nil })
	store.Unlock()
	for _, entity := range dependants {
		e.announceChange(user, entity, nil)
	}
}

// announceAlarms tells of each resource that has run low on this node, or no longer is.
func (e *Events) announceAlarms(before, after string) {
	for _, source := range []string{"memory", "disk"} {
		switch was, is := strings.Contains(before, source), strings.Contains(after, source); {
		case is && !was:
			e.Announce("alarm.set", "", message.Texts("source", source))
		case was && !is:
			e.Announce("alarm.cleared", "", message.Texts("source", source))
		}
	}
}

// keepExchange declares the exchange, and again whenever its virtual host is made anew.
func (e *Events) keepExchange(life *lifetime, d *Definitions, logger *slog.Logger) {
	const retry = 5 * time.Second
	for {
		changed := d.Changed()
		var again <-chan time.Time
		if err := e.declareExchange(d); err != nil && !life.stopping.Load() {
			logger.Warn("the event exchange could not be declared", "error", err)
			changed, again = nil, time.After(retry)
		}
		select {
		case <-changed:
		case <-again:
		case <-life.running.Done():
			return
		}
	}
}

// declareExchange waits for its virtual host to exist, which the definitions of a boot may have yet to create.
func (e *Events) declareExchange(d *Definitions) error {
	if v := e.tables.vhost(e.vhost); v == nil || e.tables.exchange(v, eventExchange) != nil {
		return nil
	}
	x := &meta.Exchange{VHost: e.vhost, Name: eventExchange, Type: routing.Topic, Durable: true, Internal: true}
	return d.submit(func() ([]meta.Change, error) { return []meta.Change{{Op: meta.Declare, Entity: x}}, nil })
}

// AuditAs has the session's deletions and purges logged, with who its client is. It comes before the session is used.
func (s *Session) AuditAs(logger *slog.Logger) { s.audit = logger }

func (s *Session) logDeletion(what string, r resource, details ...slog.Attr) {
	if s.audit != nil {
		s.audit.LogAttrs(s.broker.life.running, slog.LevelInfo, what, append([]slog.Attr{slog.String(r.kind, r.name)}, details...)...)
		s.broker.Events.Audit.Add(stats.AuditEntry{User: s.principal.Name, Client: s.ClientName(), Action: what, VHost: s.vhost.name, Object: r.name})
	}
}

func (s *Session) announceCreation(entity meta.Entity) {
	s.broker.Events.announceChange(s.principal.Name, nil, entity)
}

func (s *Session) announceDeletion(entity meta.Entity, dependants []meta.Entity) {
	s.broker.Events.announceChange(s.principal.Name, entity, nil)
	s.broker.Events.announceGone(s.principal.Name, dependants)
}

// Announce publishes an event that the session's user has caused in its virtual host.
func (s *Session) Announce(key string, headers func() message.Table) {
	if events := s.broker.Events; events.Wanted() {
		events.Announce(key, s.principal.Name, headers().With("vhost", message.String(s.vhost.name)))
	}
}
