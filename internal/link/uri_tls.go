package link

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
)

// tlsOptions are the query parameters of an amqps URI, which mean what they do in RabbitMQ.
type tlsOptions struct {
	authorityFile, certificateFile, keyFile string
	// serverName is empty for the URI's host. Anonymous sends no name, and accepts a certificate for any.
	serverName string
	anonymous  bool
	// unverified accepts any certificate.
	unverified bool
}

func parseTLSOptions(query url.Values) (*tlsOptions, error) {
	o := &tlsOptions{authorityFile: query.Get("cacertfile"), certificateFile: query.Get("certfile"), keyFile: query.Get("keyfile")}
	if name := query.Get("server_name_indication"); name == "disable" {
		o.anonymous = true
	} else {
		o.serverName = name
	}
	switch query.Get("verify") {
	case "", "verify_peer":
	case "verify_none":
		o.unverified = true
	default:
		return nil, errors.New("the URI's verify is not verify_peer or verify_none")
	}
	return o, nil
}

// namesFile reports whether dialling reads a file of this machine.
func (o *tlsOptions) namesFile() bool { return o.authorityFile+o.certificateFile+o.keyFile != "" }

func (o *tlsOptions) config(host string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: o.unverified || o.anonymous}
	if !o.anonymous {
		config.ServerName = cmp.Or(o.serverName, host)
	}
	if o.authorityFile != "" && !o.unverified {
		authorities, err := os.ReadFile(o.authorityFile)
		if err != nil {
			return nil, fmt.Errorf("cacertfile: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("cacertfile: %s has no certificate in PEM form", o.authorityFile)
		}
	}
	if o.anonymous && !o.unverified {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	if o.certificateFile != "" {
		own, err := tls.LoadX509KeyPair(o.certificateFile, cmp.Or(o.keyFile, o.certificateFile))
		if err != nil {
			return nil, fmt.Errorf("certfile and keyfile, whose key may not be encrypted: %w", err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config, nil
}

// verifyChain is TLS's own check of a server's certificate, less that of its name.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}
