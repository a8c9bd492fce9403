package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/meta"
)

func refuse(format string, name string) error { return &RefusedError{fmt.Sprintf(format, name)} }

func refusalForData(name string) string {
	return fmt.Sprintf("node %q holds queues or definitions of its own, which joining would discard: export them, and join with an empty data directory", name)
}

// admit answers a node that asks to join.
func (n *Node) admit(joiner greeting, reply *answer) {
	var err error
	switch {
	case reply.Cluster == "" || n.group.get() == nil:
		err = errors.New("it is still starting")
	case joiner.HasData:
		err = &RefusedError{refusalForData(joiner.Name)}
	default:
		if err = n.dropPredecessor(joiner); err == nil {
			err = n.ask(&Request{Enrol: &meta.Node{ID: joiner.ID, Name: joiner.Name, Address: joiner.Address, RAM: joiner.RAM, Zone: joiner.Zone}, New: true})
		}
	}
	if _, reply.Final = errors.AsType[*RefusedError](err); reply.Final {
		n.logger.Warn("refused a node", "node", joiner.Name, "reason", err)
	}
	if err != nil {
		reply.Refusal = err.Error()
	} else {
		reply.Addresses = n.addresses()
	}
}

// dropPredecessor removes the member whose name and address a node with an empty directory has,
// if the cluster can do without it. Otherwise the node waits, as the directory may yet turn up.
func (n *Node) dropPredecessor(joiner greeting) error {
	old, _ := n.named(joiner.Name) // It is nil for a new name.
	if old == nil || old.ID == joiner.ID || old.Address != joiner.Address || old.ID == n.id() {
		return nil
	} else if n.peers.get(old.ID) != nil {
		return fmt.Errorf("a member named %q is in contact", old.Name)
	} else if err := n.removeMember(old, false); err != nil {
		return fmt.Errorf("it has lost the data directory of member %q: restore that, or run warren cluster forget: %s", old.Name, err.Error())
	}
	n.logger.Warn("a node has come back with an empty data directory, and joins as a new member", "node", old.Name)
	return nil
}

// changeMembership runs on the leader.
func (n *Node) changeMembership(request *Request) (uint64, error) {
	n.membership.Lock()
	defer n.membership.Unlock()
	plan := n.planRemoval
	if request.Enrol != nil {
		plan = n.planEnrolment
	}
	changes, err := plan(request)
	if err != nil {
		return 0, err
	}
	index, err := n.replicate(meta.EncodeChanges(changes))
	if err != nil {
		return 0, err
	}
	return index, n.reconcile()
}

// checkDispensable refuses to lose a disc node if the other voters could not go on.
func (n *Node) checkDispensable(leaving *meta.Node, verb string) error {
	var others, reachable int
	for id, votes := range n.voters() {
		if member := n.member(id); votes && id != leaving.ID && member != nil && !member.RAM {
			if others++; id == n.id() || n.peers.get(id) != nil {
				reachable++
			}
		}
	}
	switch {
	case leaving.RAM:
	case others == 0:
		return refuse("node %q is the last disc node, and cannot "+verb, leaving.Name)
	case 2*reachable <= others:
		return refuse("node %q cannot "+verb+" now: most of the other disc nodes are down", leaving.Name)
	}
	return nil
}

func (n *Node) planEnrolment(request *Request) ([]meta.Change, error) {
	wanted, present := request.Enrol, n.member(request.Enrol.ID)
	switch {
	case wanted.ID == "": // Raft would refuse it, and so hold up every later change of members.
		return nil, refuse("node %q has no ID", wanted.Name)
	case n.departed(wanted.ID) || present == nil && !request.New:
		return nil, &RefusedError{ErrRemoved.Error()}
	case slices.ContainsFunc(*n.members.Load(), func(m *meta.Node) bool { return m.Name == wanted.Name && m.ID != wanted.ID }):
		return nil, refuse("the cluster has a node named %q with another data directory: choose another --node-name, "+
			"or if that one is gone for good, run warren cluster forget", wanted.Name)
	case present != nil && wanted.RAM:
		if err := n.checkDispensable(present, "become a RAM node"); err != nil {
			return nil, err
		}
	}
	return []meta.Change{{Op: meta.Put, Entity: wanted}}, nil
}

func (n *Node) planRemoval(request *Request) ([]meta.Change, error) {
	leaving := n.member(request.Remove)
	if leaving == nil {
		return nil, nil // An earlier try did it.
	} else if err := n.checkDispensable(leaving, "leave"); err != nil {
		return nil, err
	}
	if queues := len(n.queuesWhere(func(q *meta.Queue) bool {
		return q.Survives() && slices.Equal(n.meta.PlacementOf(q).Holders, []string{leaving.ID})
	})); queues > 0 && !request.Force {
		return nil, &RefusedError{fmt.Sprintf("node %q has %d durable queues, which would go with it: delete them first, or force it", leaving.Name, queues)}
	}
	return []meta.Change{{Op: meta.Delete, Entity: leaving}, {Op: meta.Put, Entity: &meta.Departed{ID: leaving.ID}}}, nil
}

