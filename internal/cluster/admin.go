package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
)

// Status is the cluster as one node sees it.
type Status struct {
	// Node is the one that answers, and Leader the one that orders changes, if any does.
	Node    string   `json:"node"`
	Leader  string   `json:"leader"`
	Members []Member `json:"members"`
	// Majority says that the node reaches most disc nodes, and Current that it has every change.
	Majority bool `json:"majority"`
	Current  bool `json:"current"`
	// Survives is how many more disc nodes may fail before changes to the metadata stop.
	Survives int    `json:"survives"`
	Warning  string `json:"warning,omitempty"`
	// FeatureLevel rises to the lowest of the members' MaxFeatureLevel.
	FeatureLevel uint64 `json:"feature_level,omitempty"`
}

// Member is one node.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Zone    string `json:"zone,omitempty"`
	// Type is disc or ram.
	Type            string `json:"type"`
	Running         bool   `json:"running"`
	Votes           bool   `json:"votes"`
	Queues          int    `json:"queues"`
	Alarm           string `json:"alarm,omitempty"`
	MaxFeatureLevel uint64 `json:"max_feature_level,omitempty"`
}

var setTypeCall = mesh.Procedure[bool, mesh.None]{Name: "cluster.set-type", Lane: mesh.Control, Errors: []error{broker.ErrNoMajority}}

// Admin shows and changes the cluster's members. A refusal is a *RefusedError.
type Admin struct {
	env        *env
	name       string
	metadata   *metadata
	group      *consensus.Group
	quorum     *quorum
	leases     *leases
	heartbeats *heartbeats
	peers      *peerTable
	proposer   *proposer
	own        *ownRecord
	replicas   *ReplicaAdmin
}

// Status asks no other node.
func (a *Admin) Status() Status {
	total, up := a.quorum.discNodes()
	status := Status{Node: a.name, Majority: 2*up > total, Current: a.leases.fresh(), Survives: max(0, up-total/2-1), FeatureLevel: a.metadata.level()}
	queues := map[string]int{}
	a.metadata.eachQueue(func(_ *meta.Queue, holders []string) {
		for _, node := range holders {
			queues[node]++
		}
	})
	configuration, leader := a.group.Configuration(), a.group.Leader()
	for _, m := range a.metadata.members() {
		member := a.describe(m)
		member.Votes, member.Queues = configuration.IsVoter(m.ID), queues[m.ID]
		if m.ID == leader && member.Running {
			status.Leader = m.Name
		}
		status.Members = append(status.Members, member)
	}
	slices.SortFunc(status.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	const changes = "declarations and all other changes to the metadata"
	if !status.Majority {
		status.Warning = fmt.Sprintf("this node reaches %d of %d disc nodes, so it refuses %s; only the queues that have one copy, or a majority of their replicas, in reach go on serving", up, total, changes)
	} else if status.Survives == 0 {
		status.Warning = fmt.Sprintf("with %d of %d disc nodes running, the failure of one would stop %s, and every queue that needs that node", up, total, changes)
	}
	return status
}

func (a *Admin) describe(m *meta.Node) Member {
	member := Member{Name: m.Name, Address: m.Address, Zone: m.Zone, Type: "disc", MaxFeatureLevel: m.SupportedLevel()}
	if m.RAM {
		member.Type = "ram"
	}
	if m.ID == a.metadata.self {
		member.Running, member.Alarm = true, a.heartbeats.compose().Alarm
	} else if p := a.peers.get(m.ID); p != nil {
		member.Running, member.Alarm = true, p.heard.Load().Alarm
	}
	return member
}

func (a *Admin) isUp(member *meta.Node) bool {
	return member.ID == a.metadata.self || a.peers.get(member.ID) != nil
}

// Remove takes a node out of the cluster, running or not. Unless forced, it refuses one that durable queues cannot do without.
func (a *Admin) Remove(name string, force bool) error {
	member, err := a.metadata.memberNamed(name)
	if err != nil {
		return err
	}
	return a.remove(member, force)
}

func (a *Admin) remove(member *meta.Node, force bool) error {
	if !force {
		if err := a.replicas.checkCanLose(member); err != nil {
			return err
		}
	}
	return a.proposer.ask(&request{Remove: member.ID, Force: force})
}

// Forget is Remove for a node that is gone for good, with its queues. It refuses one that is running.
func (a *Admin) Forget(name string) error {
	member, err := a.metadata.memberNamed(name)
	if err != nil {
		return err
	}
	if a.isUp(member) {
		return refuse("node %q is running: remove it instead", name)
	}
	return a.remove(member, true)
}

// SetType makes a running node a RAM node or a disc node.
func (a *Admin) SetType(name string, ram bool) error {
	member, err := a.metadata.memberNamed(name)
	switch {
	case err != nil:
		return err
	case member.ID == a.metadata.self:
		return a.own.setType(ram)
	case !a.isUp(member):
		return refuse("node %q is down, and has to be running to change its type", name)
	}
	ctx, cancel := context.WithTimeout(a.env.running, 2*a.env.patience())
	defer cancel()
	_, err = setTypeCall.Call(ctx, a.peers.To(member.ID), ram)
	if _, answered := errors.AsType[*mesh.RemoteError](err); answered && !errors.Is(err, broker.ErrNoMajority) {
		return &RefusedError{err.Error()}
	}
	return err
}

// admit adds a node that asks to join.
func (a *Admin) admit(joiner *greeting) error {
	if joiner.HasData {
		return errHasData(joiner.Name)
	}
	if level := a.metadata.level(); joiner.MaxLevel < level {
		return errOutdated(joiner.Name, joiner.MaxLevel, level)
	}
	if err := a.removeEarlierSelf(joiner); err != nil {
		return err
	}
	return a.proposer.ask(&request{Put: joiner.asMember(), Joining: true})
}

// removeEarlierSelf removes the member whose name and address a node with an empty directory has,
// if the cluster can do without it. Otherwise the node waits, as the directory may yet turn up.
func (a *Admin) removeEarlierSelf(joiner *greeting) error {
	old := a.metadata.findMember(func(m *meta.Node) bool { return m.Name == joiner.Name && m.Address == joiner.Address })
	if old == nil || old.ID == joiner.ID || old.ID == a.metadata.self {
		return nil
	}
	if a.isUp(old) {
		return fmt.Errorf("a member named %q is in contact", old.Name)
	}
	if err := a.remove(old, false); err != nil {
		// It does not wrap the refusal, which would make the node give up.
		return fmt.Errorf("it has lost the data directory of member %q: restore that, or run warren cluster forget: %s", old.Name, err.Error())
	}
	a.env.logger.Warn("a node has come back with an empty data directory, and joins as a new member", "node", old.Name)
	return nil
}
