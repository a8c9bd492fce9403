package config

import (
	"math"
	"slices"
	"time"
)

// The backends of a login.
const (
	BackendInternal = "internal"
	BackendOAuth    = "oauth2"
	BackendLDAP     = "ldap"
	BackendHTTP     = "http"
	BackendCache    = "cache"
)

// providerTimeout is below the handshake's, so that the next backend is still tried.
const providerTimeout = 5 * time.Second

// Auth is how clients log in.
type Auth struct {
	// Backends are tried in order.
	Backends []AuthStep
	OAuth    OAuth
	LDAP     LDAP
	HTTP     HTTPBackend
	Cache    AuthCache
	SignOn   SignOn
	// NoHTTPPasswords has the API take only bearer tokens.
	NoHTTPPasswords bool

	backends, cached map[string]string
}

// AuthStep names the backend that says who a client is, and the one that says what it may do.
type AuthStep struct{ Identity, Rights string }

// AuthCache is the settings of BackendCache.
type AuthCache struct {
	Backend  AuthStep
	TTL      time.Duration
	Refusals bool
}

// ClientTLS is how a node reaches a provider. With no CAFile it trusts the system's authorities.
type ClientTLS struct {
	CAFile, CertFile, KeyFile, ServerName string
	// Verify is verify_peer or verify_none.
	Verify string
}

// OAuth is the settings of BackendOAuth.
type OAuth struct {
	ResourceServerID, ScopePrefix string
	VerifyAudience                bool
	// ScopeClaims has the paths of claims with more scopes, and each alias stands for some scopes. Both have spaces between.
	ScopeClaims string
	Aliases     map[string]string
	// NameClaims come before sub and client_id.
	NameClaims, Algorithms []string
	// KeyFiles are PEM files, by key ID.
	KeyFiles map[string]string

	Issuer, DiscoveryPath               string
	KeysURL, AuthorizationURL, TokenURL string
	TLS                                 ClientTLS
	Timeout                             time.Duration

	aliases map[string]string
}

// SignOn is the web UI's registration with the identity provider.
type SignOn struct {
	Enabled                          bool
	ClientID, ClientSecret, Scopes   string
	AuthorizationParams, TokenParams map[string]string

	provider    string
	noPasswords bool
}

// LDAP is the settings of BackendLDAP.
type LDAP struct {
	Servers                      []string
	Port                         string
	UseTLS, StartTLS             bool
	TLS                          ClientTLS
	Timeout                      time.Duration
	MaxConnections               int
	BindPattern, DNPattern       string
	LookupAttribute, LookupBase  string
	GroupBase                    string
	LookupBind, OtherBind        LDAPBind
	VHost, Resource, Topic, Tags string // These are queries.
}

// LDAPBind is whom a search is made as: the account that DN names, or else As, which is as_user or anon.
type LDAPBind struct{ As, DN, Password string }

// HTTPBackend is the settings of BackendHTTP.
type HTTPBackend struct {
	Method                                   string
	UserURL, VHostURL, ResourceURL, TopicURL string
	Timeout                                  time.Duration
	TLS                                      ClientTLS
}

func defaultAuth() Auth {
	const always = "{constant, true}"
	verified, asUser := ClientTLS{Verify: "verify_peer"}, LDAPBind{As: "as_user"}
	return Auth{
		backends: map[string]string{}, cached: map[string]string{}, Cache: AuthCache{TTL: 15 * time.Second},
		OAuth: OAuth{
			VerifyAudience: true, DiscoveryPath: ".well-known/openid-configuration", TLS: verified, Timeout: providerTimeout,
			Aliases: map[string]string{}, aliases: map[string]string{}, KeyFiles: map[string]string{},
		},
		SignOn: SignOn{Scopes: "openid profile", AuthorizationParams: map[string]string{}, TokenParams: map[string]string{}},
		LDAP: LDAP{
			Port: "389", TLS: verified, Timeout: providerTimeout, MaxConnections: 64, DNPattern: "${username}",
			LookupBind: asUser, OtherBind: asUser, VHost: always, Resource: always, Topic: always, Tags: "[]",
		},
		HTTP: HTTPBackend{Method: "get", Timeout: providerTimeout, TLS: verified},
	}
}

func authSettings(c *Auth) table {
	return slices.Concat(table{
		{key: "auth_backends", field: named(c.backends, backend)},
		{key: "auth_cache.cached_backend", field: named(c.cached, backend)},
		{key: "auth_cache.cache_ttl", field: scalar(&c.Cache.TTL, milliseconds(0))},
		{key: "auth_cache.cache_refusals", field: scalar(&c.Cache.Refusals, boolean)},
		{key: "management.disable_basic_auth", field: scalar(&c.NoHTTPPasswords, boolean)},
	}, oauthSettings(&c.OAuth), signOnSettings(&c.SignOn), ldapSettings(&c.LDAP), httpBackendSettings(&c.HTTP))
}

var verification = oneOf("verify_peer", "verify_none")

