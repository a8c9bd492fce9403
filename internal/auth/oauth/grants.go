package oauth

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/auth"
)

const maxScopes = 2048

var (
	rightsByName = map[string]auth.Right{"configure": auth.Configure, "write": auth.Write, "read": auth.Read}
	variable     = regexp.MustCompile(`\{[^{}]+\}`)
)

// grants are a token's auth.Grants.
type grants struct {
	tags   []string
	scopes []scope
	claims claims
}

// scope is RIGHT:VHOST/NAME, or that with /KEY. Without a key it allows none on a topic exchange.
type scope struct {
	right            auth.Right
	vhost, name, key wildcard
}

// wildcard is the texts between a pattern's stars. They may have variables.
type wildcard []string

// newGrants passes over scopes that mean nothing here.
func newGrants(scopes []string, content claims) (*grants, error) {
	if len(scopes) > maxScopes {
		return nil, fmt.Errorf("%w: the token has more than %d scopes", auth.ErrRefused, maxScopes)
	}
	g := &grants{claims: content}
	for _, text := range scopes {
		kind, rest, _ := strings.Cut(text, ":")
		right, isRight := rightsByName[kind]
		switch parts := strings.Split(rest, "/"); {
		case kind == "tag":
			g.tags = append(g.tags, rest)
		case isRight && len(parts) == 2:
			g.scopes = append(g.scopes, scope{right, parseWildcard(parts[0]), parseWildcard(parts[1]), nil})
		case isRight && len(parts) == 3:
			g.scopes = append(g.scopes, scope{right, parseWildcard(parts[0]), parseWildcard(parts[1]), parseWildcard(parts[2])})
		}
	}
	return g, nil
}

// parseWildcard returns nil, which matches nothing, for a pattern with a bad escape.
func parseWildcard(pattern string) (w wildcard) {
	for escaped := range strings.SplitSeq(pattern, "*") {
		text, err := url.QueryUnescape(escaped)
		if err != nil {
			return nil
		}
		w = append(w, text)
	}
	return w
}

// fill puts the virtual host and the token's claims in place of their variables, as text.
func (g *grants) fill(w wildcard, vhost string) wildcard {
	if !slices.ContainsFunc(w, variable.MatchString) {
		return w
	}
	filled := slices.Clone(w)
	for i, text := range w {
		filled[i] = variable.ReplaceAllStringFunc(text, func(braced string) string {
			if braced == "{vhost}" {
				return vhost
			}
			if value, isText := g.claims.text(strings.Trim(braced, "{}")); isText {
				return value
			}
			return braced
		})
	}
	return filled
}

func (w wildcard) matches(name string) bool {
	if len(w) < 2 {
		return len(w) == 1 && w[0] == name
	}
	rest, fits := strings.CutPrefix(name, w[0])
	for i := 1; fits && i < len(w)-1; i++ {
		_, rest, fits = strings.Cut(rest, w[i])
	}
	return fits && strings.HasSuffix(rest, w[len(w)-1])
}

func (g *grants) covers(s scope, vhost, name string) bool {
	return g.fill(s.vhost, vhost).matches(vhost) && g.fill(s.name, vhost).matches(name)
}

func (g *grants) Tags() []string { return g.tags }

func (g *grants) MayEnter(vhost string) bool {
	return slices.ContainsFunc(g.scopes, func(s scope) bool { return g.fill(s.vhost, vhost).matches(vhost) })
}

func (g *grants) May(right auth.Right, r auth.Resource) bool {
	return slices.ContainsFunc(g.scopes, func(s scope) bool { return s.right == right && g.covers(s, r.VHost, r.Name) })
}

func (g *grants) Topics(vhost, exchange string) auth.TopicRule {
	var keys [auth.Read + 1][]wildcard
	for _, s := range g.scopes {
		if g.covers(s, vhost, exchange) {
			keys[s.right] = append(keys[s.right], g.fill(s.key, vhost))
		}
	}
	isStar := func(w wildcard) bool { return slices.Equal(w, wildcard{"", ""}) }
	if slices.ContainsFunc(keys[auth.Write], isStar) && slices.ContainsFunc(keys[auth.Read], isStar) {
		return nil
	}
	return func(right auth.Right, key string) bool {
		return slices.ContainsFunc(keys[right], func(w wildcard) bool { return w.matches(key) })
	}
}
