package stats

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/message"
)

// Reporter is a part of a node that has figures. It waits for no client and no other node.
type Reporter interface {
	// Report adds what the query asks for. It leaves the rates at zero.
	Report(query Query, report *Report)
}

// Catalog is the Reporter that knows what is declared.
type Catalog interface {
	// Declared lists the queues, exchanges and virtual hosts, without their figures. A queue's Node is an ID.
	Declared(query Query) *Snapshot
}

// Closer is the Reporter that has connections.
type Closer interface {
	// CloseConnection reports whether it has one by that name.
	CloseConnection(name, reason string) bool
}

// Cluster is the other nodes. Its methods do without those that have not answered when the context ends.
type Cluster interface {
	// Members has each node's name and type, by ID.
	Members() map[string]Node
	// Reports returns the others' Collector.Report.
	Reports(ctx context.Context, query Query) []*Report
	// Placements has the durable queues that the query covers.
	Placements(ctx context.Context, query Query) map[Key]Placement
	// CloseConnection reports whether another node had one by that name.
	CloseConnection(ctx context.Context, name, reason string) bool
}

// Key names a queue or an exchange.
type Key struct{ VHost, Name string }

// Placement is where a durable queue is.
type Placement struct {
	// First names the first node that holds it.
	First    string
	Replicas []Replica
	// Own is this node's replica, if it has one.
	Own *Raft
}

// Report is one node's share of a snapshot. It leaves out the queues and exchanges that it knows nothing of.
type Report struct {
	// Past is empty unless the query asks for it.
	Past        Past
	Node        Node
	Connections []Connection
	Channels    []Channel
	Consumers   []Consumer
	Links       []Link
	Readers     []Reader
	Queues      []QueueShare
	Exchanges   []Exchange
	// VHosts is by name. The empty name has the counters of those that were deleted.
	VHosts map[string]*VHost
	// Traffic is nil unless a local query asks for Flows.
	Traffic *Traffic
	Audit   []AuditEntry
}

// VHost returns a virtual host's entry, which it adds if need be.
func (r *Report) VHost(name string) *VHost {
	if r.VHosts[name] == nil {
		if r.VHosts == nil {
			r.VHosts = map[string]*VHost{}
		}
		r.VHosts[name] = &VHost{Name: name}
	}
	return r.VHosts[name]
}

// QueueShare is what one node knows of a queue.
// Its tags, and those of Depth and Counter, keep an idle queue to a few bytes between nodes.
type QueueShare struct {
	Key
	// Serves says that the node serves it. Otherwise Depth is a replica's, or empty.
	Serves bool `cbor:",omitzero"`
	Depth
	IdleSince time.Time `cbor:",omitzero"`
	Owner     string    `cbor:",omitzero"`
	// Messages counts what the node's own clients did.
	Messages Messages `cbor:",omitzero"`
	// Exits counts what left while the node served it.
	Exits   Exits   `cbor:",omitzero"`
	Stream  Stream  `cbor:",omitzero"`
	Service Service `cbor:",omitzero"`
	Flows   []Flow  `cbor:",omitzero"`
}

// Tally counts events. Any goroutine may use it.
type Tally [Events]atomic.Uint64

// Add counts a batch of events.
func (t *Tally) Add(event Event, count int) {
	if count > 0 {
		t[event].Add(uint64(count))
	}
}

// Read returns the counts so far.
func (t *Tally) Read() (m Messages) {
	for event := range t {
		m[event].Count = t[event].Load()
	}
	return m
}

// MarshalBinary implements encoding.BinaryMarshaler, by which a table travels between nodes.
func (t Table) MarshalBinary() ([]byte, error) { return message.AppendTable(nil, t.Table), nil }

// UnmarshalBinary implements encoding.BinaryUnmarshaler.
func (t *Table) UnmarshalBinary(raw []byte) (err error) {
	t.Table, err = message.DecodeTable(bytes.Clone(raw))
	return err
}
