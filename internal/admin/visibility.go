package admin

import (
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

// observe is how every route reads the live figures. Unless the user may watch
// everyone, the snapshot has nothing of other users' clients: no connection,
// channel or consumer, and no address of a queue's owner.
func (c *call) observe(query stats.Query) *stats.Snapshot {
	s := c.options.Stats.Snapshot(c.request.Context(), query)
	if c.has(tagMonitoring) {
		return s
	}
	s.Connections = slices.DeleteFunc(s.Connections, func(one stats.Connection) bool { return one.User != c.caller.Name })
	s.Channels = slices.DeleteFunc(s.Channels, func(one stats.Channel) bool { return one.User != c.caller.Name })
	s.Consumers = slices.DeleteFunc(s.Consumers, func(one stats.Consumer) bool { return one.User != c.caller.Name })
	own := sync.OnceValue(c.ownConnections)
	for i := range s.Queues {
		if q := &s.Queues[i]; q.Owner != "" && !own()[q.Owner] {
			q.Owner = ""
		}
	}
	return s
}

// ownConnections returns the names of the connections that the user may see.
func (c *call) ownConnections() map[string]bool {
	names := map[string]bool{}
	for _, connection := range c.snapshot(stats.Connections).Connections {
		names[connection.Name] = true
	}
	return names
}

// snapshot is observe for the path's vhost, or for all.
func (c *call) snapshot(parts stats.Parts) *stats.Snapshot {
	return c.observe(stats.Query{Parts: parts, VHost: c.vhost})
}

// everyonesClients is for the routes of one connection or channel, which refuse another user's themselves.
func (c *call) everyonesClients(parts stats.Parts) *stats.Snapshot {
	return c.options.Stats.Snapshot(c.request.Context(), stats.Query{Parts: parts, VHost: c.vhost})
}

// describeParameter shows a link's passwords only to the user who defined it, and to administrators.
func (c *call) describeParameter(p *meta.Parameter) definitions.Parameter {
	if definitions.IsLink(p.Component) && p.User != c.caller.Name && !c.has(tagAdministrator) {
		return redactedParameter(p)
	}
	return definitions.ParameterOf(p)
}
