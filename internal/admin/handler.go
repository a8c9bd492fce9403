// Package admin is RabbitMQ's management HTTP API, and a client for it.
//
// A request is authenticated, matched to a route (routes.go), and checked
// against that route's rule (rules.go) before its body is read.
package admin

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"

	"github.com/warrenmq/warren/internal/admin/ui"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

// Options configure the API.
type Options struct {
	// Version is Warren's.
	Version string
	Logger  *slog.Logger
	// Cluster and Replication are nil for a node on its own, whose name is NodeName.
	Cluster     Membership
	Replication Replication
	NodeName    string
	// Stats has the live figures. By default they are this broker's alone, with no connections.
	Stats stats.Source
	// RestartLink reports whether some node has the link.
	RestartLink func(context.Context, stats.LinkID) bool
	// PrepareDiscard is link.Manager's. It may be nil.
	PrepareDiscard func(meta.Key) func(context.Context) error
	// Maintenance may be nil.
	Maintenance Maintenance
	// Metrics serves /metrics, and Profiles /debug/pprof/. Either may be nil.
	Metrics, Profiles http.Handler

	// MaxConnections is this node's limit, or zero, and Certificates returns those that it presents.
	MaxConnections int
	Certificates   func() []Certificate

	// Logins is by default the broker's stored users. NoPasswords admits only bearer tokens.
	Logins      auth.Backend
	NoPasswords bool
	// SignOn, unless nil, lets the web UI log in through an identity provider.
	SignOn SignOn

	// PathPrefix comes before every path but those of the probes.
	PathPrefix string
	// Headers are sent with every answer. A content security policy among them applies as well as Warren's own.
	Headers map[string]string
	// MaxBodyBytes lowers the routes' own limits, and SessionMinutes ends a login to the web UI. Zero does neither.
	MaxBodyBytes   int64
	SessionMinutes int
}

type handler struct {
	broker  *broker.Broker
	options Options
	pages   http.Handler
	origins *http.CrossOriginProtection
}

// NewHandler returns the management API of a broker.
func NewHandler(b *broker.Broker, options Options) http.Handler {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	if options.Cluster == nil {
		options.Cluster = loneNode{options.NodeName, b}
	}
	if options.Replication == nil {
		options.Replication = loneNode{options.NodeName, b}
	}
	if options.Stats == nil {
		options.Stats = stats.NewCollector(stats.Options{Name: options.NodeName, Version: options.Version, Local: []stats.Reporter{b.Reporter}})
	}
	if options.Logins == nil {
		options.Logins = b.Users
	}
	if options.Certificates == nil {
		options.Certificates = func() []Certificate { return nil }
	}
	h := &handler{broker: b, options: options, pages: ui.Handler(), origins: http.NewCrossOriginProtection()}
	return WithProbes(b, withPrefix(options.PathPrefix, h))
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Server", "Warren/"+h.options.Version)
	for name, value := range h.options.Headers {
		header.Set(name, value)
	}
	open := openRoutes[r.Method+" "+r.URL.Path]
	if open == nil && !isGuarded(r.URL.EscapedPath()) {
		h.pages.ServeHTTP(w, r)
		return
	}
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Add("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	c := &call{handler: h, broker: h.broker, request: r, query: query{r.URL.Query()}, response: response{w}}
	serve := (*call).serve
	if open != nil {
		serve = open
	}
	if err := serve(c); err != nil {
		c.fail(err)
	}
}

// isGuarded tells the paths that need a login from the web UI's files.
func isGuarded(path string) bool { return strings.HasPrefix(path, "/api/") || mountAt(path) != nil }
