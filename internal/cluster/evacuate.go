package cluster

import (
	"cmp"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/internal/cluster/placement"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication"
)

// MoveQueue starts to move a queue that has one copy to another node, with its messages. It serves meanwhile.
func (a *ReplicaAdmin) MoveQueue(key meta.Key, name string) error {
	log, node, err := a.findWithNode(key, name)
	switch {
	case err != nil:
		return err
	case !isSingle(log):
		return refuseFor(log, "is replicated: move its leader, or change its members")
	case !a.peers.InContact(node):
		return refuseFor(log, "cannot move to node %q, which is down", name)
	}
	return moveTo(log, node)
}

// isSingle reports whether a log is meant to have one copy. It has two while it moves.
func isSingle(log *placement.Log) bool {
	layout := log.Layout()
	return len(layout.Names) == 0 && !layout.All && log.Plan(nil).Size == 1
}

func moveTo(log *placement.Log, node string) error {
	next := log.Layout().Placement
	next.Pinned = []string{node}
	return log.Store(next)
}

// Evacuation is how far other nodes have taken over from this one.
type Evacuation struct {
	// Pending counts the queues that they are about to serve, and Left names those that they cannot.
	Pending int
	Left    []string
}

// Evacuate hands over the queues that this node leads and, if asked, starts to move those that only it has. It can be repeated.
// The nodes with some names get none.
func (a *ReplicaAdmin) Evacuate(moveQueues bool, spared []string) (e Evacuation) {
	self := a.metadata.self
	var takers []string
	for _, m := range a.metadata.members() {
		if m.ID != self && a.peers.InContact(m.ID) && !slices.Contains(spared, m.Name) {
			takers = append(takers, m.ID)
		}
	}
	var replicated []*placement.Log
	for _, log := range a.logs.All() {
		switch {
		case !slices.Contains(log.Layout().Holders, self):
		case !isSingle(log):
			replicated = append(replicated, log)
		case a.isMovingAway(log, takers, moveQueues):
			e.Pending++
		default:
			e.Left = append(e.Left, log.Label())
		}
	}
	a.handOver(replicated, takers, &e)
	slices.Sort(e.Left)
	return e
}

// isMovingAway begins the move, if it may and there is somewhere to go.
func (a *ReplicaAdmin) isMovingAway(log *placement.Log, takers []string, mayBegin bool) bool {
	if wanted := log.Plan(nil).Wanted; len(wanted) == 1 && wanted[0] != a.metadata.self {
		return a.peers.InContact(wanted[0])
	}
	if !mayBegin || len(takers) == 0 {
		return false
	}
	to := slices.MinFunc(takers, func(x, y string) int {
		return cmp.Compare(replication.Affinity(log.ID(), x), replication.Affinity(log.ID(), y))
	})
	return moveTo(log, to) == nil
}

// handOver gives each group that this node leads to the member that leads the fewest.
func (a *ReplicaAdmin) handOver(logs []*placement.Log, takers []string, e *Evacuation) {
	self, groups, led := a.metadata.self, a.probeAll(logs), map[string]int{}
	for _, group := range groups {
		led[replication.Leader(group)]++
	}
	var handing errgroup.Group
	handing.SetLimit(maxProbes)
	for i, group := range groups {
		if replication.Leader(group) != self {
			continue
		}
		able := slices.DeleteFunc(slices.Clone(takers), func(node string) bool { return !couldLead(group[node]) })
		if len(able) == 0 {
			e.Left = append(e.Left, logs[i].Label())
			continue
		}
		to := slices.MinFunc(able, func(x, y string) int { return cmp.Compare(led[x], led[y]) })
		led[to]++
		e.Pending++
		handing.Go(func() error { return a.command(logs[i], self, replication.HandOver, to) })
	}
	_ = handing.Wait() // The next call finds any that failed.
}

func couldLead(s replication.Status) bool {
	return s.Intact && s.Member.Voter && s.Missing == 0 && !s.Unfit
}
