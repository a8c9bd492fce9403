package broker

import (
	"math"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// This file is what shovels and federation need of the broker.

const (
	// RemoteClientProperty, in a client's properties, has it treated as remote though it connects over loopback.
	// A link sends it for an owner who need not be on this machine. It only ever takes rights away.
	RemoteClientProperty = "warren_remote_client"
	// LinksCapability tells a link that the broker honours RemoteClientProperty and x-count-returns.
	LinksCapability = "warren_links"
)

// Changed closes at the next change of the metadata.
func (b *Broker) Changed() <-chan struct{} { return b.changed.Next() }

// committed follows each command of the metadata.
func (b *Broker) committed() {
	b.repolice()
	b.commits.Add(1)
	b.changed.Raise()
}

func (b *Broker) checkParameter(p *meta.Parameter, lookup func(meta.Key) meta.Entity) error {
	if b.options.CheckParameter == nil || len(p.JSON) > maxParameterBytes {
		return nil
	}
	return b.options.CheckParameter(p, p.User == "" || isAdministrator(lookup(meta.UserKey(p.User))))
}

// IsAdministrator reports whether a link's user has that tag now. The empty name is the operator's, who counts as one.
func (b *Broker) IsAdministrator(userName string) bool {
	return userName == "" || isAdministrator(b.Lookup(meta.UserKey(userName)))
}

func isAdministrator(entity meta.Entity) bool {
	u, exists := entity.(*meta.User)
	return exists && slices.Contains(u.Tags, "administrator")
}

// CheckRead refuses a user who may not read a queue or an exchange, whether or not it exists.
func (b *Broker) CheckRead(userName string, key meta.Key) error {
	r := queueNamed(key.VHost, key.Name)
	if key.Kind == meta.KindExchange {
		r = exchangeNamed(key.VHost, key.Name)
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	u, v := b.users[userName], b.vhosts[key.VHost]
	if u == nil || v == nil {
		return wire.Errorf(wire.AccessRefused, "read access to %s refused for user '%s'", r, userName)
	}
	return (&Session{broker: b, user: u, vhost: v}).check(read, r)
}

// StartLink lets a shovel or an upstream run that was restored stopped.
func (b *Broker) StartLink(key meta.Key) error {
	return b.Update(key, func(present meta.Entity) (meta.Entity, error) {
		p, exists := present.(*meta.Parameter)
		if !exists {
			return nil, wire.Errorf(wire.NotFound, "no %s", Describe(key))
		}
		started := *p
		started.Stopped = false
		return &started, nil
	})
}

// LengthLimits returns how many ready messages a queue may have, and how many bytes. Either is math.MaxInt64 if it has no such limit.
func (b *Broker) LengthLimits(key meta.Key) (messages, bytes int64) {
	messages, bytes = math.MaxInt64, math.MaxInt64
	q, err := b.findStored(key)
	if err != nil || key.Kind != meta.KindQueue {
		return messages, bytes
	}
	config := q.settings.Load().config
	if config.MaxLength.Set {
		messages = config.MaxLength.Value
	}
	if config.MaxBytes.Set {
		bytes = config.MaxBytes.Value
	}
	return messages, bytes
}

// ConnectLink is Connect for a link's end. With no user it has every permission in the virtual host.
func (b *Broker) ConnectLink(userName, vhostName string, client Client) (*Session, error) {
	if userName != "" {
		return b.Connect(userName, vhostName, client)
	} else if err := b.Serving(); err != nil {
		return nil, err
	}
	all := permissionPattern(".*")
	operator := &user{definition: &meta.User{Tags: []string{"impersonator"}}, access: map[string]*rights{vhostName: {all, all, all}}}
	b.meta.Lock()
	defer b.meta.Unlock()
	if b.vhosts[vhostName] == nil {
		return nil, wire.Errorf(wire.NotAllowed, "vhost %s not found", vhostName)
	}
	return b.openSession(operator, b.vhosts[vhostName], client), nil
}

// LinkPublisher has a confirm for each of a message's queues, so that a link can send it again to only those that refused it.
type LinkPublisher struct {
	*Publisher
	serials []uint64
}

// NewLinkPublisher returns a publisher with the session's permissions.
func (s *Session) NewLinkPublisher(report Confirmer) *LinkPublisher {
	p := &LinkPublisher{Publisher: s.NewPublisher()}
	p.Confirm(report)
	return p
}

// PublishToEach routes a message as Publish does.
//
// Choose is given the queues that the message is routed to, as numbers that last as long as this process, and
// returns those to publish to, in the same order. Each takes the next tag in turn. If it returns none, the message takes one tag.
func (p *LinkPublisher) PublishToEach(m *message.Message, choose func(queues []uint64, routed bool) []uint64) error {
	original, err := p.prepare(m)
	if err != nil {
		return err
	}
	r, b := &p.route, p.session.broker
	routed := len(r.queues) > 0
	for _, name := range r.replies {
		routed = b.Reply(p.session.vhost.name, name, m) || routed
	}
	p.serials = p.serials[:0]
	for _, q := range r.queues {
		p.serials = append(p.serials, q.serial)
	}
	chosen := choose(p.serials, routed)
	p.published, p.routed = p.published+1, p.routed+len(chosen)
	switch {
	case !routed && !b.fresh():
		p.refuse(errStale)
	case len(chosen) == 0:
		p.nextTag()
	}
	one := route{delay: r.delay}
	for i, q := range r.queues {
		if len(chosen) > 0 && chosen[0] == q.serial {
			one.queues, chosen = r.queues[i:i+1], chosen[1:]
			p.stage(m, &one, original, r.properties.DeliveryMode == message.Persistent)
		}
	}
	return nil
}
