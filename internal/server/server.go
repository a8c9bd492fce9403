// Package server runs a node: a broker, with its listeners for clients and for HTTP.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/vfs"
)

const (
	httpHeaderTimeout = 10 * time.Second
	httpBodyTimeout   = 5 * time.Minute
	httpIdleTimeout   = 2 * time.Minute
	httpStopTimeout   = 3 * time.Second
	httpHeaderBytes   = 64 << 10
)

// Server is a running node.
type Server struct {
	logger    *slog.Logger
	listeners []listener
	broker    *broker.Broker
	// cluster is nil for a node on its own.
	cluster *cluster.Node
	clients *socket.Server
	links   *link.Manager
	// web has the API's server, and those of the metrics and the control socket.
	web   []*http.Server
	stats *stats.Collector

	stopWatching context.CancelFunc
	background   sync.WaitGroup
}

// Start returns once the node serves. It takes its ports before it touches the
// data directory, and accepts no client until the definitions are loaded.
// Ending ctx ends its wait for a cluster.
func Start(ctx context.Context, c *config.Config, version string, logger *slog.Logger) (*Server, error) {
	s := &Server{logger: logger}
	links, err := linkOptions(&c.Links)
	backends, loginErr := newLogins(&c.Auth, logger)
	if err = errors.Join(err, loginErr, vhostDefaults(c.VHostDefaults).check()); err != nil {
		return nil, err
	}
	services, err := servicesOf(c, logger)
	if err == nil {
		s.listeners, err = listen(services)
	}
	if err != nil {
		return nil, err
	}
	name, listeners := c.NodeName, s.listeners
	if last := len(s.listeners) - 1; c.Cluster.Listen != "" {
		s.announce("listening", slog.String("protocol", clusterProtocol), slog.String("address", s.listeners[last].Addr().String()))
		if s.cluster, name, err = newClusterNode(ctx, c, s.listeners[last], logger); err == nil {
			s.listeners = s.listeners[:last] // The cluster closes its own.
		}
	}
	if err == nil {
		s.broker, err = s.openBroker(ctx, c, name, links)
	}
	if err != nil {
		closeAll(s.listeners)
		return nil, err
	}
	for _, refused := range s.broker.Definitions.RefusedPatterns() {
		logger.Error("a stored pattern matches nothing until it is set again", "reason", refused)
	}
	options, chain := clientOptions(&c.AMQP), backends.chain(s.broker.Users)
	options.Logger, options.Version, options.Logins = logger, version, chain
	s.clients = socket.NewServer(s.broker, options)
	api := apiOptions(c)
	api.Version, api.Logger, api.NodeName = version, logger, name
	api.Logins, api.SignOn, api.NoPasswords = chain, backends.signOn, c.Auth.NoHTTPPasswords
	if s.cluster != nil {
		api.Cluster, api.Replication = s.cluster.Admin(), s.cluster.ReplicaAdmin()
	}
	links.MaxMessageBytes = c.AMQP.MaxMessageBytes
	s.startLinks(links, &api)
	openMetrics := s.observe(&api, listeners, &c.Listen.Metrics)
	upkeep := &maintenance{name: name, broker: s.broker, clients: s.clients, stats: s.stats, cluster: s.cluster}
	api.Maintenance = upkeep.obey
	s.serveControl(c.Broker.Dir, api)
	apiServer, metricsServer := s.newHTTPServer(admin.NewHandler(s.broker, api)), s.newHTTPServer(openMetrics)
	s.startWatching(services, upkeep)
	for _, l := range s.listeners {
		if l.protocol == metricsProtocol {
			s.serveHTTP(metricsServer, l.Listener)
		} else {
			s.serve(l, s.greeterFor(l, c, name), c.Listen.TrustedProxies, apiServer)
		}
		s.announce("listening", slog.String("protocol", l.protocol), slog.String("address", l.Addr().String()))
	}
	s.announce("Server startup complete") // Testcontainers waits for RabbitMQ's words.
	s.announce("ready", slog.String("node", name), slog.String("version", version))
	return s, nil
}

