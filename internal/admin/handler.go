// Package admin is RabbitMQ's management HTTP API, and a client for it.
//
// A request is authenticated, matched to a route (routes.go), and checked
// against that route's rule (auth.go) before its body is read.
package admin

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/admin/ui"
	"github.com/warrenmq/warren/internal/broker"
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
	// Stats has the live figures. The routes that show them need it.
	Stats stats.Source
	// Metrics serves /metrics, and Profiles /debug/pprof/. Either may be nil.
	Metrics, Profiles http.Handler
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
	return &handler{broker: b, options: options, pages: ui.Handler(), origins: http.NewCrossOriginProtection()}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Server", "Warren/"+h.options.Version)
	if !isGuarded(r.URL.EscapedPath()) {
		h.pages.ServeHTTP(w, r)
		return
	}
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	c := &call{handler: h, writer: w, request: r}
	if err := c.serve(); err != nil {
		c.fail(err)
	}
}

// isGuarded tells the paths that need a login from the web UI's files.
func isGuarded(path string) bool {
	return strings.HasPrefix(path, "/api/") || path == "/metrics" || strings.HasPrefix(path, "/metrics/") || strings.HasPrefix(path, "/debug/pprof/")
}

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
	path, inAPI := strings.CutPrefix(c.request.URL.EscapedPath(), "/api/")
	segments := strings.SplitN(strings.TrimSuffix(path, "/"), "/", maxSegments+1)
	method := c.request.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	var allowed []string
	for i, candidate := range routes {
		if names, matches := match(candidate.path, segments); inAPI && matches {
			if candidate.method == method {
				c.names = names
				return &routes[i], nil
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

// names are a path's variables, unescaped. Those that the route lacks are empty.
type names struct{ vhost, user, component, name string }

func match(pattern string, segments []string) (found names, matches bool) {
	parts := strings.Split(pattern, "/")
	if len(parts) != len(segments) {
		return names{}, false
	}
	for i, part := range parts {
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
		case part != value:
			return names{}, false
		}
	}
	return found, true
}
