package broker

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/meta"
)

// right is a kind of access to a resource.
type right uint8

const (
	configure right = iota
	write
	read
)

func (r right) String() string { return [...]string{"configure", "write", "read"}[r] }

// rights has a pattern for each right.
type rights [3]pattern

type topicKey struct{ vhost, exchange string }

// user is a user's live state.
type user struct {
	name       string
	definition *meta.User
	access     map[string]*rights
	topics     map[topicKey]*rights

	// Guarded by the metadata lock.
	connections, channels int
}

func (b *Broker) putUser(definition *meta.User) {
	b.publish(func() {
		if b.users[definition.Name] == nil {
			b.users[definition.Name] = &user{name: definition.Name, access: map[string]*rights{}, topics: map[topicKey]*rights{}}
		}
		b.users[definition.Name].definition = definition
	})
}

func (b *Broker) putPermission(p *meta.Permission) {
	granted := &rights{permissionPattern(p.Configure), permissionPattern(p.Write), permissionPattern(p.Read)}
	b.publish(func() { b.users[p.User].access[p.VHost] = granted })
	b.reviewAccess(p.User, p.VHost)
}

func (b *Broker) putTopicPermission(p *meta.TopicPermission) {
	writable, readable := topicPatterns(p)
	granted := &rights{write: permissionPattern(writable), read: permissionPattern(readable)}
	b.publish(func() { b.users[p.User].topics[topicKey{p.VHost, p.Exchange}] = granted })
}

// reviewAccess stops the consumers that a user may no longer have. Everything
// else is checked each time it is done.
func (b *Broker) reviewAccess(userName, vhostName string) {
	for _, s := range b.sessions {
		if s.user.name != userName || s.vhost.name != vhostName {
			continue
		}
		for subscription := range s.subscriptions {
			if s.check(read, subscription.Queue.resource) != nil {
				subscription.Queue.withdraw(subscription.Consumer)
				subscription.sink.Cancelled()
			}
		}
	}
}

// Credentials are a client's claim to be a user.
type Credentials struct {
	User, Password string
	// Certified says that a verified certificate names the user, so no password is needed.
	Certified bool
	// Loopback says that the client is on this machine, and not behind a proxy.
	Loopback bool
}

// Authenticate returns the user that the credentials prove. The error is for the log, not the client.
func (b *Broker) Authenticate(c Credentials) (*meta.User, error) {
	definition := new(meta.User)
	b.mu.RLock()
	u := b.users[c.User]
	if u != nil {
		definition = u.definition
	}
	b.mu.RUnlock()
	if proven := c.Certified || passwordMatches(definition, c.Password); !proven || u == nil {
		return nil, fmt.Errorf("user %q: invalid credentials", c.User)
	}
	if !c.Loopback && slices.Contains(b.options.LoopbackUsers, c.User) {
		return nil, fmt.Errorf("user %q can only connect via localhost", c.User)
	}
	if weak := b.options.LoopbackLogin; !c.Loopback && !c.Certified && c.User == weak.User && c.Password == weak.Password {
		return nil, fmt.Errorf("user %q can only connect via localhost until their built-in password is changed", c.User)
	}
	return definition, nil
}

// check refuses access that the session's user lacks. The caller holds a lock on the view.
func (s *Session) check(needed right, r resource) error {
	r = r.guarded()
	if granted := s.user.access[s.vhost.name]; granted == nil || !granted[needed](r.name) {
		return wire.Errorf(wire.AccessRefused, "%s access to %s refused for user '%s'", needed, r, s.user.name)
	}
	return nil
}

// checkTopic is check for a routing key. A topic exchange with no topic permission is open.
func (s *Session) checkTopic(needed right, x *exchange, key string) error {
	granted := s.user.topics[topicKey{s.vhost.name, x.Name}]
	if granted != nil && x.routingType == topicType && !granted[needed](key) {
		return wire.Errorf(wire.AccessRefused, "%s access to topic '%s' in %s refused for user '%s'", needed, key, x.resource(), s.user.name)
	}
	return nil
}

// limit returns one of a user's limits. A negative one is none.
func (u *user) limit(name string) (int, bool) {
	value, _ := u.definition.Limits.Get(name)
	limit, set := value.AsInt()
	return int(limit), set && limit >= 0
}
