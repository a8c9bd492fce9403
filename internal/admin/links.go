package admin

import (
	"encoding/json"
	"net/http"
	"regexp"
	"time"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

var linkRoutes = []route{
	{"GET", "shovels", monitor, listShovels},
	{"GET", "shovels/{vhost}", monitor, listShovels},
	{"GET", "shovels/vhost/{vhost}/{name}", linkWatcher, getShovel},
	{"DELETE", "shovels/vhost/{vhost}/{name}", policymaker, deleteShovel},
	{"DELETE", "shovels/vhost/{vhost}/{name}/restart", linkWatcher, restartShovel},

	{"GET", "federation-links", monitor, listFederationLinks},
	{"GET", "federation-links/{vhost}", monitor, listFederationLinks},
	{"GET", "federation-links/state/down", monitor, listFailedFederationLinks},
	{"GET", "federation-links/{vhost}/state/down", monitor, listFailedFederationLinks},
	{"DELETE", "federation-links/vhost/{vhost}/{key}/{name}/restart", linkWatcher, restartFederationLink},

	{"GET", "link-definitions/{component}", linkWatcher, listLinkDefinitions},
	{"GET", "link-definitions/{component}/{vhost}", linkWatcher, listLinkDefinitions},
}

// linkWatcher admits those who monitor links, and those who may define them.
func linkWatcher(c *call) error {
	if policymaker(c) == nil {
		return nil
	}
	return monitor(c)
}

// LinkStatus is what a shovel and a federation link have in common.
type LinkStatus struct {
	Node string `json:"node"`
	// Timestamp is when the state began, in UTC.
	Timestamp string `json:"timestamp"`
	// LastError stays after the link has recovered.
	LastError        definitions.Text `json:"last_error,omitempty"`
	Pending          int              `json:"pending"`
	Forwarded        uint64           `json:"forwarded"`
	ForwardedDetails Rate             `json:"forwarded_details"`
}

func linkStatusOf(l *stats.Link) LinkStatus {
	s := LinkStatus{Node: l.Node, Timestamp: l.Since.UTC().Format(time.DateTime), LastError: definitions.Text(l.Error), Pending: l.Pending}
	s.Forwarded, s.ForwardedDetails = counted(l.Moved)
	return s
}

// presentError is empty for a link that has recovered.
func presentError(l *stats.Link) definitions.Text {
	if l.State == stats.LinkRunning {
		return ""
	}
	return definitions.Text(l.Error)
}

// uriOf returns the URI that a link dialled in some turn, or else the one that it means to.
func uriOf(l *stats.Link, turn int, detail string) definitions.Text {
	if turn < len(l.URIs) {
		return definitions.Text(l.URIs[turn])
	}
	return definitions.Text(l.Details[detail])
}

func replyLinks[T any](c *call, keep func(*stats.Link) bool, describe func(*stats.Link) T) error {
	if c.namesMissingVHost() {
		return errNotFound
	}
	return replyList(c, rowsOf(c.view().snapshot(stats.Links).Links, keep, describe), "")
}

// findLink returns the first link of the path's vhost that keep accepts, or nil.
func findLink(c *call, keep func(*stats.Link) bool) *stats.Link {
	links := c.view().snapshot(stats.Links).Links
	for i := range links {
		if keep(&links[i]) {
			return &links[i]
		}
	}
	return nil
}

// restartLink also starts one that was restored stopped, which only a policymaker may do.
func restartLink(c *call, keep func(*stats.Link) bool) error {
	found := findLink(c, keep)
	if found == nil || c.options.RestartLink == nil {
		return errNotFound
	}
	if p, defined := c.broker.Definitions.Lookup(parameterOf(found)).(*meta.Parameter); defined && p.Stopped {
		if err := policymaker(c); err != nil {
			return err
		}
		if err := c.broker.Definitions.StartLink(p.Key()); err != nil {
			return err
		}
		return c.response.noContent()
	}
	if !c.options.RestartLink(c.request.Context(), found.LinkID) {
		return errNotFound
	}
	return c.response.noContent()
}

// parameterOf returns the key of the shovel or the upstream that defines a link. A static shovel has none.
func parameterOf(l *stats.Link) meta.Key {
	switch {
	case l.Kind == stats.Shovel:
		return (&meta.Parameter{VHost: l.VHost, Component: definitions.Shovel, Name: l.Name}).Key()
	case isFederation(l):
		return (&meta.Parameter{VHost: l.VHost, Component: definitions.Upstream, Name: l.Details["upstream_parameter"]}).Key()
	}
	return meta.Key{}
}

// setByCaller completes a parameter that the caller sets. A link that is set anew runs. A policy can
// federate, and so keeps its user, whose rights its links may not exceed; an administrator's has no such bound.
func (r rights) setByCaller(p *meta.Parameter) *meta.Parameter {
	p.Stopped = false
	if p.Component == meta.PolicyComponent && !r.has(tagAdministrator) {
		p.User = r.author()
	}
	return p
}

// removeParameter deletes a parameter. With discard=true, the buffers of its links go too, whatever they hold.
func removeParameter(c *call, key meta.Key) error {
	if c.query.Get("discard") != "true" || c.options.PrepareDiscard == nil {
		return undefine(c, key)
	}
	if err := c.checkVersion(c.broker.Definitions.Lookup(key)); err != nil {
		return err
	}
	discard := c.options.PrepareDiscard(key)
	found, err := c.broker.Definitions.Undefine(key)
	if err != nil {
		return err
	}
	if !found {
		return errNotFound
	}
	if err = discard(c.request.Context()); err != nil {
		return &Error{http.StatusBadGateway, "bad_gateway", "It is deleted, but " + err.Error()}
	}
	return c.response.noContent()
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// redactedParameter hides passwords string by string, as JSON may have escaped any part of a URI.
func redactedParameter(p *meta.Parameter) definitions.Parameter {
	entry := definitions.ParameterOf(p)
	entry.Value = jsonString.ReplaceAllFunc(entry.Value, func(quoted []byte) []byte {
		var text string
		_ = json.Unmarshal(quoted, &text)              // The value was checked when it was stored.
		redacted, _ := json.Marshal(link.Redact(text)) // Any string can be written.
		return redacted
	})
	return entry
}

func listLinkDefinitions(c *call) error {
	if !definitions.IsLink(c.path.component) {
		return errNotFound
	}
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool {
		return p.Component == c.path.component && fits(c.path.vhost, p.VHost) && c.rights.mayObserve(p.VHost)
	}, redactedParameter)
}
