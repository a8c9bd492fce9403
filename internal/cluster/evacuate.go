package cluster

import (
	"cmp"
	"maps"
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
func (a *ReplicaAdmin) Evacuate(moveQueues bool) (e Evacuation) {
	self := a.metadata.self
	var replicated []*placement.Log
	for _, log := range a.logs.All() {
		switch {
		case !slices.Contains(log.Layout().Holders, self):
		case !isSingle(log):
			replicated = append(replicated, log)
		case a.isMovingAway(log, self, moveQueues):
			e.Pending++
		default:
			e.Left = append(e.Left, log.Label())
		}
	}
	a.handOver(replicated, self, &e)
	slices.Sort(e.Left)
	return e
}

// isMovingAway begins the move, if it may and there is somewhere to go.
func (a *ReplicaAdmin) isMovingAway(log *placement.Log, self string, mayBegin bool) bool {
	if wanted := log.Plan(nil).Wanted; len(wanted) == 1 && wanted[0] != self {
		return a.peers.InContact(wanted[0])
	}
	others := slices.DeleteFunc(slices.Clone(a.metadata.members()), func(m *meta.Node) bool { return m.ID == self || !a.peers.InContact(m.ID) })
	if !mayBegin || len(others) == 0 {
		return false
	}
	to := slices.MinFunc(others, func(x, y *meta.Node) int {
		return cmp.Compare(replication.Affinity(log.ID(), x.ID), replication.Affinity(log.ID(), y.ID))
	})
	return moveTo(log, to.ID) == nil
}

// handOver gives each group that this node leads to the member that leads the fewest.
func (a *ReplicaAdmin) handOver(logs []*placement.Log, self string, e *Evacuation) {
	groups, led := a.probeAll(logs), map[string]int{}
	for _, group := range groups {
		led[replication.Leader(group)]++
	}
	var handing errgroup.Group
	handing.SetLimit(maxProbes)
	for i, group := range groups {
		if replication.Leader(group) != self {
			continue
		}
		able := slices.DeleteFunc(slices.Sorted(maps.Keys(group)), func(node string) bool { return node == self || !couldLead(group[node]) })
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
