package admin

import (
	"encoding/json"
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
	return replyList(c, rowsOf(c.snapshot(stats.Links).Links, keep, describe), "")
}

// findLink returns the first link of the path's vhost that keep accepts, or nil.
func (c *call) findLink(keep func(*stats.Link) bool) *stats.Link {
	links := c.snapshot(stats.Links).Links
	for i := range links {
		if keep(&links[i]) {
			return &links[i]
		}
	}
	return nil
}

func (c *call) restartLink(keep func(*stats.Link) bool) error {
	found := c.findLink(keep)
	if found == nil || c.options.RestartLink == nil || !c.options.RestartLink(c.request.Context(), found.LinkID) {
		return errNotFound
	}
	return c.noContent()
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
	if !definitions.IsLink(c.component) {
		return errNotFound
	}
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool {
		return p.Component == c.component && fits(c.vhost, p.VHost) && c.mayObserve(p.VHost)
	}, redactedParameter)
}
