package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/placement"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/replication/raftcore"
)

// ErrNoSuchQueue reports a key that names no durable queue and no durable delaying exchange.
var ErrNoSuchQueue = errors.New("there is no such durable queue")

const (
	// commandTimeout allows for a survivor that first fetches what the others have.
	commandTimeout = 4 * time.Minute
	// maxProbes bounds the queues that one listing asks about at once.
	maxProbes = 32
)

// ReplicaAdmin shows and changes where the messages of durable queues and delaying exchanges are. A refusal is a *RefusedError.
type ReplicaAdmin struct {
	env      *env
	metadata *metadata
	peers    *mesh.Peers
	proposer *proposer
	logs     *placement.Logs
}

func refuseFor(log *placement.Log, format string, args ...any) error {
	return &RefusedError{log.Label() + " " + fmt.Sprintf(format, args...)}
}

func (a *ReplicaAdmin) find(key meta.Key) (*placement.Log, error) {
	id, durable := meta.DurableLog(a.metadata.get(key))
	if log := a.logs.Get(id); durable && log != nil {
		return log, nil
	}
	return nil, fmt.Errorf("%w: %s", ErrNoSuchQueue, broker.Describe(key))
}

// findWithNode also returns the ID of the member with a name.
func (a *ReplicaAdmin) findWithNode(key meta.Key, name string) (log *placement.Log, node string, err error) {
	if log, err = a.find(key); err != nil {
		return nil, "", err
	}
	member, err := a.metadata.memberNamed(name)
	if err != nil {
		return nil, "", err
	}
	return log, member.ID, nil
}

// replicated returns the logs that have, or should have, more than one copy, in order of name.
func (a *ReplicaAdmin) replicated() []*placement.Log {
	logs := slices.DeleteFunc(a.logs.All(), func(log *placement.Log) bool {
		layout := log.Layout()
		return len(layout.Holders) < 2 && !layout.Wanted() && !layout.Quorum
	})
	slices.SortFunc(logs, func(a, b *placement.Log) int {
		x, y := a.Layout(), b.Layout()
		return cmp.Or(strings.Compare(x.VHost, y.VHost), strings.Compare(x.Name, y.Name))
	})
	return logs
}

func (a *ReplicaAdmin) probe(log *placement.Log) groupStatus {
	return a.logs.Replicas.Probe(a.env.running, log.ID(), log.Layout().Holders)
}

func (a *ReplicaAdmin) probeAll(logs []*placement.Log) []groupStatus {
	statuses := make([]groupStatus, len(logs))
	var group errgroup.Group
	group.SetLimit(maxProbes)
	for i, log := range logs {
		group.Go(func() error {
			statuses[i] = a.probe(log)
			return nil
		})
	}
	_ = group.Wait() // None fails.
	return statuses
}

func (a *ReplicaAdmin) findLeader(log *placement.Log) string {
	node, _ := a.logs.Replicas.FindLeader(a.env.running, log.ID(), log.Layout().Holders)
	return node
}

func (a *ReplicaAdmin) command(log *placement.Log, node string, command replication.Command, target string) error {
	ctx, cancel := context.WithTimeout(a.env.running, commandTimeout)
	defer cancel()
	if err := a.logs.Replicas.Command(ctx, log.ID(), node, command, target); err != nil {
		return refuseFor(log, "refuses: %v", err)
	}
	return nil
}

func (a *ReplicaAdmin) describe(log *placement.Log, statuses groupStatus) Replicas {
	layout, latest, leader := log.Layout(), statuses.latest(), replication.Leader(statuses)
	r := Replicas{VHost: layout.VHost, Name: layout.Name, Type: "classic", Term: raftcore.Elections(latest.Term), Wanted: log.Plan(nil).Size}
	switch {
	case layout.OfExchange:
		r.Type = "exchange"
	case layout.Stream:
		r.Type = "stream"
	case layout.Quorum:
		r.Type = "quorum"
	}
	for _, node := range layout.Holders {
		member := a.metadata.member(node)
		if member == nil {
			continue
		}
		replica := statuses.describe(node, len(layout.Holders))
		replica.Node, replica.Zone = member.Name, member.Zone
		r.Members = append(r.Members, replica)
		if node == leader && statuses[node].LeaderEpoch != 0 {
			r.Leader = member.Name
		}
	}
	slices.SortFunc(r.Members, func(a, b Replica) int { return strings.Compare(a.Node, b.Node) })
	r.assess(max(latest.Membership.Voters(), 1))
	return r
}

