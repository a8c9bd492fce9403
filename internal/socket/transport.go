package socket

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/warrenmq/warren/internal/broker"
)

const (
	// closeTimeout bounds each wait of a closing connection for its client.
	closeTimeout = 3 * time.Second
	// proxyHeaderBytes is the buffer for a PROXY header.
	proxyHeaderBytes = 2 << 10
)

// transport is a client's socket.
type transport struct {
	// raw is the socket under any TLS, and socket what frames go through.
	raw, socket net.Conn
	// peer is the client's address and, if it comes through a proxy, " via " and that one's.
	peer string

	receivedBytes, sentBytes, reads, writes atomic.Uint64
	// session counts the bytes too, while it is open.
	session atomic.Pointer[broker.Session]
}

// client is the client's own address.
func (t *transport) client() string {
	address, _, _ := strings.Cut(t.peer, " via ")
	return address
}

func (t *transport) countBytes(received, sent int) {
	if received > 0 {
		t.reads.Add(1)
		t.receivedBytes.Add(uint64(received))
	}
	if sent > 0 {
		t.writes.Add(1)
		t.sentBytes.Add(uint64(sent))
	}
	if session := t.session.Load(); session != nil {
		session.CountBytes(received, sent)
	}
}

// origin is what the transport proves about a client.
type origin struct {
	loopback    bool
	certificate *x509.Certificate
}

// open takes the PROXY header and the TLS handshake, where the listener has them.
func (t *transport) open(l *Listener, tlsTimeout time.Duration) (o origin, err error) {
	address, _ := netip.ParseAddrPort(t.peer) // What has no IP address is neither local nor a proxy.
	from := address.Addr().Unmap().WithZone("")
	isProxy := slices.ContainsFunc(l.Proxies, func(p netip.Prefix) bool { return p.Contains(from) })
	o.loopback = from.IsLoopback() && !isProxy
	socket := t.raw
	if isProxy {
		if socket, err = t.readProxyHeader(); err != nil {
			return o, err
		}
	}
	if l.TLS != nil {
		secured := tls.Server(socket, l.TLS)
		ctx, cancel := context.WithTimeout(context.Background(), tlsTimeout)
		defer cancel()
		if err = secured.HandshakeContext(ctx); err != nil {
			return o, fmt.Errorf("TLS handshake: %w", err)
		}
		if chains := secured.ConnectionState().VerifiedChains; len(chains) > 0 {
			o.certificate = chains[0][0]
		}
		socket = secured
	}
	t.socket = socket
	return o, nil
}

// readProxyHeader returns the socket from the end of the header on.
func (t *transport) readProxyHeader() (net.Conn, error) {
	buffered := bufio.NewReaderSize(t.raw, proxyHeaderBytes)
	if _, err := buffered.Peek(1); err != nil {
		return nil, io.EOF // A health check.
	}
	header, err := proxyproto.Read(buffered)
	if err != nil {
		return nil, fmt.Errorf("reading the PROXY header: %w", err)
	}
	if header.SourceAddr != nil {
		t.peer = header.SourceAddr.String() + " via " + t.peer
	}
	return bufferedSocket{t.raw, buffered}, nil
}

// bufferedSocket is a socket whose first bytes were read into a buffer.
type bufferedSocket struct {
	net.Conn
	buffered *bufio.Reader
}

func (s bufferedSocket) Read(dst []byte) (int, error) { return s.buffered.Read(dst) }

// The methods below are for a connection that is closing. They ignore failures, which mean that the client has gone.

func (t *transport) limitReads()  { _ = t.raw.SetReadDeadline(time.Now().Add(closeTimeout)) }
func (t *transport) limitWrites() { _ = t.raw.SetWriteDeadline(time.Now().Add(closeTimeout)) }

// closeWrite ends the broker's half of the stream.
func (t *transport) closeWrite() {
	if secured, isTLS := t.socket.(*tls.Conn); isTLS {
		_ = secured.CloseWrite()
	}
	if socket, canHalfClose := t.raw.(interface{ CloseWrite() error }); canHalfClose {
		_ = socket.CloseWrite()
	}
}

// drain discards input until the client closes, or for closeTimeout. Closing a
// socket with unread bytes resets it, which fails the client's writes and can
// cost it the broker's last words.
func (t *transport) drain() {
	t.limitReads()
	_, _ = io.Copy(io.Discard, t.socket)
}
