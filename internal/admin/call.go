package admin

import (
	"net/http"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
)

// call is one request, with all that its route needs to answer it.
// The routes are functions of a call, in one file for each kind of resource.
type call struct {
	*handler
	// broker acts as the user, once they have logged in.
	broker   *broker.Broker
	request  *http.Request
	query    query
	response response
	// path is set once the route is found, and rights once the user has logged in.
	path   path
	rights rights
}

func (c *call) serve() error {
	if c.origins.Check(c.request) != nil {
		return &Error{http.StatusForbidden, "forbidden", "Cross-site request refused"}
	}
	route, err := c.findRoute()
	if err != nil {
		return err
	}
	if err = authenticate(c); err != nil {
		return err
	}
	c.broker = c.broker.As(c.rights.principal.Name)
	if err = route.rule(c); err != nil {
		return err
	}
	if err = route.serve(c); err == nil && route.method != http.MethodGet {
		c.noteChange()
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
				c.path = names
				return &allRoutes[i], nil
			}
			allowed = append(allowed, candidate.method)
		}
	}
	if len(allowed) == 0 {
		return nil, errNotFound
	}
	slices.Sort(allowed)
	c.response.writer.Header().Set("Allow", strings.Join(slices.Compact(allowed), ", "))
	return nil, &Error{http.StatusMethodNotAllowed, "method_not_allowed", "Method Not Allowed"}
}

func (c *call) fail(err error) {
	failure := failureOf(err)
	if failure == nil {
		c.options.Logger.Error("an API request failed", "path", c.request.URL.EscapedPath(), "error", err)
		failure = &Error{http.StatusInternalServerError, "internal_server_error", "The broker's log has the cause"}
	}
	_ = reply(c.response, failure.Status, failure) // Strings can always be encoded.
}

// session acts as the user in the path's vhost, under AMQP's rules and permissions. It needs no closing.
func (c *call) session() (*broker.Session, error) {
	return c.broker.Operate(c.rights.principal, c.path.vhost)
}

func (c *call) view() view {
	return view{ctx: c.request.Context(), source: c.options.Stats, rights: c.rights, vhost: c.path.vhost}
}

// vhostMissing lets a request through to its 404.
func (c *call) vhostMissing() bool {
	return c.broker.Definitions.Lookup(meta.VHostKey(c.path.vhost)) == nil
}

func (c *call) namesMissingVHost() bool { return c.path.vhost != "" && c.vhostMissing() }
