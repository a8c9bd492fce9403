package broker

import (
	"bytes"
	"cmp"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/routing"
	"github.com/warrenmq/warren/segment"
)

// route is where one message goes, and how it is stored there.
type route struct {
	queues []*Queue
	// replies has direct reply-to addresses.
	replies []string
	storage
}

func (r *route) isEmpty() bool { return len(r.queues) == 0 && len(r.replies) == 0 }

// storage is what a queue needs to know about a message, beyond its envelope.
type storage struct {
	persistent bool
	// The rest is for a queue that holds delayed messages, and routes them again when they are due.
	// The delay is in milliseconds, and the properties still have any BCC header.
	delay             int64
	mandatory         bool
	delayedProperties []byte
}

// routeFinder looks up the routes of one message after another, and allocates nothing for them.
type routeFinder struct {
	tables *tables
	vhost  *vhost
	// parsed is the message, which the caller reads into it. The lookups fill in route's queues, replies and delay.
	parsed  message.Parsed
	route   route
	scratch routing.Route
}

// find routes a message that is published to an exchange.
func (f *routeFinder) find(from *exchange) {
	f.tables.mu.RLock()
	defer f.tables.mu.RUnlock()
	f.vhost.routes.Route(&f.scratch, from.routes, &f.parsed)
	f.takeResult()
}

// findByName is find for an exchange that may not exist, and then routes nowhere. It does not delay a message that is due.
func (f *routeFinder) findByName(name string, due bool) {
	f.tables.mu.RLock()
	defer f.tables.mu.RUnlock()
	routes := f.vhost.routes
	switch from := routes.Exchange(name); {
	case from == nil:
		f.scratch = routing.Route{}
	case due:
		routes.RouteDue(&f.scratch, from, &f.parsed)
	default:
		routes.Route(&f.scratch, from, &f.parsed)
	}
	f.takeResult()
}

// foundEveryKey reports whether a route through the default exchange has a destination for each of the message's keys.
func (f *routeFinder) foundEveryKey() bool {
	return len(f.route.queues)+len(f.route.replies) == len(f.parsed.Keys)
}

func (f *routeFinder) takeResult() {
	r := &f.route
	r.queues = r.queues[:0]
	for _, q := range f.scratch.Queues {
		r.queues = append(r.queues, q.(*Queue))
	}
	r.replies, r.delay = f.scratch.Replies, f.scratch.Delay
}

// router checks and routes the messages of one principal. It reuses its last exchange
// and route for as long as the tables stay the same, and then takes no lock.
type router struct {
	finder routeFinder
	access access
	// replyTo replaces the direct reply-to pseudo-queue in a message's properties, if it is set.
	replyTo string

	// exchange has been checked at this version of the tables. Topics, unless it is nil, limits the keys on it.
	version  uint64
	exchange *exchange
	topics   auth.TopicRule
	// key is the one that the finder's route holds for, if keyKnown is set.
	key      []byte
	keyKnown bool
}

func newRouter(t *tables, a access) router {
	return router{finder: routeFinder{tables: t, vhost: a.vhost}, access: a}
}

// prepare checks and routes a message, and makes it what consumers are to get. The route lasts until the next call.
func (r *router) prepare(m *message.Message) (*route, error) {
	if err := r.read(m); err != nil {
		return nil, err
	}
	if err := r.findRoute(m.Exchange); err != nil {
		return nil, err
	}
	if err := r.checkSender(m); err != nil {
		return nil, err
	}
	if err := r.checkWork(m); err != nil {
		return nil, err
	}
	if size := m.EnvelopeBytes(); size > segment.MaxEnvelopeBytes {
		return nil, Errorf(Invalid, "message properties take %d bytes, and the limit is %d", size, segment.MaxEnvelopeBytes)
	}
	parsed, found := &r.finder.parsed, &r.finder.route
	if size := parsed.ConvertedBytes(); m.Format != message.FormatAMQP091 && size > message.MaxSectionBytes {
		return nil, Errorf(Invalid, "message properties take %d bytes in AMQP 0-9-1, and the limit is %d", size, message.MaxSectionBytes)
	}
	found.persistent, found.mandatory, found.delayedProperties = parsed.Persistent(), m.Mandatory, m.Properties
	parsed.HideBCC(m)
	return found, nil
}

