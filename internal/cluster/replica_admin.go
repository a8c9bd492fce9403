package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication"
)

// commandTimeout allows for a survivor that first fetches what the others have.
const commandTimeout = 4 * time.Minute

func (h *roamingHome) refusal(reason string) error { return &RefusedError{h.label + " " + reason} }

func (h *roamingHome) command(node string, order replication.Command, target string) error {
	ctx, cancel := context.WithTimeout(h.node.running, commandTimeout)
	defer cancel()
	if err := h.node.replicas.Command(ctx, h.log, node, order, target); err != nil {
		return h.refusal("refuses: " + err.Error())
	}
	return nil
}

// SyncMirrors has the running replicas that are behind fetch what they lack, or stop that.
func (n *Node) SyncMirrors(key meta.Key, start bool) error {
	h, err := n.homeOf(key)
	if err != nil {
		return err
	}
	order := replication.CancelSync
	if start {
		order = replication.Sync
	}
	// A policy that was set a moment ago has yet to add its mirrors.
	n.await(n.options.TickTime, func() bool {
		plan := h.Plan(nil)
		return !slices.ContainsFunc(plan.Wanted, func(node string) bool { return n.inContact(node) && !slices.Contains(plan.Holders, node) })
	})
	for node, s := range h.survey() {
		if s.Unsynchronised || s.Member.Node != "" && !s.Intact {
			err = errors.Join(err, h.command(node, order, ""))
		}
	}
	return err
}

// AddReplica pins a quorum queue or an exchange to its present nodes and one more.
func (n *Node) AddReplica(key meta.Key, node string) error {
	return n.pin(key, node, func(h *roamingHome, nodes []string, id string) ([]string, error) {
		if slices.Contains(nodes, id) {
			return nodes, nil
		} else if !n.inContact(id) {
			return nil, h.refusal(fmt.Sprintf("cannot get a replica on node %q, which is down", node))
		}
		return append(nodes, id), nil
	})
}

// RemoveReplica pins it to all of them but one. That copy stays until the others are whole.
func (n *Node) RemoveReplica(key meta.Key, node string) error {
	return n.pin(key, node, func(h *roamingHome, nodes []string, id string) ([]string, error) {
		if nodes = slices.DeleteFunc(nodes, func(other string) bool { return other == id }); len(nodes) == 0 {
			return nil, h.refusal(fmt.Sprintf("has its last replica on node %q", node))
		}
		return nodes, nil
	})
}

func (n *Node) pin(key meta.Key, node string, edit func(h *roamingHome, nodes []string, id string) ([]string, error)) error {
	h, err := n.homeOf(key)
	if err != nil {
		return err
	}
	member, err := n.named(node)
	if err != nil {
		return err
	} else if layout := h.layout.Load(); !layout.Quorum && !layout.OfExchange {
		return h.refusal("is a classic queue, whose mirrors follow its policy")
	}
	const attempts = 10
	for range attempts {
		next := h.layout.Load().Placement
		nodes := next.Pinned
		if len(nodes) == 0 {
			nodes = h.Plan(nil).Wanted
		}
		if next.Pinned, err = edit(h, slices.Clone(nodes), member.ID); err != nil || slices.Equal(next.Pinned, nodes) {
			return err
		} else if err = h.advance(next); !errors.Is(err, errPlacementChanged) {
			return err
		}
	}
	return h.refusal("keeps changing its members: try again")
}

// MoveLeader has a synchronised replica lead.
func (n *Node) MoveLeader(key meta.Key, node string) error {
	h, err := n.homeOf(key)
	if err != nil {
		return err
	}
	member, err := n.named(node)
	if err != nil {
		return err
	}
	switch leader, _ := n.replicas.FindLeader(n.running, h.log, h.layout.Load().Holders); {
	case leader == member.ID:
		return nil
	case leader == "":
		return h.refusal("has no leader")
	case !slices.Contains(h.layout.Load().Holders, member.ID):
		return h.refusal(fmt.Sprintf("has no replica on node %q", node))
	default:
		return h.command(leader, replication.HandOver, member.ID)
	}
}

