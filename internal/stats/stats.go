// Package stats is what a running cluster reports about itself.
//
// Each node counts what its own clients do, and knows the depth of the queues
// that it serves. A Collector adds the nodes' reports up when it is asked, and
// keeps recent totals to work out rates. Nothing runs while nobody asks.
package stats

import (
	"context"
	"errors"
)

// Source answers for the whole cluster.
type Source interface {
	// Snapshot leaves out the nodes that do not answer soon, and lists them as not running.
	Snapshot(ctx context.Context, query Query) *Snapshot
	// CloseConnection disconnects a client of any node, or returns ErrNoSuchConnection.
	CloseConnection(ctx context.Context, name, reason string) error
}

// ErrNoSuchConnection reports a name that no node in reach has.
var ErrNoSuchConnection = errors.New("there is no such connection")

// Parts is a set of a snapshot's lists.
type Parts uint16

// The parts of a snapshot.
const (
	Nodes Parts = 1 << iota
	Connections
	Channels
	Consumers
	Queues
	Exchanges
	// VHosts also fills Snapshot.Total.
	VHosts
	Links
	// Flows adds those of the channels and the queues and, to a local snapshot, Snapshot.Traffic.
	Flows
	// Heads has each queue look at its oldest message, which may take a read.
	Heads
	Audit
)

// Has reports whether any of some parts is in the set.
func (p Parts) Has(some Parts) bool { return p&some != 0 }

// Query says what a snapshot is to have.
type Query struct {
	Parts Parts
	// VHost, if set, keeps all but the nodes to one virtual host.
	VHost string
	// Queue, if set with VHost, keeps the queues and the consumers to one queue.
	Queue string
	// Local has this node's figures alone, and only the queues that it serves, with all their replicas.
	Local bool
	// Past asks for that of Queue, or else of the totals of all virtual hosts.
	Past bool
	// Raw does without rates and order.
	Raw bool
}

// Covers reports whether the query takes in a virtual host.
func (q Query) Covers(vhost string) bool { return q.VHost == "" || q.VHost == vhost }

// CoversQueue reports whether the query takes in a queue.
func (q Query) CoversQueue(vhost, name string) bool {
	return q.Covers(vhost) && (q.Queue == "" || q.Queue == name)
}

// Snapshot is the state at about one moment. Each list is in order of virtual host and name.
type Snapshot struct {
	Nodes       []Node
	Connections []Connection
	Channels    []Channel
	Consumers   []Consumer
	Links       []Link
	// Readers come with the queues, and include those of a stream that a local snapshot leaves out.
	Readers []Reader
	// Queues, Exchanges and VHosts have all that are declared, the default exchanges too.
	Queues    []Queue
	Exchanges []Exchange
	VHosts    []VHost
	Past      Past
	// Elsewhere has the queues that a local snapshot leaves out, if this node has a replica or its clients have used them.
	Elsewhere []Queue
	Traffic   *Traffic
	// Audit has the latest first.
	Audit []AuditEntry
	// Total is the sum of VHosts, and has the counters of deleted ones too. It has no name.
	Total VHost
}
