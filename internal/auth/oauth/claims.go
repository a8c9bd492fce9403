package oauth

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/config"
)

// keycloakScopes is where that provider puts the scopes of a requesting party's token.
const keycloakScopes = "authorization.permissions.scopes"

// claims is a JSON object.
type claims map[string]json.RawMessage

// text returns a claim that is a string.
func (c claims) text(name string) (value string, isText bool) {
	isText = json.Unmarshal(c[name], &value) == nil
	return value, isText
}

func (c claims) name(preferred []string) string {
	for _, claim := range slices.Concat(preferred, []string{"sub", "client_id"}) {
		if name, _ := c.text(claim); name != "" {
			return name
		}
	}
	return "unknown"
}

// scopes returns those that have the prefix, without it.
func (c claims) scopes(settings *config.OAuth) (own []string) {
	var all []string
	for _, path := range append(strings.Fields(settings.ScopeClaims), "scope", keycloakScopes) {
		all = append(all, c.scopesAt(path, settings.ResourceServerID)...)
	}
	for _, scope := range all {
		for _, meant := range append(strings.Fields(settings.Aliases[scope]), scope) {
			if rest, isOwn := strings.CutPrefix(meant, settings.ScopePrefix); isOwn {
				own = append(own, rest)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(own)))
}

// scopesAt follows a path with dots through objects and lists of them. A claim's own name may have dots too.
func (c claims) scopesAt(path, server string) (scopes []string) {
	if value, found := c[path]; found {
		return scopesIn(value, server)
	}
	first, rest, goesOn := strings.Cut(path, ".")
	if !goesOn {
		return nil
	}
	var one claims
	var many []claims
	if json.Unmarshal(c[first], &many) != nil && json.Unmarshal(c[first], &one) == nil {
		many = []claims{one}
	}
	for _, inner := range many {
		scopes = append(scopes, inner.scopesAt(rest, server)...)
	}
	return scopes
}

// scopesIn reads a string with spaces, a list, or an object that has either for each resource server.
func scopesIn(value json.RawMessage, server string) (scopes []string) {
	var byServer claims
	if json.Unmarshal(value, &byServer) != nil {
		return wordsIn(value)
	}
	for _, scope := range wordsIn(byServer[server]) {
		scopes = append(scopes, server+"."+scope)
	}
	return scopes
}

func wordsIn(value json.RawMessage) (words []string) {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return strings.Fields(text)
	}
	_ = json.Unmarshal(value, &words) // What is no string gives no scope.
	return words
}
