package admin

import (
	"net/url"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
)

// path is the variables of a request's path, unescaped. Those that its route lacks are empty.
type path struct{ vhost, user, component, source, name, key string }

func match(pattern string, segments []string) (found path, matches bool) {
	if strings.Count(pattern, "/")+1 != len(segments) {
		return path{}, false
	}
	for i, part := range strings.Split(pattern, "/") {
		value, err := url.PathUnescape(segments[i])
		switch {
		case err != nil || value == "":
			return path{}, false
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
			return path{}, false
		}
	}
	return found, true
}

// nameDefaultExchange fills the gap that clients leave in a path for an exchange with no name.
func nameDefaultExchange(segments []string) {
	for root, i := range map[string]int{"exchanges": 2, "bindings": 3} {
		if segments[0] == root && i < len(segments) && segments[i] == "" {
			segments[i] = defaultExchange
		}
	}
}

// exchange returns the name of the path's exchange.
func (p path) exchange() string { return exchangeNamed(p.name) }

func exchangeNamed(inPath string) string {
	if inPath == defaultExchange {
		return ""
	}
	return inPath
}

func (p path) parameterKey(component string) meta.Key {
	return (&meta.Parameter{VHost: p.vhost, Component: component, Name: p.name}).Key()
}

// fits reports whether a name is the one in the path, or the path has none.
func fits(inPath, name string) bool { return inPath == "" || inPath == name }
