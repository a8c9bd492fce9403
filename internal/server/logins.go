package server

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/auth/httpauth"
	"github.com/warrenmq/warren/internal/auth/ldapauth"
	"github.com/warrenmq/warren/internal/auth/oauth"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/textfile"
)

// logins has the backends that the settings name. They are made before the stored users can be read.
type logins struct {
	settings *config.Auth
	byName   map[string]auth.Backend
	signOn   admin.SignOn
}

// newLogins reads files, and reaches no provider: one that is down does not stop a boot.
func newLogins(c *config.Auth, logger *slog.Logger) (*logins, error) {
	l := &logins{settings: c, byName: map[string]auth.Backend{}}
	oauthTLS, oauthErr := clientTLS("auth_oauth2.https", c.OAuth.TLS)
	ldapTLS, ldapErr := clientTLS("auth_ldap.ssl_options", c.LDAP.TLS)
	httpTLS, httpErr := clientTLS("auth_http.ssl_options", c.HTTP.TLS)
	if err := errors.Join(oauthErr, ldapErr, httpErr); err != nil {
		return nil, err
	}
	if c.Uses(config.BackendOAuth) {
		backend, err := oauth.New(&c.OAuth, &c.SignOn, oauthTLS)
		if l.byName[config.BackendOAuth], oauthErr = backend, err; c.SignOn.Enabled {
			l.signOn = backend
		}
	}
	if c.Uses(config.BackendLDAP) {
		l.byName[config.BackendLDAP], ldapErr = ldapauth.New(&c.LDAP, ldapTLS, logger)
	}
	if c.Uses(config.BackendHTTP) {
		l.byName[config.BackendHTTP] = httpauth.New(&c.HTTP, httpTLS, logger)
	}
	return l, errors.Join(oauthErr, ldapErr)
}

func (l *logins) chain(stored *auth.Directory) auth.Chain {
	l.byName[config.BackendInternal] = stored
	if cache := l.settings.Cache; l.settings.Uses(config.BackendCache) {
		l.byName[config.BackendCache] = auth.NewCache(l.backendOf(cache.Backend), cache.TTL, cache.Refusals)
	}
	chain := auth.Chain{Directory: stored}
	for _, step := range l.settings.Backends {
		chain.Backends = append(chain.Backends, l.backendOf(step))
	}
	return chain
}

func (l *logins) backendOf(step config.AuthStep) auth.Backend {
	if step.Identity == step.Rights {
		return l.byName[step.Identity]
	}
	return auth.Split{Identity: l.byName[step.Identity], Rights: l.byName[step.Rights]}
}

func clientTLS(key string, c config.ClientTLS) (*tls.Config, error) {
	const maxBytes = 1 << 20
	secure := &tls.Config{InsecureSkipVerify: c.Verify == "verify_none"}
	if c.ServerName != "none" {
		secure.ServerName = c.ServerName
	}
	if c.CAFile != "" {
		text, err := textfile.Read(c.CAFile, maxBytes)
		if secure.RootCAs = x509.NewCertPool(); !secure.RootCAs.AppendCertsFromPEM([]byte(text)) {
			return nil, fmt.Errorf("%s.cacertfile: %w", key, cmp.Or(err, errors.New(c.CAFile+" has no certificate in PEM")))
		}
	}
	if c.CertFile != "" {
		certificate, certErr := textfile.Read(c.CertFile, maxBytes)
		private, keyErr := textfile.Read(cmp.Or(c.KeyFile, c.CertFile), maxBytes)
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(private))
		if err = cmp.Or(certErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("%s.certfile: %w", key, err)
		}
		secure.Certificates = []tls.Certificate{pair}
	}
	return secure, nil
}
