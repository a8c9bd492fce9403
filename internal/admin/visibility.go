package admin

import (
	"context"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

// view is the live figures as one user may see them, for the time of one request.
type view struct {
	ctx    context.Context
	source stats.Source
	rights rights
	// vhost is the path's, or empty for all.
	vhost string
}

// observe is how every route reads the live figures. Unless the user may watch
// everyone, the snapshot has nothing of other users' clients: no connection,
// channel or consumer, and no address of a queue's owner.
func (v view) observe(query stats.Query) *stats.Snapshot {
	s := v.source.Snapshot(v.ctx, query)
	if v.rights.has(tagMonitoring) {
		return s
	}
	s.Connections = slices.DeleteFunc(s.Connections, func(one stats.Connection) bool { return one.User != v.rights.principal.Name })
	s.Channels = slices.DeleteFunc(s.Channels, func(one stats.Channel) bool { return one.User != v.rights.principal.Name })
	s.Consumers = slices.DeleteFunc(s.Consumers, func(one stats.Consumer) bool { return one.User != v.rights.principal.Name })
	own := sync.OnceValue(v.ownConnections)
	for i := range s.Queues {
		if q := &s.Queues[i]; q.Owner != "" && !own()[q.Owner] {
			q.Owner = ""
		}
	}
	return s
}

// ownConnections returns the names of the connections that the user may see.
func (v view) ownConnections() map[string]bool {
	names := map[string]bool{}
	for _, connection := range v.snapshot(stats.Connections).Connections {
		names[connection.Name] = true
	}
	return names
}

// snapshot is observe for the path's vhost, or for all.
func (v view) snapshot(parts stats.Parts) *stats.Snapshot {
	return v.observe(stats.Query{Parts: parts, VHost: v.vhost})
}

// everyonesClients is for the routes of one connection or channel, which refuse another user's themselves.
func (v view) everyonesClients(parts stats.Parts) *stats.Snapshot {
	return v.source.Snapshot(v.ctx, stats.Query{Parts: parts, VHost: v.vhost})
}

// describeParameter shows a link's passwords only to the user who defined it, and to administrators.
func (r rights) describeParameter(p *meta.Parameter) definitions.Parameter {
	if definitions.IsLink(p.Component) && p.User != r.author() && !r.has(tagAdministrator) {
		return redactedParameter(p)
	}
	return definitions.ParameterOf(p)
}