// Check reports what would stop Start in the settings, the TLS files and the cookie. It takes no port and no lock.
func Check(c *config.Config) error {
	_, tlsErr := servicesOf(c, slog.New(slog.DiscardHandler))
	_, linkErr := linkOptions(&c.Links)
	_, loginErr := newLogins(&c.Auth, slog.New(slog.DiscardHandler))
	return errors.Join(tlsErr, linkErr, loginErr, vhostDefaults(c.VHostDefaults).check(), checkCookie(c))
}

func (s *Server) openBroker(ctx context.Context, c *config.Config, name string, links link.Options) (b *broker.Broker, err error) {
	options := brokerOptions(c)
	options.NodeName = name
	options.Logger, options.CheckParameter, options.VHostDefaults = s.logger, links.CheckParameter, vhostDefaults(c.VHostDefaults).entities
	if s.cluster != nil {
		options.Cluster = s.cluster
	}
	if c.Definitions.Path == "" {
		if options.FirstBoot, err = seedEntities(c.Seed); err != nil {
			return nil, err
		}
	}
	b, err = broker.Open(options)
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("%w: stop that one, or give this one another --data-dir", err)
	} else if err != nil || c.Definitions.Path == "" {
		return b, err
	}
	if err = s.loadDefinitions(ctx, b, definitions.Source(c.Definitions)); err != nil {
		return nil, errors.Join(fmt.Errorf("loading definitions: %w", err), b.Close())
	}
	return b, nil
}

func (s *Server) startWatching(services []service, upkeep *maintenance) {
	var ctx context.Context
	ctx, s.stopWatching = context.WithCancel(context.Background())
	s.background.Go(func() { upkeep.watch(ctx) })
	s.background.Go(func() { s.stats.RecordPast(ctx) })
	for _, service := range services {
		if service.certificates != nil {
			s.background.Go(func() { service.certificates.watch(ctx) })
		}
	}
}

func (s *Server) serve(l listener, greet socket.Greeter, proxies []netip.Prefix, api *http.Server) {
	var secure *tls.Config
	if l.certificates != nil {
		secure = l.certificates.listenerConfig()
	}
	if greet != nil {
		s.clients.Serve(socket.Listener{Listener: l.Listener, Greet: greet, TLS: secure, Proxies: proxies})
		return
	}
	if secure != nil {
		l.Listener = tls.NewListener(l.Listener, secure)
	}
	s.serveHTTP(api, l.Listener)
}

func (s *Server) newHTTPServer(handler http.Handler) *http.Server {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: httpHeaderTimeout, ReadTimeout: httpBodyTimeout, WriteTimeout: httpBodyTimeout,
		IdleTimeout: httpIdleTimeout, MaxHeaderBytes: httpHeaderBytes,
		ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn),
	}
	s.web = append(s.web, server)
	return server
}

func (s *Server) serveHTTP(server *http.Server, l net.Listener) {
	s.background.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.logger.Error("the HTTP listener failed", "address", l.Addr().String(), "error", err)
		}
	})
}

// announce logs at every log level, as scripts wait for these lines.
func (s *Server) announce(message string, attributes ...slog.Attr) {
	record := slog.NewRecord(time.Now(), slog.LevelInfo, message, 0)
	record.AddAttrs(attributes...)
	_ = s.logger.Handler().Handle(context.Background(), record) // There is nowhere else to report it.
}

// Stop disconnects the clients, lets HTTP requests finish, and closes the broker.
func (s *Server) Stop() error {
	s.stopWatching()
	s.broker.BeginStop()
	s.links.Close()
	s.clients.Shutdown()
	ctx, cancel := context.WithTimeout(context.Background(), httpStopTimeout)
	defer cancel()
	for _, server := range s.web {
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // It reports only on the listeners, which are closed already.
		}
	}
	s.background.Wait()
	return s.broker.Close()
}
