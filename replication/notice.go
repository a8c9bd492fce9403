package replication

import (
	"github.com/warrenmq/warren/segment"
)

// notice says that its sender has begun or ceased to lead or, with no term, that its standing has changed.
type notice struct {
	Log   segment.LogID `json:"-"`
	Term  uint64
	Leads bool
}

func (h *Host) announce(n notice) {
	h.LeaderChanged(n.Log)
	for _, node := range h.Network.Peers() {
		h.notify(node, n)
	}
}

func (h *Host) notify(node string, n notice) {
	// Whoever misses it finds out by asking.
	h.spawn(func() { _, _ = call[bool](h.running, h, node, callNotice, n.Log, n, callTimeout) })
}

func (h *Host) takeNotice(from string, r *Replica, n notice) {
	if h.LeaderChanged(n.Log); r == nil {
		return
	}
	r.mu.Lock()
	lead := r.lead
	switch {
	case lead != nil:
		if m, listed := lead.ledger.Membership().Find(from); listed {
			lead.follower(m).contact = 0
		}
	case n.Leads:
		r.believe(from, n.Term)
	case n.Term >= r.follows.term && r.follows.node == from:
		r.follows = belief{}
	}
	r.mu.Unlock()
	r.kick()
}