func oauthSettings(c *OAuth) table {
	algorithm := oneOf("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
	return table{
		{key: "auth_oauth2.resource_server_id", field: scalar(&c.ResourceServerID, nonEmpty)},
		{key: "auth_oauth2.scope_prefix", field: scalar(&c.ScopePrefix, text)},
		{key: "auth_oauth2.verify_aud", field: scalar(&c.VerifyAudience, boolean)},
		{key: "auth_oauth2.additional_scopes_key", field: scalar(&c.ScopeClaims, text)},
		{key: "auth_oauth2.scope_aliases", field: named(c.aliases, nonEmpty)},
		{key: "auth_oauth2.preferred_username_claims", field: list(&c.NameClaims, nonEmpty)},
		{key: "auth_oauth2.algorithms", field: list(&c.Algorithms, algorithm)},
		{key: "auth_oauth2.signing_keys", field: named(c.KeyFiles, nonEmpty)},
		{key: "auth_oauth2.issuer", field: scalar(&c.Issuer, secureURL)},
		{key: "auth_oauth2.discovery_endpoint_path", field: scalar(&c.DiscoveryPath, nonEmpty)},
		{key: "auth_oauth2.jwks_uri", aliases: []string{"auth_oauth2.jwks_url"}, field: scalar(&c.KeysURL, secureURL)},
		{key: "auth_oauth2.authorization_endpoint", field: scalar(&c.AuthorizationURL, secureURL)},
		{key: "auth_oauth2.token_endpoint", field: scalar(&c.TokenURL, secureURL)},
		{key: "auth_oauth2.https.cacertfile", field: scalar(&c.TLS.CAFile, nonEmpty)},
		{key: "auth_oauth2.https.verify", aliases: []string{"auth_oauth2.https.peer_verification"}, field: scalar(&c.TLS.Verify, verification)},
	}
}

func signOnSettings(c *SignOn) table {
	return table{
		{key: "management.oauth_enabled", field: scalar(&c.Enabled, boolean)},
		{key: "management.oauth_client_id", field: scalar(&c.ClientID, nonEmpty)},
		{key: "management.oauth_client_secret", field: scalar(&c.ClientSecret, password), secret: true},
		{key: "management.oauth_scopes", field: scalar(&c.Scopes, text)},
		{key: "management.oauth_provider_url", field: scalar(&c.provider, secureURL)},
		{key: "management.oauth_disable_basic_auth", field: scalar(&c.noPasswords, boolean)},
		{key: "management.oauth_authorization_endpoint_params", field: named(c.AuthorizationParams, text)},
		{key: "management.oauth_token_endpoint_params", field: named(c.TokenParams, text)},
	}
}

func ldapSettings(c *LDAP) table {
	return slices.Concat(table{
		{key: "auth_ldap.servers", field: list(&c.Servers, host)},
		{key: "auth_ldap.port", field: scalar(&c.Port, port)},
		{key: "auth_ldap.use_ssl", field: scalar(&c.UseTLS, boolean)},
		{key: "auth_ldap.use_starttls", field: scalar(&c.StartTLS, boolean)},
		{key: "auth_ldap.timeout", field: scalar(&c.Timeout, unlimitedOr(milliseconds(time.Millisecond)))},
		{key: "auth_ldap.connection_pool_size", field: scalar(&c.MaxConnections, integer[int](math.MaxUint16))},
		{key: "auth_ldap.user_bind_pattern", field: scalar(&c.BindPattern, nonEmpty)},
		{key: "auth_ldap.user_dn_pattern", field: scalar(&c.DNPattern, nonEmpty)},
		{key: "auth_ldap.dn_lookup_attribute", field: scalar(&c.LookupAttribute, nonEmpty)},
		{key: "auth_ldap.dn_lookup_base", field: scalar(&c.LookupBase, nonEmpty)},
		{key: "auth_ldap.group_lookup_base", field: scalar(&c.GroupBase, nonEmpty)},
		{key: "auth_ldap.queries.vhost_access", field: scalar(&c.VHost, nonEmpty)},
		{key: "auth_ldap.queries.resource_access", field: scalar(&c.Resource, nonEmpty)},
		{key: "auth_ldap.queries.topic_access", field: scalar(&c.Topic, nonEmpty)},
		{key: "auth_ldap.queries.tags", field: scalar(&c.Tags, nonEmpty)},
	}, bindSettings("auth_ldap.dn_lookup_bind", &c.LookupBind), bindSettings("auth_ldap.other_bind", &c.OtherBind),
		clientTLSSettings("auth_ldap.ssl_options.", &c.TLS))
}

func bindSettings(key string, c *LDAPBind) table {
	return table{
		{key: key, field: scalar(&c.As, oneOf("as_user", "anon"))},
		{key: key + ".user_dn", field: scalar(&c.DN, nonEmpty)},
		{key: key + ".password", field: scalar(&c.Password, password), secret: true},
	}
}

func httpBackendSettings(c *HTTPBackend) table {
	return append(table{
		{key: "auth_http.http_method", field: scalar(&c.Method, oneOf("get", "post"))},
		{key: "auth_http.user_path", field: scalar(&c.UserURL, webURL)},
		{key: "auth_http.vhost_path", field: scalar(&c.VHostURL, webURL)},
		{key: "auth_http.resource_path", field: scalar(&c.ResourceURL, webURL)},
		{key: "auth_http.topic_path", field: scalar(&c.TopicURL, webURL)},
		{key: "auth_http.request_timeout", field: scalar(&c.Timeout, milliseconds(time.Millisecond))},
	}, clientTLSSettings("auth_http.ssl_options.", &c.TLS)...)
}

func clientTLSSettings(prefix string, c *ClientTLS) table {
	return table{
		{key: prefix + "cacertfile", field: scalar(&c.CAFile, nonEmpty)},
		{key: prefix + "certfile", field: scalar(&c.CertFile, nonEmpty)},
		{key: prefix + "keyfile", field: scalar(&c.KeyFile, nonEmpty)},
		{key: prefix + "sni", field: scalar(&c.ServerName, host)},
		{key: prefix + "verify", field: scalar(&c.Verify, verification)},
	}
}
