package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
)

// Endpoint is where and how to connect.
type Endpoint struct {
	Address  string // Host and port.
	Redacted string // The URL without its password.

	user, password, virtualHost string
	tls                         *tls.Config
}

// ParseURL parses an amqp or amqps URL. As with RabbitMQ's clients, the query of
// the latter may set cacertfile, certfile, keyfile and server_name_indication.
func ParseURL(raw string) (Endpoint, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Opaque != "" || (u.Scheme != "amqp" && u.Scheme != "amqps") {
		// The parser's own error would quote the password.
		return Endpoint{}, errors.New("the URL must have the form amqp[s]://[user:password@]host[:port][/vhost]")
	}
	e := Endpoint{
		Redacted:    u.Redacted(),
		user:        "guest",
		password:    "guest",
		virtualHost: cmp.Or(strings.TrimPrefix(u.Path, "/"), "/"),
	}
	if u.User != nil {
		e.user = u.User.Username()
		e.password, _ = u.User.Password()
	}
	host, defaultPort := cmp.Or(u.Hostname(), "localhost"), "5672"
	if u.Scheme == "amqps" {
		defaultPort = "5671"
		e.tls, err = tlsConfig(host, u.Query())
	}
	e.Address = net.JoinHostPort(host, cmp.Or(u.Port(), defaultPort))
	return e, err
}

func tlsConfig(host string, query url.Values) (*tls.Config, error) {
	config := &tls.Config{ServerName: cmp.Or(query.Get("server_name_indication"), host)}
	if path := query.Get("cacertfile"); path != "" {
		authorities, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s holds no PEM certificate", path)
		}
	}
	if path := query.Get("certfile"); path != "" {
		identity, err := tls.LoadX509KeyPair(path, cmp.Or(query.Get("keyfile"), path))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}
