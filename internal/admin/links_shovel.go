package admin

import (
	"encoding/json"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

const shovelProtocol = "amqp091"

// Shovel is a shovel's status.
type Shovel struct {
	Name  definitions.Text `json:"name"`
	VHost definitions.Text `json:"vhost,omitempty"`
	// Type is "dynamic" or "static".
	Type          string           `json:"type"`
	State         string           `json:"state"`
	BlockedStatus string           `json:"blocked_status,omitempty"`
	Reason        definitions.Text `json:"reason,omitempty"`
	LinkStatus
	SourceURI           definitions.Text `json:"src_uri,omitempty"`
	SourceProtocol      string           `json:"src_protocol"`
	SourceQueue         definitions.Text `json:"src_queue,omitempty"`
	SourceExchange      definitions.Text `json:"src_exchange,omitempty"`
	SourceKey           definitions.Text `json:"src_exchange_key,omitempty"`
	DestinationURI      definitions.Text `json:"dest_uri,omitempty"`
	DestinationProtocol string           `json:"dest_protocol"`
	DestinationQueue    definitions.Text `json:"dest_queue,omitempty"`
	DestinationExchange definitions.Text `json:"dest_exchange,omitempty"`
	DestinationKey      definitions.Text `json:"dest_exchange_key,omitempty"`
	// Component and Value are the parameter's, with no password. Only the route of one shovel has them.
	Component string          `json:"component,omitempty"`
	Value     json.RawMessage `json:"value,omitempty"`
	// SourceMessages is there too, if the source is a queue of this broker that the user may observe.
	SourceMessages *int `json:"source_messages,omitzero"`
}

func describeShovel(l *stats.Link) Shovel {
	detail := func(key string) definitions.Text { return definitions.Text(l.Details[key]) }
	s := Shovel{
		Name: definitions.Text(l.Name), VHost: definitions.Text(l.VHost), Type: "dynamic", State: l.State, Reason: presentError(l), LinkStatus: linkStatusOf(l),
		SourceURI: uriOf(l, 0, "src_uri"), SourceProtocol: shovelProtocol,
		SourceQueue: detail("src_queue"), SourceExchange: detail("src_exchange"), SourceKey: detail("src_exchange_key"),
		DestinationURI: uriOf(l, 1, "dest_uri"), DestinationProtocol: shovelProtocol,
		DestinationQueue: detail("dest_queue"), DestinationExchange: detail("dest_exchange"), DestinationKey: detail("dest_exchange_key"),
	}
	if l.Kind == stats.StaticShovel {
		s.Type = "static"
	}
	if l.State == stats.LinkRunning || l.State == stats.LinkBlocked {
		s.BlockedStatus = l.State
	}
	return s
}

func (p path) namesShovel(l *stats.Link) bool {
	return (l.Kind == stats.Shovel || l.Kind == stats.StaticShovel) && fits(p.name, l.Name)
}

func listShovels(c *call) error { return replyLinks(c, c.path.namesShovel, describeShovel) }

// getShovel answers for a shovel that is defined, even before a node has taken it up.
func getShovel(c *call) error {
	parameter, defined := c.broker.Definitions.Lookup(c.path.parameterKey(definitions.Shovel)).(*meta.Parameter)
	found := findLink(c, c.path.namesShovel)
	if found == nil && !defined {
		return errNotFound
	}
	shovel := Shovel{Name: definitions.Text(c.path.name), VHost: definitions.Text(c.path.vhost), Type: "dynamic", State: stats.LinkStarting}
	if found != nil {
		shovel = describeShovel(found)
	}
	if found != nil {
		shovel.SourceMessages = sourceDepth(c, found)
	}
	if defined {
		shovel.Component, shovel.Value = definitions.Shovel, redactedParameter(parameter).Value
	}
	return replyObject(c, shovel, "")
}

// sourceDepth returns nil if it is unknown.
func sourceDepth(c *call, l *stats.Link) *int {
	vhost, name := l.Details[link.LocalSourceVHost], l.Details[link.LocalSourceQueue]
	if name == "" || !c.rights.mayObserve(vhost) {
		return nil
	}
	queues := c.view().observe(stats.Query{Parts: stats.Queues, VHost: vhost, Queue: name, Raw: true}).Queues
	if len(queues) == 0 || queues[0].State == stats.Down {
		return nil
	}
	return new(queues[0].Depth.Total())
}

func deleteShovel(c *call) error { return removeParameter(c, c.path.parameterKey(definitions.Shovel)) }

func restartShovel(c *call) error {
	return restartLink(c, c.path.namesShovel)
}
