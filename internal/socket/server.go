package socket

import (
	"cmp"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/certname"
	"github.com/warrenmq/warren/internal/message"
)

// Options are the limits and the ways to log in that hold for every protocol.
type Options struct {
	// MaxMessageBytes bounds a body.
	MaxMessageBytes int64
	// MaxConnections is unlimited if zero.
	MaxConnections int
	// TLSHandshakeTimeout, unless it is zero, bounds that part of HandshakeTimeout.
	HandshakeTimeout, TLSHandshakeTimeout time.Duration
	// Mechanisms are among PLAIN, AMQPLAIN, EXTERNAL and ANONYMOUS, which stands for the Anonymous user and password.
	Mechanisms []string
	Anonymous  auth.Credentials
	// Logins is by default the broker's stored users.
	Logins auth.Backend
	// CertificateLogin is the name in a certificate that EXTERNAL takes for the user.
	CertificateLogin certname.Rule
	// Version is told to clients.
	Version string
	Logger  *slog.Logger
}

// DefaultOptions returns those that a server has unless told otherwise.
func DefaultOptions() Options {
	return Options{
		MaxMessageBytes: 128 << 20, HandshakeTimeout: 10 * time.Second,
		Mechanisms: []string{"PLAIN", "AMQPLAIN", "ANONYMOUS"}, Anonymous: auth.Credentials{User: "guest", Password: "guest"},
	}
}

// Greeter returns the handler for a new connection. It may read the first bytes to choose one.
type Greeter func(*Conn) (Handler, error)

// Listener is a socket to serve.
type Listener struct {
	net.Listener
	Greet Greeter
	// TLS is nil for plain connections.
	TLS *tls.Config
	// Proxies are the peers that start each connection with a PROXY header. No others may.
	Proxies []netip.Prefix
}

// Server has a broker's clients, of whichever protocol.
type Server struct {
	Broker  *broker.Broker
	Options Options
	churn   churn
	ticks   ticks
	// occupied counts the connections that are opening or open. Those that are closing leave room for others.
	occupied atomic.Int64

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[*Conn]struct{}
	stopping    bool
	running     sync.WaitGroup
}

// NewServer returns a server with no listeners yet.
func NewServer(b *broker.Broker, options Options) *Server {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Logins == nil {
		options.Logins = b.Users
	}
	return &Server{Broker: b, Options: options, connections: map[*Conn]struct{}{}}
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
			s.Options.Logger.Warn("accepting a connection failed", "error", err)
			time.Sleep(pause)
			continue
		}
		pause = 0
		s.Adopt(socket, l)
	}
}

// Adopt serves a connection as if a listener had accepted it.
func (s *Server) Adopt(socket net.Conn, l *Listener) {
	c := newConn(s, socket)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		c.Abort(broker.ErrStopping)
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
	if errors.Is(s.Broker.InService(), broker.ErrDrained) {
		return broker.ErrDrained
	}
	if limit := s.Options.MaxConnections; limit > 0 && s.occupied.Load() > int64(limit) {
		return broker.Errorf(broker.NotAdmitted, "connection refused: node connection limit (%d) is reached", limit)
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
	s.Broker.BeginStop()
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

// Properties are what every protocol tells a client of the broker.
func (s *Server) Properties() message.Table {
	return message.Texts("cluster_name", s.Broker.ClusterName(), "platform", runtime.Version(), "product", "Warren", "version", s.Options.Version)
}

// CompatibleProperties is for a protocol whose clients turn their features on by RabbitMQ's version.
func (s *Server) CompatibleProperties() message.Table {
	return s.Properties().With("version", message.String(broker.RabbitMQVersion)).With("product_version", message.String(s.Options.Version))
}
