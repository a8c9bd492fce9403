package policy

import (
	"errors"
	"math"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// defaultGroupSize is the fewest copies that survive a failure.
const defaultGroupSize = 3

// Replication is the copies that a queue's arguments and policy ask for. The zero value is one copy.
type Replication struct {
	// It has a copy on every node if All is set, on the nodes with these Names, or else on Count nodes.
	All   bool
	Names []string
	Count int
	// Quorum says that it is never served from one node while it waits for the others.
	Quorum bool
	// Stream says that it is one. It is replicated as a quorum queue is.
	Stream bool
	// Manual says that a new mirror takes only new messages until it is synchronised, BatchSize messages at a time.
	Manual    bool
	BatchSize int
}

// Wanted reports whether it asks for more than the queue's own node.
func (r *Replication) Wanted() bool { return r.All || len(r.Names) > 0 || r.Count > 1 }

func replicationOf(q *meta.Queue, definition message.Table) Replication {
	if q.Type == Stream {
		// By default it is on every node, so that each can serve its own readers.
		count := countIn(q.Arguments, "x-initial-cluster-size", countIn(definition, "initial-cluster-size", math.MaxInt32))
		return Replication{Quorum: true, Stream: true, Count: count}
	}
	r := Replication{Quorum: q.Type == Quorum, BatchSize: countIn(definition, "ha-sync-batch-size", 0)}
	if r.Quorum {
		initial := countIn(q.Arguments, "x-quorum-initial-group-size", defaultGroupSize)
		r.Count = max(initial, countIn(definition, "target-group-size", 0))
		return r
	}
	syncMode, _ := definition.Text("ha-sync-mode")
	r.Manual = syncMode != "automatic"
	switch mode, _ := definition.Text("ha-mode"); mode {
	case "all":
		r.All = true
	case "exactly":
		r.Count = countIn(definition, "ha-params", 1)
		if r.Count == 2 {
			r.Count = defaultGroupSize // Two voters survive no failure.
		}
	case "nodes":
		r.Names = nodeNames(definition)
	}
	return r
}

func countIn(t message.Table, name string, ifUnset int) int {
	count, set := t.Int(name)
	if !set {
		return ifUnset
	}
	return int(min(count, math.MaxInt32))
}

func nodeNames(definition message.Table) (names []string) {
	parameters, _ := definition.Get("ha-params")
	items, _ := parameters.AsArray()
	for _, item := range items {
		name, _ := item.AsString()
		names = append(names, name)
	}
	return names
}

// checkMirroring checks the keys of a policy that depend on each other.
func checkMirroring(definition message.Table) error {
	_, hasParameters := definition.Get("ha-params")
	mode, hasMode := definition.Text("ha-mode")
	switch {
	case mode == "all" && hasParameters:
		return errors.New(`ha-mode="all" does not take parameters`)
	case mode == "exactly" && limitIn(definition, "ha-params").Value < 1:
		return errors.New(`ha-mode="exactly" takes an integer of 1 or more as ha-params`)
	case mode == "nodes" && len(nodeNames(definition)) == 0:
		return errors.New(`ha-mode="nodes" takes a list of one or more node names as ha-params`)
	case !hasMode && hasParameters:
		return errors.New("ha-mode must be specified to specify ha-params")
	}
	return nil
}
