// Package auth says who a client is, and what it may do.
//
//	Directory   the stored users and their permissions, which proves Credentials
//	Principal   a client's proven identity, which may expire
//	Grants      a principal's tags, limits and permissions, wherever they come from
//	Permission  a pattern of names for each Right
//
// All of them are safe for concurrent use. Their locks are held only to read or change a map.
package auth

import (
	"slices"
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

// Grants are what an identity has been given. They may change at any time.
type Grants interface {
	Tags() []string
	// Limit returns MaxConnections or MaxChannels, if that is set.
	Limit(name string) (int, bool)
	// Permission is nil for a virtual host that may not be entered.
	Permission(vhost string) *Permission
	// TopicPermission is nil for an exchange on which every routing key may be used.
	TopicPermission(vhost, exchange string) *Permission
}

// Principal is a client's proven identity. Its fields do not change.
type Principal struct {
	// Name is empty for the broker's own work.
	Name string
	// Expires is when its proof runs out, or zero. From then on it may do nothing.
	Expires time.Time
	Grants  Grants
}

func (p *Principal) expired() bool { return !p.Expires.IsZero() && !time.Now().Before(p.Expires) }

// HasTag reports whether it has a tag now.
func (p *Principal) HasTag(tag string) bool {
	return !p.expired() && slices.Contains(p.Grants.Tags(), tag)
}

// MayEnter reports whether it may use a virtual host at all.
func (p *Principal) MayEnter(vhost string) bool {
	return !p.expired() && p.Grants.Permission(vhost) != nil
}

// May reports whether it has a right to the queue or the exchange with a name.
func (p *Principal) May(right Right, vhost, name string) bool {
	granted := p.Grants.Permission(vhost)
	return !p.expired() && granted != nil && granted.Allows(right, name)
}

// Operator returns a principal for the broker's own work, which may do anything in one virtual host.
func Operator(vhost string) *Principal { return &Principal{Grants: operatorGrants{vhost}} }

type operatorGrants struct{ vhost string }

var everything = newPermission(".*", ".*", ".*")

func (operatorGrants) Tags() []string                          { return []string{ImpersonatorTag} }
func (operatorGrants) Limit(string) (int, bool)                { return 0, false }
func (operatorGrants) TopicPermission(_, _ string) *Permission { return nil }

func (g operatorGrants) Permission(vhost string) *Permission {
	if vhost != g.vhost {
		return nil
	}
	return everything
}
