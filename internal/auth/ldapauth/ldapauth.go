// Package ldapauth logs clients in by a bind to an LDAP server, and decides their rights by RabbitMQ's queries.
//
//	Backend  finds a user's DN, binds as them, and answers their questions
//	search   one connection, which is made when it is first needed
//	term     a piece of Erlang's syntax, in which the queries are written
//	query    a compiled term
package ldapauth

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/go-ldap/ldap/v3"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/config"
)

// Backend is an auth.Backend.
type Backend struct {
	settings *config.LDAP
	secure   *tls.Config
	logger   *slog.Logger
	// connections has a token for each that is open.
	connections chan struct{}

	vhost, resource, topic query
	tags                   []tagQuery
}

// New compiles the queries, and does not reach the servers.
func New(settings *config.LDAP, secure *tls.Config, logger *slog.Logger) (*Backend, error) {
	b := &Backend{settings: settings, secure: secure, logger: logger, connections: make(chan struct{}, settings.MaxConnections)}
	var problems [4]error
	b.vhost, problems[0] = compileSetting("vhost_access", settings.VHost, compile)
	b.resource, problems[1] = compileSetting("resource_access", settings.Resource, compile)
	b.topic, problems[2] = compileSetting("topic_access", settings.Topic, compile)
	b.tags, problems[3] = compileSetting("tags", settings.Tags, compileTags)
	return b, errors.Join(problems[:]...)
}

func compileSetting[T any](key, source string, compile func(term) (T, error)) (compiled T, err error) {
	parsed, err := parseTerm(source)
	if err == nil {
		compiled, err = compile(parsed)
	}
	if err != nil {
		return compiled, fmt.Errorf("auth_ldap.queries.%s: %w", key, err)
	}
	return compiled, nil
}

// user is someone who has logged in.
type user struct {
	backend  *Backend
	name, dn string
	// searcher is whom their queries are made as.
	searcher config.LDAPBind
}

// Authenticate implements auth.Backend.
func (b *Backend) Authenticate(c auth.Credentials) (*auth.Principal, error) {
	u, err := b.identify(c)
	var tags []string
	if err == nil {
		tags, err = u.findTags()
	}
	if err != nil {
		return nil, fmt.Errorf("ldap: user %q: %w", c.User, err)
	}
	return auth.NewPrincipal(c.User, auth.Asked(tags, u.ask, b.logger), time.Time{}), nil
}

func isUser(bind config.LDAPBind) bool { return bind.DN == "" && bind.As == "as_user" }

// identify finds a user's DN and, unless they are certified, binds as them.
func (b *Backend) identify(c auth.Credentials) (u *user, err error) {
	s := b.settings
	switch {
	case c.User == "" || !c.Certified && c.Password == "":
		// A server takes a bind with no password for an anonymous one, and lets it succeed.
		return nil, fmt.Errorf("%w: the name or the password is empty", auth.ErrRefused)
	case c.Certified && isUser(s.OtherBind):
		return nil, errors.New("there is no password to search with: set auth_ldap.other_bind")
	}
	u = &user{backend: b, name: c.User, dn: nameVariables(c.User).fillDN(s.DNPattern), searcher: s.OtherBind}
	own := config.LDAPBind{DN: nameVariables(c.User).fillDN(cmp.Or(s.BindPattern, s.DNPattern)), Password: c.Password}
	looksUp := s.LookupAttribute != ""
	if looksUp && (c.Certified || !isUser(s.LookupBind)) {
		searcher := s.LookupBind
		if isUser(searcher) {
			searcher = s.OtherBind
		}
		if err = b.searchAs(searcher, u.lookUp); err != nil {
			return nil, err
		}
		own.DN, looksUp = u.dn, false
	}
	if c.Certified {
		return u, nil
	}
	if isUser(s.OtherBind) {
		u.searcher = own
	}
	return u, b.searchAs(own, func(directory *search) error {
		if looksUp {
			return u.lookUp(directory)
		}
		return directory.connect()
	})
}

// lookUp finds the one entry that has the user's name in an attribute.
func (u *user) lookUp(directory *search) error {
	s := u.backend.settings
	found, err := directory.find(s.LookupBase, ldap.ScopeWholeSubtree, equality(s.LookupAttribute, nameVariables(u.name).fill(s.DNPattern, asText)), noAttributes)
	if err == nil && len(found) != 1 {
		err = fmt.Errorf("%w: %d entries have that %s", auth.ErrRefused, len(found), s.LookupAttribute)
	}
	if err == nil {
		u.dn = found[0].DN
	}
	return err
}

func nameVariables(name string) variables {
	known := variables{"username": name}
	if domain, account, hasDomain := strings.Cut(name, `\`); hasDomain {
		known["ad_domain"], known["ad_user"] = domain, account
	}
	return known
}

func (u *user) variables() variables {
	known := nameVariables(u.name)
	known[userDN] = u.dn
	return known
}

func (u *user) findTags() (tags []string, err error) {
	err = u.backend.searchAs(u.searcher, func(directory *search) error {
		for _, t := range u.backend.tags {
			has, err := t.query(directory, u.variables())
			if err != nil {
				return err
			}
			if has {
				tags = append(tags, t.tag)
			}
		}
		return nil
	})
	return tags, err
}

func (u *user) ask(q auth.Question) (allowed bool, err error) {
	decide, known := u.backend.resource, u.variables()
	known["vhost"] = q.VHost
	if q.Kind == auth.KindVHost {
		decide = u.backend.vhost
	} else {
		known["resource"], known["name"], known["permission"] = q.Kind, q.Name, q.Right.String()
	}
	if q.Kind == auth.KindTopic {
		decide, known["routing_key"] = u.backend.topic, q.Key
	}
	err = u.backend.searchAs(u.searcher, func(directory *search) (err error) {
		allowed, err = decide(directory, known)
		return err
	})
	return allowed, err
}
