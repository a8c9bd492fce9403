package cluster

import (
	"context"
	"maps"
	"sync"
	"time"
)

// A node is fresh while it has a lease: the leader's word that it answers no
// change which the node has not applied. The node times a lease from when it
// asked, and the leader from when it answered, so the leader waits the longer.

// catchUpSlack is how many entries behind a node may be, and still be waited for.
const catchUpSlack = 256

// Grant answers a ping. Unless it is zero, the caller is fresh once it has applied that index.
type Grant struct{ Applied uint64 }

// lease is this node's own, until a time on its clock.
type lease struct {
	from  *peer
	until int64
}

// leases has when each other node's ends at the latest, by ID.
type leases struct {
	mu    sync.Mutex
	until map[string]time.Time
}

func (ls *leases) extend(node string, d time.Duration) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if until := time.Now().Add(d); until.After(ls.until[node]) {
		ls.until[node] = until
	}
}

func (ls *leases) end(node string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.until, node)
}

func (ls *leases) running() map[string]time.Time {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	maps.DeleteFunc(ls.until, func(_ string, until time.Time) bool { return time.Until(until) <= 0 })
	return maps.Clone(ls.until)
}

func (n *Node) leaseTime() time.Duration { return n.options.TickTime / 2 }

// Fresh implements broker.Cluster. A lease goes with its link, as the leader may have seen this node hang up.
func (n *Node) Fresh() bool {
	held := n.lease.Load()
	return n.surelyLeads() || held != nil && n.clock() < held.until && n.peers.get(held.from.ID) == held.from
}

func (n *Node) grant(to *peer) Grant {
	if !n.surelyLeads() || to.lagging.Load() {
		return Grant{}
	}
	n.leases.extend(to.ID, n.leaseTime()) // It comes first, so that a change which the grant lacks finds the lease.
	return Grant{n.applied.Load()}
}

func (n *Node) takeGrant(from *peer, grant *Grant, askedAt int64) {
	if grant.Applied != 0 && n.await(n.pace(), func() bool { return n.applied.Load() >= grant.Applied }) {
		n.lease.Store(&lease{from, askedAt + int64(n.leaseTime())})
		n.progress.Raise()
	}
}

// inheritLeases has a new leader assume one for every node that may be running.
// The old leader goes on granting them until Raft's own lease ends.
func (n *Node) inheritLeases() {
	for _, member := range *n.members.Load() {
		if member.ID != n.id() && n.peers.mayRun(member.ID) {
			n.leases.extend(member.ID, n.options.TickTime/5+n.leaseTime())
		}
	}
}

// pushAll returns once every other node has applied a change, or knows that it is not fresh.
func (n *Node) pushAll(push *Push) {
	ctx, cancel := context.WithTimeout(n.running, n.options.TickTime)
	defer cancel()
	var group sync.WaitGroup
	for _, p := range n.peers.all() {
		if !p.lagging.Load() {
			group.Go(func() { p.push(ctx, push) })
		}
	}
	group.Wait()
	for node, until := range n.leases.running() {
		n.await(time.Until(until), func() bool {
			p := n.peers.get(node)
			return p != nil && p.applied.Load() >= push.Index || n.leases.running()[node].IsZero()
		})
	}
}

func (p *peer) push(ctx context.Context, push *Push) {
	if _, err := callOn[Empty](ctx, p, streamFor(len(push.Command)), "Push", push); err != nil {
		raiseTo(&p.missed, push.Index)
		p.lagging.Store(true)
	} else {
		raiseTo(&p.applied, push.Index)
	}
}
