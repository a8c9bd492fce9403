package auth

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/meta"
)

// Credentials are a client's claim to be a user.
type Credentials struct {
	User, Password string
	// Certified says that a verified certificate or another backend names the user, so no password is needed.
	Certified bool
	// Loopback says that the client is on this machine, and not behind a proxy.
	Loopback bool
	// Address is its IP address, if that is known.
	Address string
}

// Options restrict some logins to this machine.
type Options struct {
	LoopbackUsers []string
	// LoopbackLogin is one more user who is restricted, for as long as they have this password.
	LoopbackLogin Credentials
}

// Directory is the stored users. A principal from it follows the changes to its
// user, and keeps no rights once that user has been removed, even if another takes the name.
type Directory struct {
	options Options

	mu       sync.RWMutex
	accounts map[string]*account
}

// NewDirectory returns one with no users.
func NewDirectory(options Options) *Directory {
	return &Directory{options: options, accounts: map[string]*account{}}
}

// find returns a user's account, or else an empty one.
func (d *Directory) find(name string) (a *account, exists bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	a, exists = d.accounts[name]
	if !exists {
		a = newAccount(new(meta.User))
	}
	return a, exists
}

// Authenticate implements Backend.
func (d *Directory) Authenticate(c Credentials) (*Principal, error) {
	a, exists := d.find(c.User)
	// The password is hashed for an unknown user too, so that the time tells nothing.
	proven := c.Certified || passwordMatches(a.user.Load(), c.Password)
	if !proven || !exists {
		return nil, fmt.Errorf("user %q: %w", c.User, ErrRefused)
	}
	if err := d.checkOrigin(c); err != nil {
		return nil, err
	}
	return NewPrincipal(c.User, a, time.Time{}), nil
}

func (d *Directory) checkOrigin(c Credentials) error {
	builtIn := d.options.LoopbackLogin
	switch {
	case c.Loopback:
		return nil
	case slices.Contains(d.options.LoopbackUsers, c.User):
		return fmt.Errorf("user %q can only connect via localhost", c.User)
	case !c.Certified && c.User == builtIn.User && c.Password == builtIn.Password:
		return fmt.Errorf("user %q can only connect via localhost until their built-in password is changed", c.User)
	}
	return nil
}

// Principal returns a user's with no proof, for work that the user asked for
// earlier or through another node. That of an unknown user has no rights.
func (d *Directory) Principal(name string) *Principal {
	a, _ := d.find(name)
	return NewPrincipal(name, a, time.Time{})
}

// Has reports whether a user exists.
func (d *Directory) Has(name string) bool {
	_, exists := d.find(name)
	return exists
}

// PutUser adds a user, or changes one and keeps their permissions.
func (d *Directory) PutUser(u *meta.User) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a := d.accounts[u.Name]; a != nil {
		a.user.Store(u)
	} else {
		d.accounts[u.Name] = newAccount(u)
	}
}

// RemoveUser follows the removal of the user's permissions.
func (d *Directory) RemoveUser(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a := d.accounts[name]; a != nil {
		a.user.Store(&meta.User{Name: name})
	}
	delete(d.accounts, name)
}

// PutPermission sets what a user may do in a virtual host.
func (d *Directory) PutPermission(p *meta.Permission) {
	d.grant(p.User, scope{vhost: p.VHost}, newPermission(p.Configure, p.Write, p.Read))
}

// RemovePermission shuts a user out of a virtual host.
func (d *Directory) RemovePermission(p *meta.Permission) { d.grant(p.User, scope{vhost: p.VHost}, nil) }

// PutTopicPermission limits a user's routing keys on an exchange.
func (d *Directory) PutTopicPermission(p *meta.TopicPermission) {
	write, read := TopicPatterns(p)
	d.grant(p.User, topicScope(p.VHost, p.Exchange), newPermission("", write, read))
}

// RemoveTopicPermission lifts that limit.
func (d *Directory) RemoveTopicPermission(p *meta.TopicPermission) {
	d.grant(p.User, topicScope(p.VHost, p.Exchange), nil)
}

// grant sets a user's permission, or with nil removes it.
func (d *Directory) grant(user string, in scope, p *Permission) {
	a, _ := d.find(user)
	a.mu.Lock()
	defer a.mu.Unlock()
	if p == nil {
		delete(a.permissions, in)
	} else {
		a.permissions[in] = p
	}
}

// scope is what a permission is for: a virtual host, or the topics of one of its exchanges.
type scope struct {
	vhost, exchange string
	topics          bool
}

func topicScope(vhost, exchange string) scope { return scope{vhost, exchange, true} }

// account is a stored user's Grants.
type account struct {
	user atomic.Pointer[meta.User]

	mu          sync.RWMutex
	permissions map[scope]*Permission
}

func newAccount(u *meta.User) *account {
	a := &account{permissions: map[scope]*Permission{}}
	a.user.Store(u)
	return a
}

func (a *account) Tags() []string { return a.user.Load().Tags }

// limit takes a negative one for none.
func (a *account) limit(name string) (int, bool) {
	limit, set := a.user.Load().Limits.Int(name)
	return int(limit), set && limit >= 0
}

func (a *account) MayEnter(vhost string) bool { return a.permission(scope{vhost: vhost}) != nil }

func (a *account) May(right Right, r Resource) bool {
	granted := a.permission(scope{vhost: r.VHost})
	return granted != nil && granted.Allows(right, r.Name)
}

func (a *account) Topics(vhost, exchange string) TopicRule {
	if granted := a.permission(topicScope(vhost, exchange)); granted != nil {
		return granted.Allows
	}
	return nil
}

func (a *account) permission(in scope) *Permission {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.permissions[in]
}

// Nobody is a name that no stored user has.
const Nobody = "(not a stored user)"

// CheckUser refuses a user whose name, password hash or limits cannot be used.
func CheckUser(u *meta.User) error {
	if u.Name == Nobody {
		return fmt.Errorf("the name %q is reserved", Nobody)
	}
	if err := checkHash(u); err != nil {
		return err
	}
	for _, limit := range u.Limits {
		_, isInteger := limit.Value.AsInt()
		isKnown := limit.Name == MaxConnections || limit.Name == MaxChannels
		if !isInteger || !isKnown {
			return fmt.Errorf("limits are the integers max-connections and max-channels, not %s = %s", limit.Name, limit.Value)
		}
	}
	return nil
}
