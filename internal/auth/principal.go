// Package auth says who a client is, and what it may do.
//
//	Chain       tries each Backend in turn, to prove Credentials
//	Directory   the Backend of the stored users and their permissions
//	Principal   a client's proven identity, which may expire
//	Grants      a principal's tags, limits and permissions, wherever they come from
//	Permission  a pattern of names for each Right
//
// The packages below it are the other backends. All is safe for concurrent use, and locks are held only to read or change a map.
package auth

import (
	"slices"
	"sync/atomic"
	"time"
)

// The tags that the broker itself acts on.
const (
	AdministratorTag = "administrator"
	// ImpersonatorTag lets a publisher give its messages any user ID.
	ImpersonatorTag = "impersonator"
)

// The limits that a user may have.
const (
	MaxConnections = "max-connections"
	MaxChannels    = "max-channels"
)

// Resource is a queue or an exchange, as Kind says.
type Resource struct{ Kind, VHost, Name string }

// Grants are what an identity has been given. They may change at any time.
// The first time that they are asked about something they may wait for another server.
type Grants interface {
	Tags() []string
	MayEnter(vhost string) bool
	May(Right, Resource) bool
	// Topics is nil for an exchange on which every routing key may be used.
	Topics(vhost, exchange string) TopicRule
}

// TopicRule reports whether a routing key may be used on one exchange.
type TopicRule func(right Right, key string) bool

// Principal is a client's proven identity.
type Principal struct {
	// Name is empty for the broker's own work.
	Name  string
	proof atomic.Pointer[proof]
}

type proof struct {
	grants  Grants
	expires time.Time
	// moreTags are from the backend that authenticated it, where another has the grants.
	moreTags []string
	// renewer is nil unless another secret can take this one's place.
	renewer Backend
}

// NewPrincipal returns one that may do nothing from a time on, unless that is zero.
func NewPrincipal(name string, grants Grants, expires time.Time) *Principal {
	return principalWith(name, proof{grants: grants, expires: expires})
}

func principalWith(name string, proven proof) *Principal {
	p := &Principal{Name: name}
	p.proof.Store(&proven)
	return p
}

// Expires returns when its proof runs out, or zero.
func (p *Principal) Expires() time.Time { return p.proof.Load().expires }

// Expired reports whether that has happened.
func (p *Principal) Expired() bool {
	expires := p.Expires()
	return !expires.IsZero() && !time.Now().Before(expires)
}

// IsStored reports whether its permissions are those of the stored user with its name.
func (p *Principal) IsStored() bool { return p.account() != nil }

func (p *Principal) account() *account {
	stored, _ := p.proof.Load().grants.(*account)
	return stored
}

// Tags returns all that it was given.
func (p *Principal) Tags() []string {
	proven := p.proof.Load()
	if len(proven.moreTags) == 0 {
		return proven.grants.Tags()
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(proven.grants.Tags(), proven.moreTags))))
}

// HasTag reports whether it has a tag now.
func (p *Principal) HasTag(tag string) bool { return !p.Expired() && slices.Contains(p.Tags(), tag) }

// Limit returns MaxConnections or MaxChannels, if that is set. Only a stored user has any.
func (p *Principal) Limit(name string) (int, bool) {
	if stored := p.account(); stored != nil {
		return stored.limit(name)
	}
	return 0, false
}

// MayEnter reports whether it may use a virtual host at all.
func (p *Principal) MayEnter(vhost string) bool {
	return !p.Expired() && p.proof.Load().grants.MayEnter(vhost)
}

// May reports whether it has a right to a queue or an exchange.
func (p *Principal) May(right Right, r Resource) bool {
	return !p.Expired() && p.proof.Load().grants.May(right, r)
}

// Topics returns what limits its routing keys on a topic exchange, or nil.
func (p *Principal) Topics(vhost, exchange string) TopicRule {
	return p.proof.Load().grants.Topics(vhost, exchange)
}

// Operator returns a principal for the broker's own work, which may do anything in one virtual host.
func Operator(vhost string) *Principal {
	return Voucher{Impersonator: true}.Principal("", vhost)
}

// Voucher is a node's word to another that it has checked a user's rights for one request.
type Voucher struct {
	Impersonator bool
	// LimitsTopics allows no routing key on a topic exchange but those in Keys.
	LimitsTopics bool
	Keys         []string
}

// Principal returns one that may do anything else in the virtual host.
func (v Voucher) Principal(name, vhost string) *Principal {
	return NewPrincipal(name, vouchedGrants{v, vhost}, time.Time{})
}

type vouchedGrants struct {
	Voucher
	vhost string
}

func (g vouchedGrants) MayEnter(vhost string) bool   { return vhost == g.vhost }
func (g vouchedGrants) May(_ Right, r Resource) bool { return r.VHost == g.vhost }

func (g vouchedGrants) Tags() []string {
	if g.Impersonator {
		return []string{ImpersonatorTag}
	}
	return nil
}

func (g vouchedGrants) Topics(_, _ string) TopicRule {
	if !g.LimitsTopics {
		return nil
	}
	return func(_ Right, key string) bool { return slices.Contains(g.Keys, key) }
}
