package admin

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
)

// FederationLink is the status of one exchange's or queue's link to one upstream.
type FederationLink struct {
	// ID stays the same across restarts and nodes.
	ID    string           `json:"id"`
	VHost definitions.Text `json:"vhost"`
	// Type is "exchange" or "queue", and Name that of either.
	Type             string           `json:"type"`
	Name             definitions.Text `json:"name"`
	Exchange         definitions.Text `json:"exchange,omitempty"`
	UpstreamExchange definitions.Text `json:"upstream_exchange,omitempty"`
	Queue            definitions.Text `json:"queue,omitempty"`
	UpstreamQueue    definitions.Text `json:"upstream_queue,omitempty"`
	ConsumerTag      definitions.Text `json:"consumer_tag,omitempty"`
	Upstream         definitions.Text `json:"upstream"`
	URI              definitions.Text `json:"uri"`
	Status           string           `json:"status"`
	Error            definitions.Text `json:"error,omitempty"`
	LinkStatus
}

func federationID(l *stats.Link) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%v %q %q %q", l.Kind, l.VHost, l.Name, l.Upstream))
	return fmt.Sprintf("%x", sum[:8])
}

func describeFederationLink(l *stats.Link) FederationLink {
	detail := func(key string) definitions.Text { return definitions.Text(l.Details[key]) }
	f := FederationLink{
		ID: federationID(l), VHost: definitions.Text(l.VHost), Name: definitions.Text(l.Name), Upstream: definitions.Text(l.Upstream),
		URI: uriOf(l, 0, "uri"), ConsumerTag: detail("consumer_tag"), Status: l.State, Error: presentError(l), LinkStatus: linkStatusOf(l),
	}
	if l.Kind == stats.FederatedQueue {
		f.Type, f.Queue, f.UpstreamQueue = "queue", f.Name, cmp.Or(detail("upstream_queue"), f.Name)
	} else {
		f.Type, f.Exchange, f.UpstreamExchange = "exchange", f.Name, cmp.Or(detail("upstream_exchange"), f.Name)
	}
	if l.State == stats.LinkTerminated {
		f.Status = "error"
	}
	return f
}

func isFederation(l *stats.Link) bool {
	return l.Kind == stats.FederatedExchange || l.Kind == stats.FederatedQueue
}

func listFederationLinks(c *call) error { return replyLinks(c, isFederation, describeFederationLink) }

func listFailedFederationLinks(c *call) error {
	return replyLinks(c, func(l *stats.Link) bool { return isFederation(l) && presentError(l) != "" }, describeFederationLink)
}

// restartFederationLink ignores the node in the path, as the link may have moved since it was listed.
func restartFederationLink(c *call) error {
	return restartLink(c, func(l *stats.Link) bool { return isFederation(l) && federationID(l) == c.path.key })
}
