// Package admin is RabbitMQ's management HTTP API, and a client for it.
//
// A request is authenticated, matched to a route (routes.go), and checked
// against that route's rule (auth.go) before its body is read.
package admin

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/admin/ui"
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
	// Metrics serves /metrics, and Profiles /debug/pprof/. Either may be nil.
	Metrics, Profiles http.Handler

	// MaxConnections is this node's limit, or zero, and Certificates returns those that it presents.
	MaxConnections int
	Certificates   func() []Certificate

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
	if options.Certificates == nil {
		options.Certificates = func() []Certificate { return nil }
	}
	return &handler{broker: b, options: options, pages: ui.Handler(), origins: http.NewCrossOriginProtection()}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Server", "Warren/"+h.options.Version)
	for name, value := range h.options.Headers {
		header.Set(name, value)
	}
	if !isGuarded(r.URL.EscapedPath()) {
		h.pages.ServeHTTP(w, r)
		return
	}
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Add("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	c := &call{handler: h, writer: w, request: r, query: r.URL.Query()}
	if err := c.serve(); err != nil {
		c.fail(err)
	}
}

// isGuarded tells the paths that need a login from the web UI's files.
func isGuarded(path string) bool { return strings.HasPrefix(path, "/api/") || mountAt(path) != nil }

func (c *call) serve() error {
	if c.origins.Check(c.request) != nil {
		return &Error{http.StatusForbidden, "forbidden", "Cross-site request refused"}
	}
	route, err := c.findRoute()
	if err != nil {
		return err
	}
	if err = c.authenticate(); err != nil {
		return err
	}
	if err = route.rule(c); err != nil {
		return err
	}
	if err = route.serve(c); err == nil && route.method != http.MethodGet {
		c.options.Logger.Info("changed through the API", "user", c.caller.Name, "method", route.method, "path", c.request.URL.EscapedPath())
	}
	return err
}

// findRoute stands in for http.ServeMux, whose wildcards do not match the name "/".
func (c *call) findRoute() (*route, error) {
	if mount := mountAt(c.request.URL.EscapedPath()); mount != nil {
		return mount, nil
	}
	segments := strings.SplitN(strings.TrimSuffix(strings.TrimPrefix(c.request.URL.EscapedPath(), "/api/"), "/"), "/", maxSegments+1)
	nameDefaultExchange(segments)
	method := c.request.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	var allowed []string
	for i, candidate := range allRoutes {
		if names, matches := match(candidate.path, segments); matches {
			if candidate.method == method {
				c.names = names
				return &allRoutes[i], nil
			}
			allowed = append(allowed, candidate.method)
		}
	}
	if len(allowed) == 0 {
		return nil, errNotFound
	}
	slices.Sort(allowed)
	c.writer.Header().Set("Allow", strings.Join(slices.Compact(allowed), ", "))
	return nil, &Error{http.StatusMethodNotAllowed, "method_not_allowed", "Method Not Allowed"}
}

// nameDefaultExchange fills the gap that clients leave in a path for an exchange with no name.
func nameDefaultExchange(segments []string) {
	for root, i := range map[string]int{"exchanges": 2, "bindings": 3} {
		if segments[0] == root && i < len(segments) && segments[i] == "" {
			segments[i] = defaultExchange
		}
	}
}

// names are a path's variables, unescaped. Those that the route lacks are empty.
type names struct{ vhost, user, component, source, name, key string }

func match(pattern string, segments []string) (found names, matches bool) {
	if strings.Count(pattern, "/")+1 != len(segments) {
		return names{}, false
	}
	for i, part := range strings.Split(pattern, "/") {
		value, err := url.PathUnescape(segments[i])
		switch {
		case err != nil || value == "":
			return names{}, false
		case part == "{vhost}":
			found.vhost = value
		case part == "{user}":
			found.user = value
		case part == "{component}":
			found.component = value
		case part == "{name}":
			found.name = value
		case part == "{source}":
			found.source = value
		case part == "{key}":
			found.key = value
		case part != value:
			return names{}, false
		}
	}
	return found, true
}
