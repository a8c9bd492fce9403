package amqp

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/pires/go-proxyproto"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
)

// origin is what the transport proves about a client.
type origin struct {
	loopback    bool
	certificate *x509.Certificate
}

// readThrough is a socket whose first bytes were read into a buffer.
type readThrough struct {
	net.Conn
	buffered *bufio.Reader
}

func (r readThrough) Read(dst []byte) (int, error) { return r.buffered.Read(dst) }

// secure takes the PROXY header and the TLS handshake, where the listener has them.
func (c *connection) secure(l *Listener) (o origin, err error) {
	address, _ := netip.ParseAddrPort(c.peer) // What has no IP address is neither local nor a proxy.
	from, socket := address.Addr().Unmap().WithZone(""), c.raw
	if o.loopback = from.IsLoopback(); slices.ContainsFunc(l.Proxies, func(p netip.Prefix) bool { return p.Contains(from) }) {
		buffered := bufio.NewReaderSize(socket, 2<<10)
		if _, err = buffered.Peek(1); err != nil {
			return o, io.EOF // A health check.
		}
		header, err := proxyproto.Read(buffered)
		if err != nil {
			return o, fmt.Errorf("reading the PROXY header: %w", err)
		}
		if o.loopback, socket = false, (readThrough{socket, buffered}); header.SourceAddr != nil {
			c.peer = header.SourceAddr.String() + " via " + c.peer
		}
	}
	if l.TLS != nil {
		secured := tls.Server(socket, l.TLS)
		if err = c.server.shakeHands(secured); err != nil {
			return o, fmt.Errorf("TLS handshake: %w", err)
		}
		if chains := secured.ConnectionState().VerifiedChains; len(chains) > 0 {
			o.certificate = chains[0][0]
		}
		socket = secured
	}
	c.socket = socket
	return o, nil
}

func (s *Server) shakeHands(secured *tls.Conn) error {
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(s.options.TLSHandshakeTimeout, s.options.HandshakeTimeout))
	defer cancel()
	return secured.HandshakeContext(ctx)
}

// login returns the user's name. The client is not told why it was refused.
func (c *connection) login(started *wire.ConnectionStartOk, o origin) (string, error) {
	if !slices.Contains(c.server.options.Mechanisms, started.Mechanism) {
		return "", wire.Errorf(wire.CommandInvalid, "unknown authentication mechanism '%s'", started.Mechanism)
	}
	credentials, err := c.credentials(started, o)
	if credentials.Loopback = o.loopback; err == nil {
		_, err = c.server.broker.Authenticate(credentials)
	}
	if err == nil {
		return credentials.User, nil
	}
	err = fmt.Errorf("%s login refused: %w", started.Mechanism, err)
	if c.method = 0; !c.client.wantsLoginFailure {
		return "", err
	}
	c.log().Warn("login refused", "reason", err)
	return "", wire.Errorf(wire.AccessRefused, "Login was refused using authentication mechanism %s. For details see the broker logfile.", started.Mechanism)
}

func (c *connection) credentials(started *wire.ConnectionStartOk, o origin) (broker.Credentials, error) {
	switch started.Mechanism {
	case "PLAIN":
		if parts := strings.Split(started.Response, "\x00"); len(parts) == 3 {
			return broker.Credentials{User: parts[1], Password: parts[2]}, nil
		}
	case "AMQPLAIN":
		fields, err := message.DecodeTable([]byte(started.Response))
		login, _ := fields.Get("LOGIN")
		password, _ := fields.Get("PASSWORD")
		name, hasName := login.AsString()
		if secret, hasSecret := password.AsString(); err == nil && hasName && hasSecret {
			return broker.Credentials{User: name, Password: secret}, nil
		}
	case "EXTERNAL":
		if o.certificate == nil {
			return broker.Credentials{}, errors.New("no verified client certificate")
		}
		return broker.Credentials{User: c.server.options.CertificateLogin.Name(o.certificate), Certified: true}, nil
	}
	return broker.Credentials{}, errors.New("malformed response")
}
