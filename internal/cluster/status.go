package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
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
}

// Member is one node.
type Member struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Zone    string `json:"zone,omitempty"`
	// Type is disc or ram.
	Type    string `json:"type"`
	Running bool   `json:"running"`
	Votes   bool   `json:"votes"`
	Queues  int    `json:"queues"`
	Alarm   string `json:"alarm,omitempty"`
}

// Status asks no other node.
func (n *Node) Status() Status {
	total, reachable := n.discNodes()
	status := Status{Node: n.options.Name, Majority: 2*reachable > total, Current: n.Fresh(), Survives: max(0, reachable-total/2-1)}
	queues, voters, leader := map[string]int{}, n.voters(), n.leader()
	n.queuesWhere(func(q *meta.Queue) bool {
		for _, node := range n.meta.PlacementOf(q).Holders {
			queues[node]++
		}
		return false
	})
	for _, m := range *n.members.Load() {
		member := Member{Name: m.Name, Address: m.Address, Zone: m.Zone, Type: "disc", Votes: voters[m.ID], Queues: queues[m.ID]}
		if p, b := n.peers.get(m.ID), n.broker.Load(); p != nil {
			member.Running, member.Alarm = true, p.heard.Load().Alarm
		} else if m.ID == n.id() && b != nil {
			member.Running, member.Alarm = true, b.OwnAlarm()
		}
		if m.RAM {
			member.Type = "ram"
		}
		if m.ID == leader && member.Running {
			status.Leader = m.Name
		}
		status.Members = append(status.Members, member)
	}
	slices.SortFunc(status.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	const changes = "declarations and all other changes to the metadata"
	if !status.Majority {
		status.Warning = fmt.Sprintf("this node reaches %d of %d disc nodes, so it refuses %s; existing queues in reach go on serving", reachable, total, changes)
	} else if status.Survives == 0 {
		status.Warning = fmt.Sprintf("with %d of %d disc nodes running, the failure of one would stop %s; existing queues on the others would go on serving", reachable, total, changes)
	}
	return status
}

// ErrNoSuchNode reports a name that no member has.
var ErrNoSuchNode = errors.New("the cluster has no such node")

func (n *Node) named(name string) (*meta.Node, error) {
	for _, member := range *n.members.Load() {
		if member.Name == name {
			return member, nil
		}
	}
	return nil, fmt.Errorf("%w: %q", ErrNoSuchNode, name)
}

// Remove takes a node out of the cluster, running or not. Unless forced, it
// refuses one that has durable queues. A refusal is a *RefusedError.
func (n *Node) Remove(name string, force bool) error {
	member, err := n.named(name)
	if err != nil {
		return err
	}
	return n.removeMember(member, force)
}

func (n *Node) removeMember(member *meta.Node, force bool) error {
	if !force {
		if err := n.checkReplicasCanLose(member); err != nil {
			return err
		}
	}
	return n.ask(&Request{Remove: member.ID, Force: force})
}

// Forget is Remove for a node that is gone for good, with its queues. It refuses one that is running.
func (n *Node) Forget(name string) error {
	member, err := n.named(name)
	if err != nil {
		return err
	} else if member.ID == n.id() || n.peers.get(member.ID) != nil {
		return refuse("node %q is running: remove it instead", name)
	}
	return n.Remove(name, true)
}

// SetType makes a running node a RAM node or a disc node. A refusal is a *RefusedError.
func (n *Node) SetType(name string, ram bool) error {
	member, err := n.named(name)
	if err != nil {
		return err
	} else if member.ID == n.id() {
		return n.setOwnType(ram)
	}
	p := n.peers.get(member.ID)
	if p == nil {
		return refuse("node %q is down, and has to be running to change its type", name)
	}
	ctx, cancel := context.WithTimeout(n.running, 2*n.patience())
	defer cancel()
	_, err = callOn[Empty](ctx, p, callStream, "SetType", &ram)
	if reason, answered := errors.AsType[rpc.ServerError](err); answered {
		if detail, found := strings.CutPrefix(string(reason), broker.ErrNoMajority.Error()); found {
			return fmt.Errorf("%w%s", broker.ErrNoMajority, detail)
		}
		return &RefusedError{string(reason)}
	}
	return err
}
