// Package mesh connects two nodes: mutual TLS from a shared cookie, a versioned
// greeting, and then one connection of many streams, each with its own credit.
package mesh

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Version is the node-to-node protocol's. Nodes talk only to their own version.
const Version = 2

const maxGreetingBytes = 1 << 20

// Conn is an authenticated connection whose ends have yet to agree on a link.
type Conn struct {
	raw     *gatherer
	secured *tls.Conn
}

// Dial connects to a node. The handshake and the greetings must end by the deadline.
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
	c := &Conn{raw: newGatherer(raw)}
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

// Send writes a greeting: the protocol version, a length, and JSON.
func Send[T any](c *Conn, greeting T) error {
	encoded, err := json.Marshal(greeting)
	if err == nil {
		prefix := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, Version), uint32(len(encoded)))
		_, err = c.secured.Write(append(prefix, encoded...))
	}
	return explainTLS(err)
}

// ErrVersion reports a peer that speaks another version of the protocol.
var ErrVersion = errors.New("the nodes' cluster protocols differ")

// Receive reads a greeting.
func Receive[T any](c *Conn) (greeting T, err error) {
	var prefix [8]byte
	if _, err = io.ReadFull(c.secured, prefix[:]); err != nil {
		return greeting, explainTLS(err)
	}
	version, size := binary.BigEndian.Uint32(prefix[:]), binary.BigEndian.Uint32(prefix[4:])
	if size > maxGreetingBytes {
		return greeting, fmt.Errorf("a greeting of %d bytes is larger than %d", size, maxGreetingBytes)
	}
	encoded := make([]byte, size)
	if _, err = io.ReadFull(c.secured, encoded); err != nil {
		return greeting, err
	} else if version != Version {
		return greeting, fmt.Errorf("%w: the other speaks version %d, and this one %d", ErrVersion, version, Version)
	}
	return greeting, json.Unmarshal(encoded, &greeting)
}
