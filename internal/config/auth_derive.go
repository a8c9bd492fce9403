package config

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// backend takes RabbitMQ's module names too.
func backend(value string) (string, error) {
	if value = strings.TrimPrefix(value, "rabbit_auth_backend_"); value == "oauth" {
		return BackendOAuth, nil
	}
	return oneOf(BackendInternal, BackendOAuth, BackendLDAP, BackendHTTP, BackendCache)(value)
}

func webURL(value string) (string, error) {
	if u, err := url.Parse(value); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return "", errors.New("want an http:// or https:// address")
	}
	return value, nil
}

func secureURL(value string) (string, error) { return value, CheckSecureURL(value) }

// CheckSecureURL refuses an address whose answers someone on the network could forge.
func CheckSecureURL(value string) error {
	if u, err := url.Parse(value); err == nil && u.Hostname() != "" {
		ip, _ := netip.ParseAddr(u.Hostname()) // A name is no loopback address.
		if u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost") {
			return nil
		}
	}
	return errors.New("want an https:// address, or an http:// one on this machine")
}

// Uses reports whether some login may go through a backend.
func (c *Auth) Uses(name string) bool {
	has := func(s AuthStep) bool { return s.Identity == name || s.Rights == name }
	return slices.ContainsFunc(c.Backends, has) || has(c.Cache.Backend)
}

// isMoot reports whether a key belongs to a backend that is not in use.
func (c *Auth) isMoot(key string) bool {
	if name, _, _ := strings.Cut(key, "."); slices.Contains([]string{"auth_oauth2", "auth_ldap", "auth_http", "auth_cache"}, name) {
		return !c.Uses(strings.TrimPrefix(name, "auth_"))
	}
	return key == "auth_backends" && len(c.backends) == 0 || strings.HasPrefix(key, "management.oauth_") && !c.SignOn.Enabled
}

func (l *loader) deriveAuth() {
	c := &l.config.Auth
	c.Backends = l.deriveSteps("auth_backends", c.backends)
	if len(c.Backends) == 0 {
		c.Backends = []AuthStep{{BackendInternal, BackendInternal}}
	}
	if c.Uses(BackendCache) {
		l.deriveCache()
	}
	for _, s := range l.table {
		// To go on without it would let in the stored users, where the file meant others.
		if s.source >= fromFile && strings.HasPrefix(s.key, "auth_") && s.key != "auth_backends" && c.isMoot(s.key) {
			l.fail("%s has no effect, as auth_backends does not name its backend", s.key)
			return
		}
	}
	if l.apiIsInternal && !slices.Equal(c.Backends, []AuthStep{{BackendInternal, BackendInternal}}) {
		l.fail("http_dispatch.auth_backends is not supported: the API takes the logins of auth_backends")
	}
	l.deriveSignOn()
	if c.Uses(BackendOAuth) {
		l.deriveOAuth()
	}
	if c.Uses(BackendLDAP) {
		l.checkLDAP()
	}
	if h := &c.HTTP; c.Uses(BackendHTTP) && h.UserURL == "" {
		l.fail("the http backend needs auth_http.user_path")
	}
}

// deriveSteps orders the members N, N.authn and N.authz by their numbers.
func (l *loader) deriveSteps(key string, members map[string]string) (steps []AuthStep) {
	byNumber := map[int]AuthStep{}
	for _, member := range slices.Sorted(maps.Keys(members)) {
		digits, role, _ := strings.Cut(member, ".")
		number, err := strconv.Atoi(digits)
		step, name := byNumber[number], members[member]
		switch {
		case err != nil || !slices.Contains([]string{"", "authn", "authz"}, role):
			l.fail("%s.%s: want %[1]s.NUMBER, or that with .authn or .authz", key, member)
		case role == "authz":
			step.Rights = name
		default:
			step.Identity = name
		}
		byNumber[number] = step
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		step := byNumber[number]
		step = AuthStep{cmp.Or(step.Identity, step.Rights), cmp.Or(step.Rights, step.Identity)}
		if step.Rights == BackendOAuth && step.Identity != BackendOAuth {
			l.fail("%s.%d.authz: oauth2 knows the rights only of those whom it has authenticated", key, number)
		}
		steps = append(steps, step)
	}
	return steps
}

func (l *loader) deriveCache() {
	const key = "auth_cache.cached_backend"
	c := &l.config.Auth
	whole := c.cached["1"]
	c.Cache.Backend = AuthStep{cmp.Or(c.cached["authn"], whole, c.cached["authz"]), cmp.Or(c.cached["authz"], whole, c.cached["authn"])}
	if step := c.Cache.Backend; step.Identity == "" || step.Identity == BackendCache || step.Rights == BackendCache {
		l.fail("the cache backend needs %s to name another", key)
	}
}

func (l *loader) deriveOAuth() {
	c := &l.config.Auth.OAuth
	if c.ResourceServerID == "" {
		l.fail("the oauth2 backend needs auth_oauth2.resource_server_id")
	}
	if c.Issuer == "" && c.KeysURL == "" && len(c.KeyFiles) == 0 {
		l.fail("the oauth2 backend needs auth_oauth2.issuer, auth_oauth2.jwks_uri or auth_oauth2.signing_keys")
	}
	if l.table.sourceOf("auth_oauth2.scope_prefix") == fromDefault {
		c.ScopePrefix = c.ResourceServerID + "."
	}
	for member, value := range c.aliases {
		index, isScope := strings.CutSuffix(member, ".scope")
		switch {
		case strings.HasSuffix(member, ".alias"):
		case isScope && c.aliases[index+".alias"] == "":
			l.fail("auth_oauth2.scope_aliases.%s needs auth_oauth2.scope_aliases.%s.alias", member, index)
		case isScope:
			c.Aliases[c.aliases[index+".alias"]] = value
		default:
			c.Aliases[member] = value
		}
	}
}

func (l *loader) deriveSignOn() {
	c := &l.config.Auth
	if !c.SignOn.Enabled {
		return
	}
	c.NoHTTPPasswords = c.NoHTTPPasswords || c.SignOn.noPasswords
	c.OAuth.Issuer = cmp.Or(c.OAuth.Issuer, c.SignOn.provider)
	switch {
	case !c.Uses(BackendOAuth):
		l.fail("management.oauth_enabled needs oauth2 among auth_backends")
	case c.SignOn.ClientID == "":
		l.fail("management.oauth_enabled needs management.oauth_client_id")
	case c.OAuth.Issuer == "" && (c.OAuth.AuthorizationURL == "" || c.OAuth.TokenURL == ""):
		l.fail("management.oauth_enabled needs auth_oauth2.issuer, or auth_oauth2.authorization_endpoint and auth_oauth2.token_endpoint")
	}
}

func (l *loader) checkLDAP() {
	c := &l.config.Auth.LDAP
	c.Timeout, c.MaxConnections = cmp.Or(c.Timeout, providerTimeout), max(c.MaxConnections, 1)
	switch {
	case len(c.Servers) == 0:
		l.fail("the ldap backend needs auth_ldap.servers")
	case c.UseTLS && c.StartTLS:
		l.fail("auth_ldap.use_ssl contradicts auth_ldap.use_starttls")
	case c.LookupAttribute != "" && c.LookupBase == "":
		l.fail("auth_ldap.dn_lookup_attribute needs auth_ldap.dn_lookup_base")
	case (c.LookupBind.DN == "") != (c.LookupBind.Password == "") || (c.OtherBind.DN == "") != (c.OtherBind.Password == ""):
		l.fail("auth_ldap.dn_lookup_bind and auth_ldap.other_bind each need both user_dn and password, or neither")
	}
}