func (r *router) read(m *message.Message) error { return invalid(r.finder.parsed.Read(m)) }

// release lets go of the last message's bytes.
func (r *router) release() {
	r.finder.parsed.Release()
	r.finder.route.delayedProperties = nil
}

// routedByName reports whether the last route has no need of bindings, and lacks no queue that it names.
func (r *router) routedByName() bool {
	return r.exchange.definition.Name == "" && r.finder.foundEveryKey()
}

// findRoute routes the message that has been read, if the principal may publish it to an exchange.
func (r *router) findRoute(exchangeName []byte) error {
	// The version is read first, so a change that comes meanwhile is noticed the next time.
	version := r.finder.tables.version.Load()
	if r.exchange == nil || r.version != version || r.exchange.definition.Name != string(exchangeName) {
		if err := r.enter(string(exchangeName)); err != nil {
			return err
		}
		r.version = version
	}
	keys := r.finder.parsed.Keys
	if r.keyKnown && len(keys) == 1 && bytes.Equal(keys[0], r.key) {
		return nil
	}
	r.keyKnown = false
	if err := r.checkTopics(keys); err != nil {
		return err
	}
	r.finder.find(r.exchange)
	r.key = append(r.key[:0], keys[0]...)
	r.keyKnown = r.finder.scratch.ByKeyAlone
	return nil
}

// enter turns to an exchange that the principal may publish to.
func (r *router) enter(name string) error {
	named := exchangeNamed(r.access.vhost.name, name)
	if err := r.access.check(auth.Write, named); err != nil {
		return err
	}
	x := r.finder.tables.exchange(r.access.vhost, name)
	if x == nil {
		return named.notFound()
	}
	if x.definition.Internal {
		return Errorf(AccessDenied, "cannot publish to internal %s", named)
	}
	r.exchange, r.topics, r.keyKnown = x, r.access.topicPermission(x), false
	return nil
}

func (r *router) checkTopics(keys [][]byte) error {
	if r.topics == nil {
		return nil
	}
	for _, key := range keys {
		if !r.topics(auth.Write, string(key)) {
			return r.access.topicRefusal(auth.Write, r.exchange, string(key))
		}
	}
	return nil
}

// checkSender refuses a message that claims to be another user's, and fills in its direct reply-to address.
func (r *router) checkSender(m *message.Message) error {
	properties, p := &r.finder.parsed.Properties, r.access.principal
	if properties.Has(message.FlagUserID) && string(properties.UserID) != p.Name && !p.HasTag(auth.ImpersonatorTag) {
		return Errorf(Invalid, "user_id property set to '%s' but authenticated user was '%s'", properties.UserID, p.Name)
	}
	if string(properties.ReplyTo) != routing.ReplyQueue || m.Format != message.FormatAMQP091 {
		return nil
	}
	if r.replyTo == "" {
		return Errorf(Invalid, "fast reply consumer does not exist")
	}
	properties.ReplyTo = []byte(r.replyTo)
	m.Properties = properties.Append(nil)
	return nil
}

// checkWork reads a message's delay, and checks the keys that its queues go by.
func (r *router) checkWork(m *message.Message) error {
	parsed := &r.finder.parsed
	if len(parsed.Properties.Headers) == 0 {
		return nil
	}
	for _, q := range r.finder.route.queues {
		keys := &q.settings.Load().Queue.Keys
		if !keys.Group.IsSet() && !keys.Dedup.IsSet() {
			continue
		}
		if err := cmp.Or(keys.Group.Check(&parsed.Properties), keys.Dedup.Check(&parsed.Properties)); err != nil {
			return Errorf(Invalid, "invalid message for %s: %v", q.resource, err)
		}
	}
	if err := parsed.ReadDelay(m); err != nil {
		return Errorf(Invalid, "invalid message: %v", err)
	}
	return nil
}
