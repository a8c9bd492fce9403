package broker

import (
	"maps"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/auth"
)

// sessionRegistry is the open sessions, with what they hold and what limits count.
//
// A change that takes a right away is made before the registry is told of it, and the
// registry checks rights under its lock. So whatever it admits is either refused or found afterwards.
type sessionRegistry struct {
	mu   sync.Mutex
	byID map[string]*Session
	// These are by name, and have no zeros.
	vhostConnections, userConnections, userChannels counts
	channels                                        int
}

// holdings is what one session holds. The registry's lock guards it.
type holdings struct {
	channels      int
	exclusive     map[*Queue]struct{}
	subscriptions map[*Subscription]struct{}
}

type counts map[string]int

func (c counts) add(name string, change int) {
	c[name] += change
	if c[name] == 0 {
		delete(c, name)
	}
}

func newSessionRegistry() *sessionRegistry {
	return &sessionRegistry{byID: map[string]*Session{}, vhostConnections: counts{}, userConnections: counts{}, userChannels: counts{}}
}

func (r *sessionRegistry) usage(vhost, user string) Usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.usageLocked(vhost, user)
}

func (r *sessionRegistry) usageLocked(vhost, user string) Usage {
	return Usage{VHostConnections: r.vhostConnections[vhost], UserConnections: r.userConnections[user], UserChannels: r.userChannels[user]}
}

// add lists a session, unless admit refuses it on seeing this node's counts.
func (r *sessionRegistry) add(s *Session, admit func(Usage) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.vhost.deleted.Load() {
		return errNoVHost(s.vhost.name)
	}
	if err := admit(r.usageLocked(s.vhost.name, s.principal.Name)); err != nil {
		return err
	}
	r.byID[s.id] = s
	r.vhostConnections.add(s.vhost.name, 1)
	r.userConnections.add(s.principal.Name, 1)
	return nil
}

// remove unlists a session, and returns its exclusive queues.
func (r *sessionRegistry) remove(s *Session) []*Queue {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byID, s.id)
	r.vhostConnections.add(s.vhost.name, -1)
	r.userConnections.add(s.principal.Name, -1)
	r.countChannels(s, -s.holdings.channels)
	return slices.Collect(maps.Keys(s.holdings.exclusive))
}

// addChannel counts a channel, unless admit refuses it on seeing how many the user and the node have.
func (r *sessionRegistry) addChannel(s *Session, admit func(ofUser, ofNode int) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := admit(r.userChannels[s.principal.Name], r.channels); err != nil {
		return err
	}
	r.countChannels(s, 1)
	return nil
}

func (r *sessionRegistry) removeChannel(s *Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.countChannels(s, -1)
}

func (r *sessionRegistry) countChannels(s *Session, change int) {
	s.holdings.channels += change
	r.userChannels.add(s.principal.Name, change)
	r.channels += change
}

// addExclusive gives a queue to the session with an ID, and returns that session. It is nil if it has ended.
func (r *sessionRegistry) addExclusive(id string, q *Queue) *Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.byID[id]
	if s == nil {
		return nil
	}
	if s.holdings.exclusive == nil {
		s.holdings.exclusive = map[*Queue]struct{}{}
	}
	s.holdings.exclusive[q] = struct{}{}
	return s
}

func (r *sessionRegistry) removeExclusive(s *Session, q *Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(s.holdings.exclusive, q)
}

// addSubscription lists one, unless its permission was taken away while it began.
func (r *sessionRegistry) addSubscription(sub *Subscription) error {
	s := sub.session
	if err := s.check(auth.Read, sub.queue.resource); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := s.check(auth.Read, sub.queue.resource); err != nil {
		return err
	}
	if s.holdings.subscriptions == nil {
		s.holdings.subscriptions = map[*Subscription]struct{}{}
	}
	s.holdings.subscriptions[sub] = struct{}{}
	return nil
}

func (r *sessionRegistry) removeSubscription(sub *Subscription) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(sub.session.holdings.subscriptions, sub)
}

// each visits the sessions under the lock.
func (r *sessionRegistry) each(visit func(*Session)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.byID {
		visit(s)
	}
}

// reviewSubscriptions revokes those of some sessions whose queues may no longer be read.
func (r *sessionRegistry) reviewSubscriptions(affected func(*Session) bool) {
	r.each(func(s *Session) {
		if affected(s) {
			revokeUnreadable(s)
		}
	})
}

// reviewSession is reviewSubscriptions for one session.
func (r *sessionRegistry) reviewSession(s *Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	revokeUnreadable(s)
}

func revokeUnreadable(s *Session) {
	for sub := range s.holdings.subscriptions {
		if s.check(auth.Read, sub.queue.resource) != nil {
			sub.sink.revoke()
		}
	}
}

func (r *sessionRegistry) disconnect(reason *Error, affected func(*Session) bool) {
	r.each(func(s *Session) {
		if affected(s) {
			s.client.Disconnect(reason)
		}
	})
}

func (r *sessionRegistry) announceAlarm() {
	r.each(func(s *Session) { s.client.AlarmChanged() })
}
