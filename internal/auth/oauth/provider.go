package oauth

import (
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/textfile"
)

const (
	// A token that no key fits has the keys fetched again, at most every fetchPause. So has any after keysLast, which withdraws old ones.
	fetchPause, keysLast = time.Second, 10 * time.Minute
	maxDocumentBytes     = 1 << 20
)

// provider is an oidc.KeySet. It keeps what it has fetched while the identity provider is down.
type provider struct {
	settings *config.OAuth
	client   *http.Client
	fromFile []crypto.PublicKey

	fetching singleflight.Group
	known    atomic.Pointer[knowledge]
}

// knowledge is what the last fetch that worked has brought, and the outcome of the very last.
type knowledge struct {
	addresses oidc.ProviderConfig
	keys      []crypto.PublicKey
	triedAt   time.Time
	failure   error
}

func newProvider(settings *config.OAuth, secure *tls.Config) (*provider, error) {
	transport := &http.Transport{TLSClientConfig: secure, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	p := &provider{settings: settings, client: &http.Client{Transport: transport, Timeout: settings.Timeout}}
	p.client.CheckRedirect = func(next *http.Request, _ []*http.Request) error { return config.CheckSecureURL(next.URL.String()) }
	p.known.Store(new(knowledge))
	for id, path := range settings.KeyFiles {
		key, err := readKey(path)
		if err != nil {
			return nil, fmt.Errorf("auth_oauth2.signing_keys.%s: %w", id, err)
		}
		p.fromFile = append(p.fromFile, key)
	}
	return p, nil
}

func readKey(path string) (crypto.PublicKey, error) {
	text, err := textfile.Read(path, maxDocumentBytes)
	if err != nil {
		return nil, err
	}
	switch block, _ := pem.Decode([]byte(text)); {
	case block == nil:
	case block.Type == "PUBLIC KEY":
		return x509.ParsePKIXPublicKey(block.Bytes)
	case block.Type == "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case block.Type == "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("%s does not begin with a public key or a certificate in PEM", path)
}

// VerifySignature implements oidc.KeySet.
func (p *provider) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	known := p.known.Load()
	payload, err := (&oidc.StaticKeySet{PublicKeys: slices.Concat(p.fromFile, known.keys)}).VerifySignature(ctx, token)
	switch {
	case p.settings.Issuer == "" && p.settings.KeysURL == "":
	case err != nil:
		known = p.refresh()
		if payload, err = (&oidc.StaticKeySet{PublicKeys: known.keys}).VerifySignature(ctx, token); err != nil {
			err = errors.Join(err, known.failure)
		}
	case time.Since(known.triedAt) > keysLast:
		go p.refresh()
	}
	return payload, err
}

// refresh waits for one fetch, which those who ask meanwhile share.
func (p *provider) refresh() *knowledge {
	_, _, _ = p.fetching.Do("", func() (any, error) { // The outcome is in p.known.
		next := *p.known.Load()
		time.Sleep(time.Until(next.triedAt.Add(fetchPause)))
		next.failure = p.fetch(&next)
		next.triedAt = time.Now()
		p.known.Store(&next)
		return nil, nil
	})
	return p.known.Load()
}

func (p *provider) fetch(into *knowledge) error {
	if s := p.settings; s.Issuer != "" && (s.KeysURL == "" || into.addresses.IssuerURL == "") {
		addresses, err := fetchJSON[oidc.ProviderConfig](p.client, strings.TrimSuffix(s.Issuer, "/")+"/"+strings.TrimPrefix(s.DiscoveryPath, "/"))
		if err == nil {
			into.addresses = addresses
		} else if s.KeysURL == "" {
			return err
		}
	}
	set, err := fetchJSON[struct{ Keys []json.RawMessage }](p.client, cmp.Or(p.settings.KeysURL, into.addresses.JWKSURL))
	if err != nil {
		return err
	}
	into.keys = nil
	for _, raw := range set.Keys {
		// A key of a kind that is unknown here does not spoil the others.
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			into.keys = append(into.keys, key.Key)
		}
	}
	return nil
}

func fetchJSON[T any](client *http.Client, address string) (document T, err error) {
	if err = config.CheckSecureURL(address); err != nil {
		return document, fmt.Errorf("%.200q: %w", address, err)
	}
	response, err := client.Get(address)
	if err != nil {
		return document, err
	}
	defer func() { _ = response.Body.Close() }() // It has been read.
	if response.StatusCode != http.StatusOK {
		return document, fmt.Errorf("%s answers %s", address, response.Status)
	}
	if err = json.NewDecoder(io.LimitReader(response.Body, maxDocumentBytes)).Decode(&document); err != nil {
		return document, fmt.Errorf("%s: %w", address, err)
	}
	return document, nil
}

// isIssuer takes any name if the settings have none, as the keys alone then say who is trusted.
func (p *provider) isIssuer(name string) bool {
	set := p.settings.Issuer
	return set == "" || name != "" && (strings.TrimSuffix(name, "/") == strings.TrimSuffix(set, "/") || name == p.known.Load().addresses.IssuerURL)
}

// endpoint returns where a browser logs in, and where its code is exchanged.
func (p *provider) endpoint() (oauth2.Endpoint, error) {
	s, known := p.settings, p.known.Load()
	if known.addresses.AuthURL == "" && (s.AuthorizationURL == "" || s.TokenURL == "") {
		known = p.refresh()
	}
	e := oauth2.Endpoint{AuthURL: cmp.Or(s.AuthorizationURL, known.addresses.AuthURL), TokenURL: cmp.Or(s.TokenURL, known.addresses.TokenURL)}
	if err := cmp.Or(config.CheckSecureURL(e.AuthURL), config.CheckSecureURL(e.TokenURL)); err != nil {
		return e, cmp.Or(known.failure, fmt.Errorf("the provider's endpoints: %w", err))
	}
	return e, nil
}
