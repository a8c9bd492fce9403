package amqp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/certname"
)

// MaxFrameMax is the largest frame size that a server offers. A content header
// is one frame, and must fit in a log record.
const MaxFrameMax = 192 << 10

// Options are a server's limits. DefaultOptions has RabbitMQ's.
type Options struct {
	// ChannelMax, FrameMax and Heartbeat (in seconds) are offered to each client.
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
	// MaxMessageBytes bounds a body.
	MaxMessageBytes int64
	// MaxConnections and MaxConsumersPerChannel are unlimited if zero.
	MaxConnections, MaxConsumersPerChannel int
	// DefaultPrefetch applies to consumers until a channel's first basic.qos.
	DefaultPrefetch uint16
	// TLSHandshakeTimeout, unless it is zero, bounds that part of HandshakeTimeout.
	HandshakeTimeout, TLSHandshakeTimeout time.Duration
	// InitialFrameMax, unless it is zero, replaces FrameMax until a client has logged in.
	InitialFrameMax uint32
	// Mechanisms are among PLAIN, AMQPLAIN and EXTERNAL.
	Mechanisms []string
	// Logins is by default the broker's stored users.
	Logins auth.Backend
	// CertificateLogin is the name in a certificate that EXTERNAL takes for the user.
	CertificateLogin certname.Rule
	// Version is told to clients.
	Version string
	Logger  *slog.Logger
}

// DefaultOptions returns the limits that a server has unless told otherwise.
func DefaultOptions() Options {
	return Options{
		ChannelMax: 2047, FrameMax: 128 << 10, Heartbeat: 60, MaxMessageBytes: 128 << 20,
		HandshakeTimeout: 10 * time.Second, Mechanisms: []string{"PLAIN", "AMQPLAIN"},
	}
}

// Listener is a socket to serve.
type Listener struct {
	net.Listener
	// TLS is nil for plain connections.
	TLS *tls.Config
	// Proxies are the peers that start each connection with a PROXY header. No others may.
	Proxies []netip.Prefix
}

// Server serves a broker to AMQP clients.
type Server struct {
	broker  *broker.Broker
	options Options
	churn   churn
	ticks   ticks
	// occupied counts the connections that are opening or open. Those that are closing leave room for others.
	occupied atomic.Int64

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[*connection]struct{}
	stopping    bool
	running     sync.WaitGroup
}

// NewServer returns a server with no listeners yet.
func NewServer(b *broker.Broker, options Options) *Server {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.FrameMax = max(wire.MinFrameMax, min(cmp.Or(options.FrameMax, MaxFrameMax), MaxFrameMax))
	if options.Logins == nil {
		options.Logins = b.Users
	}
	return &Server{broker: b, options: options, connections: map[*connection]struct{}{}}
}

// Serve starts to accept connections, until Shutdown closes the listener.
func (s *Server) Serve(l Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, l)
	s.running.Go(func() { s.accept(&l) })
}

func (s *Server) accept(l *Listener) {
	var pause time.Duration
	for {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Most likely the descriptors have run out, which passes as others disconnect.
			pause = min(max(2*pause, 5*time.Millisecond), time.Second)
			s.options.Logger.Warn("accepting a connection failed", "error", err)
			time.Sleep(pause)
			continue
		}
		pause = 0
		s.start(newConnection(s, socket), l)
	}
}

func (s *Server) start(c *connection, l *Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		c.abort(broker.ErrStopping)
		return
	}
	s.connections[c] = struct{}{}
	s.running.Go(func() {
		c.serve(l)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, c)
	})
}

func (s *Server) checkRoom() error {
	if errors.Is(s.broker.InService(), broker.ErrDrained) {
		return broker.ErrDrained
	}
	if limit := s.options.MaxConnections; limit > 0 && s.occupied.Load() > int64(limit) {
		return wire.Errorf(wire.NotAllowed, "connection refused: node connection limit (%d) is reached", limit)
	}
	return nil
}

// DisconnectAll tells every client why it is being disconnected, and returns how many are still there.
func (s *Server) DisconnectAll(reason *broker.Error) (left int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.connections {
		if c.description.Load() != nil {
			c.Disconnect(reason)
			left++
		}
	}
	return left
}

// Shutdown stops accepting, tells every client why it is being disconnected,
// and returns once all have gone. Messages already read are still confirmed.
func (s *Server) Shutdown() {
	s.broker.BeginStop()
	s.mu.Lock()
	s.stopping = true
	for _, l := range s.listeners {
		_ = l.Close() // It fails only if it is closed already.
	}
	for c := range s.connections {
		c.Disconnect(broker.ErrStopping)
	}
	s.mu.Unlock()
	s.running.Wait()
}
