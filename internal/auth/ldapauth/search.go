package ldapauth

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/go-ldap/ldap/v3"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/config"
)

const (
	// noAttributes is LDAP's way to ask for an entry's DN alone.
	noAttributes = "1.1"
	anyEntry     = "(objectClass=*)"
	// maxEntries bounds a search, and the groups that one user is in through others.
	maxEntries = 1000
)

// search is one piece of work's connection.
type search struct {
	backend *Backend
	as      config.LDAPBind
	// conn is nil until it is needed, so queries that ask the server nothing work while it is down.
	conn *ldap.Conn
}

func (b *Backend) searchAs(as config.LDAPBind, work func(*search) error) error {
	s := &search{backend: b, as: as}
	defer s.close()
	return work(s)
}

func (s *search) close() {
	if s.conn != nil {
		_ = s.conn.Close() // Nothing was written.
		s.conn = nil
		<-s.backend.connections
	}
}

// connect binds to the first server that answers.
func (s *search) connect() (failures error) {
	if s.conn != nil {
		return nil
	}
	settings := s.backend.settings
	select {
	case s.backend.connections <- struct{}{}:
	case <-time.After(settings.Timeout):
		return errors.New("all connections to the servers are busy")
	}
	for _, host := range settings.Servers {
		conn, err := s.bind(host)
		if s.conn = conn; err == nil {
			return nil
		}
		if ldap.IsErrorAnyOf(err, ldap.LDAPResultInvalidCredentials, ldap.LDAPResultInvalidDNSyntax) {
			failures = fmt.Errorf("%w for %q", auth.ErrRefused, s.as.DN)
			break
		}
		failures = errors.Join(failures, fmt.Errorf("%s: %w", host, err))
	}
	<-s.backend.connections
	return failures
}

func (s *search) bind(host string) (*ldap.Conn, error) {
	settings, secure := s.backend.settings, s.backend.secure.Clone()
	secure.ServerName = cmp.Or(secure.ServerName, host)
	socket, err := net.DialTimeout("tcp", net.JoinHostPort(host, settings.Port), settings.Timeout)
	if err != nil {
		return nil, err
	}
	// The library's own timeout covers neither a TLS handshake nor a server that keeps sending.
	err = socket.SetDeadline(time.Now().Add(settings.Timeout))
	if settings.UseTLS {
		socket = tls.Client(socket, secure)
	}
	conn := ldap.NewConn(socket, settings.UseTLS)
	conn.SetTimeout(settings.Timeout)
	conn.Start()
	if err == nil && settings.StartTLS {
		err = conn.StartTLS(secure)
	}
	if err == nil && s.as.DN != "" {
		err = conn.Bind(s.as.DN, s.as.Password)
	}
	if err != nil {
		_ = conn.Close() // The first error says more.
		return nil, err
	}
	return conn, nil
}

// find returns no entries for a base that does not exist.
func (s *search) find(base string, scope int, filter, attribute string) ([]*ldap.Entry, error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	result, err := s.conn.Search(&ldap.SearchRequest{BaseDN: base, Scope: scope, Filter: filter, Attributes: []string{attribute}, SizeLimit: maxEntries})
	if ldap.IsErrorAnyOf(err, ldap.LDAPResultNoSuchObject, ldap.LDAPResultInvalidDNSyntax) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return result.Entries, nil
}

func equality(attribute, value string) string {
	return "(" + attribute + "=" + ldap.EscapeFilter(value) + ")"
}

// isNestedMember goes up from a member through the groups that have it, until it meets one.
func (s *search) isNestedMember(member, group, attribute string, scope int) (bool, error) {
	wanted, err := ldap.ParseDN(group)
	if err != nil {
		return false, fmt.Errorf("the group %q: %w", group, err)
	}
	base := cmp.Or(s.backend.settings.GroupBase, s.backend.settings.LookupBase)
	seen := map[string]bool{}
	for pending := []string{member}; len(pending) > 0; pending = pending[1:] {
		groups, err := s.find(base, scope, equality(attribute, pending[0]), noAttributes)
		if err != nil {
			return false, err
		}
		for _, g := range groups {
			if dn, err := ldap.ParseDN(g.DN); err == nil && dn.EqualFold(wanted) {
				return true, nil
			}
			if !seen[g.DN] {
				seen[g.DN], pending = true, append(pending, g.DN)
			}
		}
		if len(seen) > maxEntries {
			return false, fmt.Errorf("%q is in more than %d groups", member, maxEntries)
		}
	}
	return false, nil
}