// Replicas asks the nodes that hold a queue's messages, or an exchange's.
func (a *ReplicaAdmin) Replicas(key meta.Key) (Replicas, error) {
	log, err := a.find(key)
	if err != nil {
		return Replicas{}, err
	}
	return a.describe(log, a.probe(log)), nil
}

// AllReplicas is Replicas for all that are replicated.
func (a *ReplicaAdmin) AllReplicas() []Replicas {
	logs := a.replicated()
	all := make([]Replicas, len(logs))
	for i, statuses := range a.probeAll(logs) {
		all[i] = a.describe(logs[i], statuses)
	}
	return all
}

// SyncMirrors has the running replicas that are unsynchronised fetch what they lack, or stop that.
func (a *ReplicaAdmin) SyncMirrors(key meta.Key, start bool) error {
	log, err := a.find(key)
	if err != nil {
		return err
	}
	command := replication.CancelSync
	if start {
		command = replication.Sync
	}
	// A policy that was set a moment ago has yet to add its mirrors.
	a.env.await(a.env.tick, func() bool {
		plan := log.Plan(nil)
		return !slices.ContainsFunc(plan.Wanted, func(node string) bool { return a.peers.InContact(node) && !slices.Contains(plan.Holders, node) })
	})
	for node, s := range a.probe(log) {
		if stillJoining := s.Member.Node != "" && !s.Intact; s.Unsynchronised || stillJoining {
			err = errors.Join(err, a.command(log, node, command, ""))
		}
	}
	return err
}

// AddReplica pins a quorum queue or an exchange to its present nodes and one more.
func (a *ReplicaAdmin) AddReplica(key meta.Key, name string) error {
	log, node, err := a.findWithNode(key, name)
	if err != nil {
		return err
	}
	return pin(log, func(nodes []string) ([]string, error) {
		if slices.Contains(nodes, node) {
			return nodes, nil
		}
		if !a.peers.InContact(node) {
			return nil, refuseFor(log, "cannot get a replica on node %q, which is down", name)
		}
		return append(nodes, node), nil
	})
}

// RemoveReplica pins it to all of them but one. That copy stays until the others can do without it.
func (a *ReplicaAdmin) RemoveReplica(key meta.Key, name string) error {
	log, node, err := a.findWithNode(key, name)
	if err != nil {
		return err
	}
	return pin(log, func(nodes []string) ([]string, error) {
		nodes = slices.DeleteFunc(nodes, func(other string) bool { return other == node })
		if len(nodes) == 0 {
			return nil, refuseFor(log, "has its last replica on node %q", name)
		}
		return nodes, nil
	})
}

// pin stores an edited list of the nodes that a log is wanted on.
func pin(log *placement.Log, edit func(nodes []string) ([]string, error)) error {
	if layout := log.Layout(); !layout.Quorum && !layout.OfExchange {
		return refuseFor(log, "is a classic queue, whose mirrors follow its policy")
	}
	const attempts = 10
	for range attempts {
		next := log.Layout().Placement
		nodes := next.Pinned
		if len(nodes) == 0 {
			nodes = log.Plan(nil).Wanted
		}
		edited, err := edit(slices.Clone(nodes))
		if err != nil || slices.Equal(edited, nodes) {
			return err
		}
		next.Pinned = edited
		if err = log.Store(next); !errors.Is(err, placement.ErrChanged) {
			return err
		}
	}
	return refuseFor(log, "keeps changing its members: try again")
}

// MoveLeader has a synchronised replica lead.
func (a *ReplicaAdmin) MoveLeader(key meta.Key, name string) error {
	log, node, err := a.findWithNode(key, name)
	if err != nil {
		return err
	}
	switch leader := a.findLeader(log); {
	case leader == node:
		return nil
	case leader == "":
		return refuseFor(log, "has no leader")
	case !slices.Contains(log.Layout().Holders, node):
		return refuseFor(log, "has no replica on node %q", name)
	default:
		return a.command(log, leader, replication.HandOver, node)
	}
}

// Rebalance moves leaders until no node leads two more queues than another that could, and returns how many it moved.
func (a *ReplicaAdmin) Rebalance() (moved int, err error) {
	logs := a.replicated()
	groups := a.probeAll(logs)
	for i, target := range balanceLeaders(groups) {
		leader := replication.Leader(groups[i])
		if target == leader {
			continue
		}
		failure := a.command(logs[i], leader, replication.HandOver, target)
		if failure == nil {
			moved++
		}
		err = cmp.Or(err, failure)
	}
	return moved, err
}