// Rebalance moves leaders until no node leads two more queues than another that could, and returns how many it moved.
func (n *Node) Rebalance() (moved int, err error) {
	homes := n.replicated()
	surveys, led := surveyAll(homes), map[string]int{}
	leaders := make([]string, len(homes))
	for i, standings := range surveys {
		leaders[i] = replication.Leader(standings)
		led[leaders[i]]++
	}
	targets := slices.Clone(leaders)
	for improved := true; improved; {
		improved = false
		for i, from := range targets {
			to := from
			for _, node := range slices.Sorted(maps.Keys(surveys[i])) {
				if s := surveys[i][node]; s.Intact && s.Member.Voter && s.Missing == 0 && !s.Unfit && led[node] < led[to] {
					to = node
				}
			}
			if from != "" && led[to]+1 < led[from] {
				led[from]--
				led[to]++
				targets[i], improved = to, true
			}
		}
	}
	for i, h := range homes {
		if targets[i] == leaders[i] {
			continue
		} else if failure := h.command(leaders[i], replication.HandOver, targets[i]); failure == nil {
			moved++
		} else {
			err = cmp.Or(err, failure)
		}
	}
	return moved, err
}

// RecoverQueue makes a queue that cannot serve go on without what is out of reach. With
// a majority, its leader gives up the messages that it lacks. With none, one survivor's
// copy becomes the only one: the named node's, or else the longest.
func (n *Node) RecoverQueue(key meta.Key, node string) error {
	h, err := n.homeOf(key)
	if err != nil {
		return err
	}
	var chosen string
	if node != "" {
		member, err := n.named(node)
		if err != nil {
			return err
		}
		chosen = member.ID
	}
	if err = n.barrier(); err != nil {
		return fmt.Errorf("%w; if most of the cluster is lost for good, run warren cluster recover on a survivor", err)
	}
	var standings map[string]replication.Status
	var running, synchronised, voters int
	n.await(n.options.TickTime, func() bool {
		leader, _ := n.replicas.FindLeader(n.running, h.log, h.layout.Load().Holders)
		standings = h.survey()
		running, synchronised = countVoters(h.describe(standings).Members)
		voters = latestRoster(standings).Membership.Voters()
		return leader != "" || 2*running <= voters
	})
	if leader := replication.Leader(standings); standings[leader].LeaderEpoch != 0 || voters > 1 && 2*running > voters && synchronised > 0 {
		return h.refusal("has a majority and a synchronised replica, and needs no recovery")
	} else if leader != "" && standings[leader].Unsynchronised && (chosen == "" || chosen == leader) {
		return h.command(leader, replication.Promote, "")
	}
	for other, s := range standings {
		best := standings[chosen]
		if node == "" && (chosen == "" || cmp.Or(replication.CompareLogs(s, best), cmp.Compare(best.Missing, s.Missing)) > 0) {
			chosen = other
		}
	}
	if _, running := standings[chosen]; !running {
		return h.refusal("has no such running replica to recover from")
	}
	// An operator's list would keep it waiting for the nodes that are gone.
	if next := h.layout.Load().Placement; len(next.Pinned) > 0 {
		if next.Pinned = nil; h.advance(next) != nil {
			return h.refusal("is changing its members: try again")
		}
	}
	return h.command(chosen, replication.GoOnAlone, "")
}

// checkReplicasCanLose refuses to remove a node that a replicated queue cannot do without.
func (n *Node) checkReplicasCanLose(leaving *meta.Node) error {
	homes := slices.DeleteFunc(n.replicated(), func(h *roamingHome) bool {
		holders := h.layout.Load().Holders
		return len(holders) < 2 || !slices.Contains(holders, leaving.ID)
	})
	for i, standings := range surveyAll(homes) {
		running, synchronised := countVoters(slices.DeleteFunc(homes[i].describe(standings).Members, func(m Replica) bool { return m.Node == leaving.Name }))
		if 2*running <= latestRoster(standings).Membership.Voters() || synchronised == 0 {
			return homes[i].refusal(fmt.Sprintf("would be left with no majority or no synchronised replica without node %q: move or synchronise its replicas first, or force it", leaving.Name))
		}
	}
	return nil
}
