package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"
)

// Conn is an authenticated connection whose ends have yet to agree on a link.
type Conn struct {
	raw     *gatherer
	secured *tls.Conn
	// protocol1Hello is the greeting that Receive has refused, if that was of protocol 1.
	protocol1Hello []byte
}

// Dial connects to a node. The handshake and the greetings must end within the timeout.
func Dial(ctx context.Context, address string, cookie *Cookie, timeout time.Duration) (*Conn, error) {
	raw, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return secure(ctx, raw, tls.Client, cookie, timeout)
}

// Accept is Dial's other end.
func Accept(ctx context.Context, raw net.Conn, cookie *Cookie, timeout time.Duration) (*Conn, error) {
	return secure(ctx, raw, tls.Server, cookie, timeout)
}

func secure(ctx context.Context, raw net.Conn, end func(net.Conn, *tls.Config) *tls.Conn, cookie *Cookie, timeout time.Duration) (*Conn, error) {
	c := &Conn{raw: &gatherer{Conn: raw}}
	c.secured = end(c.raw, cookie.tlsConfig())
	if err := errors.Join(c.Allow(timeout), explainTLS(c.secured.HandshakeContext(ctx))); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Allow gives the greetings this much more time.
func (c *Conn) Allow(timeout time.Duration) error { return c.raw.SetDeadline(time.Now().Add(timeout)) }

// Close drops the connection.
func (c *Conn) Close() { _ = c.raw.Close() } // It fails only if it is closed already.