// balanceLeaders returns the node that should lead each group. One with no leader is left with none.
func balanceLeaders(groups []groupStatus) []string {
	leaders, led := make([]string, len(groups)), map[string]int{}
	for i, group := range groups {
		leaders[i] = replication.Leader(group)
		led[leaders[i]]++
	}
	for improved := true; improved; {
		improved = false
		for i, from := range leaders {
			to := from
			for _, node := range slices.Sorted(maps.Keys(groups[i])) {
				if couldLead(groups[i][node]) && led[node] < led[to] {
					to = node
				}
			}
			if from != "" && led[to]+1 < led[from] {
				led[from]--
				led[to]++
				leaders[i] = to
				improved = true
			}
		}
	}
	return leaders
}

// RecoverQueue makes a queue that cannot serve go on without what is out of reach. With
// a majority, its leader gives up the messages that it lacks. With none, one survivor's
// copy becomes the only one: the named node's, or with no name the longest.
func (a *ReplicaAdmin) RecoverQueue(key meta.Key, name string) error {
	log, err := a.find(key)
	var chosen string
	if name != "" {
		log, chosen, err = a.findWithNode(key, name)
	}
	if err != nil {
		return err
	}
	if err = a.proposer.barrier(); err != nil {
		return fmt.Errorf("%w; if most of the cluster is lost for good, run warren cluster recover on a survivor", err)
	}
	statuses, needsRecovery := a.awaitElection(log)
	if !needsRecovery {
		return refuseFor(log, "has a majority and a synchronised replica, and needs no recovery")
	}
	if leader := replication.Leader(statuses); statuses[leader].Unsynchronised && (chosen == "" || chosen == leader) {
		return a.command(log, leader, replication.Promote, "")
	}
	if chosen == "" && len(statuses) > 0 {
		chosen = slices.MaxFunc(slices.Sorted(maps.Keys(statuses)), func(a, b string) int {
			return cmp.Or(replication.CompareLogs(statuses[a], statuses[b]), cmp.Compare(statuses[b].Missing, statuses[a].Missing))
		})
	}
	if _, running := statuses[chosen]; !running {
		return refuseFor(log, "has no such running replica to recover from")
	}
	// An operator's list would keep it waiting for the nodes that are gone.
	if next := log.Layout().Placement; len(next.Pinned) > 0 {
		next.Pinned = nil
		if log.Store(next) != nil {
			return refuseFor(log, "is changing its members: try again")
		}
	}
	return a.command(log, chosen, replication.GoOnAlone, "")
}

// awaitElection gives a group that has a majority a moment to elect a leader, and reports whether it cannot serve as it is.
func (a *ReplicaAdmin) awaitElection(log *placement.Log) (statuses groupStatus, needsRecovery bool) {
	var running, synchronised, voters int
	a.env.await(a.env.tick, func() bool {
		leader := a.findLeader(log)
		statuses = a.probe(log)
		running, synchronised = countVoters(a.describe(log, statuses).Members)
		voters = statuses.latest().Membership.Voters()
		return leader != "" || 2*running <= voters
	})
	serves := statuses[replication.Leader(statuses)].LeaderEpoch != 0
	couldServe := voters > 1 && 2*running > voters && synchronised > 0
	return statuses, !serves && !couldServe
}

// checkCanLose refuses to remove a node that a replicated queue cannot do without.
func (a *ReplicaAdmin) checkCanLose(leaving *meta.Node) error {
	logs := slices.DeleteFunc(a.replicated(), func(log *placement.Log) bool {
		holders := log.Layout().Holders
		return len(holders) < 2 || !slices.Contains(holders, leaving.ID)
	})
	for i, statuses := range a.probeAll(logs) {
		others := slices.DeleteFunc(a.describe(logs[i], statuses).Members, func(m Replica) bool { return m.Node == leaving.Name })
		running, synchronised := countVoters(others)
		if 2*running <= statuses.latest().Membership.Voters() || synchronised == 0 {
			return refuseFor(logs[i], "would be left with no majority or no synchronised replica without node %q: "+
				"move or synchronise its replicas first, or force it", leaving.Name)
		}
	}
	return nil
}
