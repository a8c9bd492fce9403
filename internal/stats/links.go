package stats

import (
	"slices"
	"time"
)

// LinkKind is a kind of link between brokers.
type LinkKind string

// The kinds.
const (
	Shovel            LinkKind = "shovel"
	StaticShovel      LinkKind = "static-shovel"
	FederatedExchange LinkKind = "federated-exchange"
	FederatedQueue    LinkKind = "federated-queue"
)

// A link's states. One that is blocked is connected, and its destination does not take its messages.
const (
	LinkStarting   = "starting"
	LinkRunning    = "running"
	LinkBlocked    = "blocked"
	LinkTerminated = "terminated"
)

// LinkID names a link. Name is a shovel's, or else that of the exchange or queue which is federated from Upstream.
type LinkID struct {
	Kind                  LinkKind
	VHost, Name, Upstream string
}

// Link is the status of one, from the node that runs it. It has no password.
type Link struct {
	LinkID
	Node, State string
	// Error is the last, also if it has recovered since.
	Error string
	// Since is when its state last changed.
	Since time.Time
	// URIs are those that it last connected to, its source first.
	URIs    []string
	Details map[string]string
	Moved   Counter
	// Pending counts the messages that it has taken and not yet acked.
	Pending int
}

// linkRestarter is a Reporter that runs links.
type linkRestarter interface {
	// Restart reports whether it has the link.
	Restart(id LinkID) bool
}

func (id LinkID) key() Key {
	return Key{id.VHost, id.Name + "\x00" + id.Upstream + "\x00" + string(id.Kind)}
}

// RestartOwnLink restarts a link of this node, and reports whether it has that one.
func (c *Collector) RestartOwnLink(id LinkID) bool {
	return slices.ContainsFunc(c.options.Local, func(reporter Reporter) bool {
		restarter, ok := reporter.(linkRestarter)
		return ok && restarter.Restart(id)
	})
}
