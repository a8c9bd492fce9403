package broker

import (
	"math/rand/v2"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
)

// placer chooses the node on which a new log starts. Its callers hold the metadata's lock.
type placer struct {
	cluster Cluster
	state   *meta.State
	tables  *tables
	// defaultLocator is for the queues that name none.
	defaultLocator string
}

// findNode returns the running member with a name. It is nil for the empty name, and for a node on its own.
func (p *placer) findNode(name string) (*Incarnation, error) {
	self := p.cluster.Self()
	if name == "" || !self.isMember() {
		return nil, nil
	}
	for _, running := range append(p.cluster.Peers(), self) {
		if p.tables.nodeNames[running.Node] == name {
			return &running, nil
		}
	}
	return nil, Errorf(Invalid, "Node %s could not be contacted", name)
}

// placeQueue puts a new queue on a node or, if that is nil, where its locator says.
func (p *placer) placeQueue(q *meta.Queue, on *Incarnation) {
	if on == nil {
		on = new(p.locate(q))
	}
	q.Node = on.Node
	if !q.Survives() {
		q.Boot = on.Boot
	}
}

func (p *placer) locate(q *meta.Queue) Incarnation {
	chosen, peers := p.cluster.Self(), p.cluster.Peers()
	if q.Owner != "" || len(peers) == 0 {
		return chosen
	}
	switch p.locatorOf(q) {
	case "", policy.ClientLocal:
	case policy.Random:
		chosen = append(peers, chosen)[rand.IntN(len(peers)+1)]
	default:
		for _, peer := range peers {
			if p.tables.queueCounts[peer.Node] < p.tables.queueCounts[chosen.Node] {
				chosen = peer
			}
		}
	}
	return chosen
}

func (p *placer) locatorOf(q *meta.Queue) string {
	policies := new(policy.Set)
	// The virtual host may be new, and come in the same command.
	if v := p.tables.vhosts[q.VHost]; v != nil {
		policies = &v.policies
	}
	if locator, set := policies.Locator(p.state, q); set {
		return locator
	}
	return p.defaultLocator
}

// placeExchange starts a durable delaying exchange's log on this node.
func (p *placer) placeExchange(x *meta.Exchange) {
	if _, durable := meta.DurableLog(x); durable {
		x.Node = p.cluster.Self().Node
	}
}
