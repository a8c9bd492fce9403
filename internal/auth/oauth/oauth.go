// Package oauth logs in clients whose password is a JWT, and gives them the rights of its scopes.
//
//	Backend   verifies a token, and is the web UI's client of the identity provider
//	provider  that provider's addresses and keys, which are fetched when they are first needed
//	claims    a verified token's content
//	grants    its scopes, as RabbitMQ reads them
package oauth

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/config"
)

// maxTokenBytes is as much as an HTTP request's headers may have.
const maxTokenBytes = 64 << 10

// publicKeyAlgorithms leave out those in which a public key could pass for a shared secret.
var publicKeyAlgorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
}

// Backend is an auth.Backend.
type Backend struct {
	settings *config.OAuth
	signOn   *config.SignOn
	provider *provider
	verifier *oidc.IDTokenVerifier
}

// New reads the key files, and does not reach the provider.
func New(settings *config.OAuth, signOn *config.SignOn, secure *tls.Config) (*Backend, error) {
	p, err := newProvider(settings, secure)
	if err != nil {
		return nil, err
	}
	checks := &oidc.Config{
		ClientID: settings.ResourceServerID, SkipClientIDCheck: !settings.VerifyAudience, SupportedSigningAlgs: settings.Algorithms,
		SkipIssuerCheck: true, // The provider may spell its name otherwise than the settings do.
	}
	if len(checks.SupportedSigningAlgs) == 0 {
		checks.SupportedSigningAlgs = publicKeyAlgorithms
	}
	return &Backend{settings, signOn, p, oidc.NewVerifier("", p, checks)}, nil
}

// Authenticate implements auth.Backend. The token says who the user is, whatever name came with it.
func (b *Backend) Authenticate(c auth.Credentials) (*auth.Principal, error) {
	// The library's errors may quote their input, which must not be someone's password.
	if len(c.Password) > maxTokenBytes || !strings.HasPrefix(c.Password, "ey") || strings.Count(c.Password, ".") != 2 {
		return nil, fmt.Errorf("oauth2: %w: the password is not a JWT of at most %d bytes", auth.ErrRefused, maxTokenBytes)
	}
	token, err := b.verifier.Verify(context.Background(), c.Password)
	if err != nil {
		return nil, fmt.Errorf("oauth2: %w", err)
	}
	if !b.provider.isIssuer(token.Issuer) {
		return nil, fmt.Errorf("oauth2: %w: the token is from the issuer %.200q", auth.ErrRefused, token.Issuer)
	}
	var content claims
	if err = token.Claims(&content); err != nil {
		return nil, fmt.Errorf("oauth2: %w", err)
	}
	granted, err := newGrants(content.scopes(b.settings), content)
	if err != nil {
		return nil, fmt.Errorf("oauth2: %w", err)
	}
	return auth.NewPrincipal(content.name(b.settings.NameClaims), granted, token.Expiry), nil
}

func (b *Backend) client(redirect string) (*oauth2.Config, error) {
	endpoint, err := b.provider.endpoint()
	return &oauth2.Config{
		ClientID: b.signOn.ClientID, ClientSecret: b.signOn.ClientSecret, Scopes: strings.Fields(b.signOn.Scopes),
		Endpoint: endpoint, RedirectURL: redirect,
	}, err
}

func parameters(first oauth2.AuthCodeOption, more map[string]string) []oauth2.AuthCodeOption {
	all := []oauth2.AuthCodeOption{first}
	for name, value := range more {
		all = append(all, oauth2.SetAuthURLParam(name, value))
	}
	return all
}

// Begin returns where a browser logs in, and the verifier that Finish needs.
func (b *Backend) Begin(_ context.Context, redirect, state string) (address, verifier string, err error) {
	client, err := b.client(redirect)
	if err != nil {
		return "", "", err
	}
	verifier = oauth2.GenerateVerifier()
	return client.AuthCodeURL(state, parameters(oauth2.S256ChallengeOption(verifier), b.signOn.AuthorizationParams)...), verifier, nil
}

// Finish returns the access token for the code that a browser came back with.
func (b *Backend) Finish(ctx context.Context, redirect, code, verifier string) (string, error) {
	client, err := b.client(redirect)
	if err != nil {
		return "", err
	}
	token, err := client.Exchange(oidc.ClientContext(ctx, b.provider.client), code, parameters(oauth2.VerifierOption(verifier), b.signOn.TokenParams)...)
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}
