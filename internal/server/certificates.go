package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/textfile"
)

const (
	reloadInterval = time.Second
	maxPEMBytes    = 4 << 20
)

// certificates is a TLS configuration that follows its files.
type certificates struct {
	settings config.TLS
	logger   *slog.Logger
	current  atomic.Pointer[tls.Config]

	// What the last look at the files found. Only the watcher uses these.
	seen    pemFiles
	failure string
}

// pemFiles is the files' content, which shows a change whatever happens to times and links.
type pemFiles struct{ certificate, key, authorities string }

func loadCertificates(settings config.TLS, logger *slog.Logger) (*certificates, error) {
	c := &certificates{settings: settings, logger: logger}
	_, err := c.load()
	return c, err
}

// listenerConfig gives each handshake the newest good files.
func (c *certificates) listenerConfig() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.current.Load(), nil }}
}

func (c *certificates) watch(ctx context.Context) {
	ticker := time.NewTicker(reloadInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			c.reload()
		}
	}
}

// reload logs a failure once, however long it lasts.
func (c *certificates) reload() {
	changed, err := c.load()
	if err != nil {
		if err.Error() != c.failure {
			c.logger.Error("keeping the previous TLS certificates", "error", err)
		}
		c.failure = err.Error()
		return
	}
	if c.failure = ""; changed {
		c.logger.Info("reloaded the TLS certificates", "file", c.settings.CertFile, "expires", c.current.Load().Certificates[0].Leaf.NotAfter)
	}
}

func (c *certificates) load() (changed bool, err error) {
	var files pemFiles
	if files.certificate, err = readPEM(c.settings.CertFile); err == nil {
		files.key, err = readPEM(c.settings.KeyFile)
	}
	if err == nil && c.settings.CAFile != "" {
		files.authorities, err = readPEM(c.settings.CAFile)
	}
	if err != nil {
		return false, fmt.Errorf("reading a TLS file: %w", err)
	}
	if files == c.seen && c.current.Load() != nil {
		return false, nil
	}
	built, err := c.build(files)
	if err != nil {
		return false, err
	}
	c.seen = files
	c.current.Store(built)
	return true, nil
}

func readPEM(path string) (string, error) { return textfile.Read(path, maxPEMBytes) }

func (c *certificates) build(files pemFiles) (*tls.Config, error) {
	s := c.settings
	if strings.Contains(files.key, "BEGIN ENCRYPTED") || strings.Contains(files.key, "4,ENCRYPTED") {
		return nil, fmt.Errorf("the TLS key %s is encrypted: decrypt it with openssl pkey, and make it readable by Warren alone", s.KeyFile)
	}
	if _, err := parseCertificates(files.certificate); err != nil {
		return nil, fmt.Errorf("the TLS certificate %s: %w", s.CertFile, err)
	}
	pair, err := tls.X509KeyPair([]byte(files.certificate), []byte(files.key))
	if err != nil {
		return nil, fmt.Errorf("the TLS certificate %s with the key %s: %w", s.CertFile, s.KeyFile, err)
	}
	authorities, err := parseCertificates(files.authorities)
	if err != nil && s.CAFile != "" {
		return nil, fmt.Errorf("the TLS authorities %s: %w", s.CAFile, err)
	}
	trusted := x509.NewCertPool()
	for _, authority := range authorities {
		trusted.AddCert(authority)
	}
	completeChain(&pair, authorities)
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, ClientCAs: trusted, ClientAuth: s.ClientAuth,
		VerifyConnection: func(state tls.ConnectionState) error { return c.checkDepth(state.VerifiedChains, authorities) },
		MinVersion:       s.MinVersion, MaxVersion: s.MaxVersion, CipherSuites: s.CipherSuites,
		SessionTicketsDisabled: true, // A resumed session would outlive the authority that vouched for it.
	}, nil
}

// parseCertificates refuses a file that is cut short, as it is while being written.
func parseCertificates(content string) (parsed []*x509.Certificate, err error) {
	for block, rest := pem.Decode([]byte(content)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, certificate)
	}
	if len(parsed) == 0 || len(parsed) != strings.Count(content, "-----BEGIN CERTIFICATE-----") {
		return nil, errors.New("want one or more whole certificates in PEM format")
	}
	return parsed, nil
}

// completeChain adds a lone certificate's intermediates from the authorities' file, as RabbitMQ does.
func completeChain(pair *tls.Certificate, authorities []*x509.Certificate) {
	if len(pair.Certificate) > 1 {
		return
	}
	for _, intermediate := range intermediatesAbove(pair.Leaf, authorities) {
		pair.Certificate = append(pair.Certificate, intermediate.Raw)
	}
}

func isRoot(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, c.RawIssuer) }

// intermediatesAbove returns the authorities that lead from a certificate towards its root.
func intermediatesAbove(last *x509.Certificate, authorities []*x509.Certificate) (chain []*x509.Certificate) {
	for len(chain) < len(authorities) {
		at := slices.IndexFunc(authorities, func(a *x509.Certificate) bool {
			return bytes.Equal(a.RawSubject, last.RawIssuer) && !isRoot(a) && last.CheckSignatureFrom(a) == nil
		})
		if at < 0 {
			break
		}
		last = authorities[at]
		chain = append(chain, last)
	}
	return chain
}

// checkDepth counts intermediates up to a root. Go ends a chain at any certificate of the authorities' file, root or not.
func (c *certificates) checkDepth(chains [][]*x509.Certificate, authorities []*x509.Certificate) error {
	short := func(chain []*x509.Certificate) bool {
		const ends = 2 // The client's own certificate, and the trusted one.
		depth := len(chain) - ends
		if trusted := chain[len(chain)-1]; !isRoot(trusted) {
			depth += 1 + len(intermediatesAbove(trusted, authorities))
		}
		return depth <= c.settings.Depth
	}
	if len(chains) > 0 && !slices.ContainsFunc(chains, short) {
		return fmt.Errorf("the client's certificate chain has more than %d intermediates", c.settings.Depth)
	}
	return nil
}