func (n *Node) queuesWhere(wanted func(*meta.Queue) bool) []meta.Entity {
	n.meta.Lock()
	defer n.meta.Unlock()
	return slices.DeleteFunc(n.meta.List(meta.KindQueue), func(q meta.Entity) bool { return !wanted(q.(*meta.Queue)) })
}

// reconcile makes Raft's configuration follow the members. A disc node votes
// only once it has caught up. The caller holds the membership lock.
func (n *Node) reconcile() error {
	m, voters, timeout := n.group.get(), n.voters(), n.patience()
	var steps []func() raft.IndexFuture
	for _, member := range *n.members.Load() {
		id, address, p := raft.ServerID(member.ID), raft.ServerAddress(member.ID), n.peers.get(member.ID)
		switch votes, listed := voters[member.ID]; {
		case !listed:
			steps = append(steps, func() raft.IndexFuture { return m.AddNonvoter(id, address, 0, timeout) })
		case votes && member.RAM:
			steps = append(steps, func() raft.IndexFuture { return m.DemoteVoter(id, 0, timeout) })
		case !votes && !member.RAM && p != nil && !p.lagging.Load() && p.heard.Load().Applied > 0:
			steps = append(steps, func() raft.IndexFuture { return m.AddVoter(id, address, 0, timeout) })
		}
		delete(voters, member.ID)
	}
	for id := range voters {
		steps = append(steps, func() raft.IndexFuture { return m.RemoveServer(raft.ServerID(id), 0, timeout) })
	}
	for _, step := range steps {
		if err := m.wait(step()); err != nil {
			return err
		}
	}
	return nil
}

// tendMembership keeps the cluster's record of this node, and this node's of the cluster, true.
func (n *Node) tendMembership() {
	var complaints complaints
	for swept := map[string]time.Time{}; n.pause(n.pace(), nil); {
		if !n.Fresh() {
			continue
		}
		err := errors.Join(n.noteAddresses(), n.allowElections(), n.correctOwnEntity())
		if n.leading.Load() {
			n.membership.Lock()
			err = errors.Join(err, n.reconcile())
			n.membership.Unlock()
			err = errors.Join(err, n.dropExclusiveQueues(swept))
		}
		if err != nil && n.running.Err() == nil && complaints.due("") {
			n.logger.Warn("tending the cluster's membership failed", "error", err)
		}
	}
}

// noteAddresses stores where the members are, for a boot with no metadata, and ends amnesia.
func (n *Node) noteAddresses() error {
	who, addresses := n.store.whoami(), n.addresses()
	// Entries up to the state's may have come as pushes, and only Raft's own log counts for a vote.
	cured := who.Amnesiac && n.group.get().LastIndex() >= n.applied.Load()
	if maps.Equal(who.Addresses, addresses) && !cured {
		return nil
	}
	return n.store.rewrite(func() { n.store.identity.Addresses, n.store.identity.Amnesiac = addresses, who.Amnesiac && !cured })
}

// correctOwnEntity tells the cluster of a new name or address, and undoes a change of type that was cut short.
func (n *Node) correctOwnEntity() error {
	if !n.retyping.TryLock() {
		return nil
	}
	defer n.retyping.Unlock()
	if listed, own := n.member(n.id()), n.ownEntity(); listed != nil && *listed != *own {
		return n.ask(&Request{Enrol: own})
	}
	return nil
}

// dropExclusiveQueues deletes those of the nodes that are down, once for each time that they go.
func (n *Node) dropExclusiveQueues(swept map[string]time.Time) error {
	for _, member := range *n.members.Load() {
		n.peers.mu.RLock()
		up, lostAt := n.peers.links[member.ID] != nil || member.ID == n.id(), n.peers.lost[member.ID].at
		n.peers.mu.RUnlock()
		// A link that only dropped is back within a few redials. One never seen gets a whole tick.
		due := time.Since(lostAt) > 5*n.pace() && (!lostAt.IsZero() || time.Since(n.started) > n.options.TickTime)
		if last, done := swept[member.ID]; up || !due || done && last.Equal(lostAt) {
			continue
		}
		var changes []meta.Change
		for _, q := range n.queuesWhere(func(q *meta.Queue) bool { return q.Node == member.ID && q.Owner != "" }) {
			changes = append(changes, meta.Change{Op: meta.Delete, Entity: q})
		}
		if _, err := n.replicate(meta.EncodeChanges(changes)); err != nil {
			return err
		}
		swept[member.ID] = lostAt
	}
	return nil
}

// setOwnType stores the metadata before it may vote, and stops voting before it stops storing.
func (n *Node) setOwnType(ram bool) error {
	n.retyping.Lock()
	defer n.retyping.Unlock()
	wanted := n.ownEntity()
	if wanted.RAM = ram; ram {
		if err := n.ask(&Request{Enrol: wanted}); err != nil {
			return err
		}
	}
	err := n.store.rewrite(func() { n.store.identity.RAM = ram })
	n.meta.Lock()
	n.meta.SetVolatile(ram)
	err = errors.Join(err, n.meta.Sync())
	if n.meta.Unlock(); err != nil || ram {
		return err
	}
	return n.ask(&Request{Enrol: wanted})
}
