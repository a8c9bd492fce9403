package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// ErrRefused is a backend's verdict on some credentials. Any other error says that it could not reach one.
var ErrRefused = errors.New("invalid credentials")

// Backend is a source of identities.
type Backend interface {
	// Authenticate returns the principal that the credentials prove. The error is for the log, not the client.
	Authenticate(Credentials) (*Principal, error)
}

// Chain takes the first principal that one of its backends gives.
type Chain struct {
	Backends []Backend
	// Directory says which users are kept to this machine, whichever backend knows them.
	Directory *Directory
}

// Authenticate implements Backend.
func (c Chain) Authenticate(credentials Credentials) (*Principal, error) {
	var refusals error
	for _, backend := range c.Backends {
		p, err := backend.Authenticate(credentials)
		if err != nil {
			refusals = errors.Join(refusals, err)
			continue
		}
		if credentials.User = p.Name; !p.Expires().IsZero() {
			proven := *p.proof.Load()
			proven.renewer = backend
			p = principalWith(p.Name, proven)
		}
		if err = c.Directory.checkOrigin(credentials); err != nil {
			return nil, err
		}
		return p, nil
	}
	return nil, refusals
}

// Renew gives it the rights and the expiry of a new token for the same user. One that does not expire stays as it is.
func (p *Principal) Renew(secret string) error {
	backend := p.proof.Load().renewer
	if backend == nil {
		return nil
	}
	next, err := backend.Authenticate(Credentials{User: p.Name, Password: secret})
	if err != nil {
		return err
	}
	if next.Name != p.Name {
		return fmt.Errorf("the new token is for %q, and not for %q", next.Name, p.Name)
	}
	proven := *next.proof.Load()
	proven.renewer = backend
	p.proof.Store(&proven)
	return nil
}

// Split is a Backend in which one says who a client is, and another what it may do. It has the tags of both.
type Split struct{ Identity, Rights Backend }

// Authenticate implements Backend.
func (s Split) Authenticate(c Credentials) (*Principal, error) {
	identity, err := s.Identity.Authenticate(c)
	if err != nil {
		return nil, err
	}
	rights, err := s.Rights.Authenticate(Credentials{User: identity.Name, Certified: true, Loopback: c.Loopback, Address: c.Address})
	if err != nil {
		return nil, err
	}
	return principalWith(identity.Name, proof{grants: rights.proof.Load().grants, expires: identity.Expires(), moreTags: identity.Tags()}), nil
}

// maxCachedLogins bounds a Cache. The least recently used go first.
const maxCachedLogins = 10_000

// Cache is a Backend that remembers another's verdicts for a while. It keeps no password.
type Cache struct {
	backend  Backend
	ttl      time.Duration
	refusals bool
	salt     string
	logins   *lru.Cache[[sha256.Size]byte, cachedLogin]
}

type cachedLogin struct {
	principal *Principal
	refusal   error
	at        time.Time
}

// NewCache returns one that remembers refusals too, if that is asked for.
func NewCache(backend Backend, ttl time.Duration, refusals bool) *Cache {
	logins, _ := lru.New[[sha256.Size]byte, cachedLogin](maxCachedLogins) // It refuses only a size below 1.
	return &Cache{backend: backend, ttl: ttl, refusals: refusals, salt: rand.Text(), logins: logins}
}

// Authenticate implements Backend.
func (c *Cache) Authenticate(credentials Credentials) (*Principal, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%s%#v", c.salt, credentials))
	if known, found := c.logins.Get(key); found && time.Since(known.at) < c.ttl && (known.refusal != nil || !known.principal.Expired()) {
		return known.principal, known.refusal
	}
	p, err := c.backend.Authenticate(credentials)
	if err == nil || c.refusals && errors.Is(err, ErrRefused) {
		c.logins.Add(key, cachedLogin{p, err, time.Now()})
	}
	return p, err
}
