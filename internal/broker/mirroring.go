package broker

import (
	"errors"
	"math"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// defaultGroupSize is the fewest copies that survive a failure.
const defaultGroupSize = 3

// Replication is what a queue's arguments and policy ask for. The zero value is one copy.
type Replication struct {
	// It has a copy on every node if All is set, on the nodes with these Names, or else on Count nodes.
	All   bool
	Names []string
	Count int
	// Quorum says that it is never served from one node while it waits for the others.
	Quorum bool
	// Manual says that a new mirror takes only new messages until it is synchronised, BatchSize messages at a time.
	Manual    bool
	BatchSize int
}

// Wanted reports whether it asks for more than the queue's own node.
func (r *Replication) Wanted() bool { return r.All || len(r.Names) > 0 || r.Count > 1 }

func count(limit fsm.Limit, unset int) int {
	if !limit.Set {
		return unset
	}
	return int(min(limit.Value, math.MaxInt32))
}

func replicationOf(q *meta.Queue, policy message.Table) Replication {
	r := Replication{BatchSize: count(integer(policy, "ha-sync-batch-size"), 0)}
	if r.Quorum = q.Type == quorum; r.Quorum {
		r.Count = max(count(integer(q.Arguments, "x-quorum-initial-group-size"), defaultGroupSize), count(integer(policy, "target-group-size"), 0))
		return r
	}
	syncMode, _ := text(policy, "ha-sync-mode")
	r.Manual = syncMode != "automatic"
	switch mode, _ := text(policy, "ha-mode"); mode {
	case "all":
		r.All = true
	case "exactly":
		// Two voters survive no failure.
		if r.Count = count(integer(policy, "ha-params"), 1); r.Count == 2 {
			r.Count = defaultGroupSize
		}
	case "nodes":
		r.Names = nodeNames(policy)
	}
	return r
}

func nodeNames(policy message.Table) (names []string) {
	parameters, _ := policy.Get("ha-params")
	items, _ := parameters.AsArray()
	for _, item := range items {
		name, _ := item.AsString()
		names = append(names, name)
	}
	return names
}

// validateMirroring checks the keys that depend on each other.
func validateMirroring(policy message.Table) error {
	_, hasParameters := policy.Get("ha-params")
	mode, hasMode := text(policy, "ha-mode")
	switch {
	case mode == "all" && hasParameters:
		return errors.New(`ha-mode="all" does not take parameters`)
	case mode == "exactly" && integer(policy, "ha-params").Value < 1:
		return errors.New(`ha-mode="exactly" takes an integer of 1 or more as ha-params`)
	case mode == "nodes" && len(nodeNames(policy)) == 0:
		return errors.New(`ha-mode="nodes" takes a list of one or more node names as ha-params`)
	case !hasMode && hasParameters:
		return errors.New("ha-mode must be specified to specify ha-params")
	}
	return nil
}
