package cluster

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Links decides which node runs each shovel and federation link. It implements link.Cluster.
type Links struct {
	metadata   *metadata
	quorum     *quorum
	peers      *peerTable
	heartbeats *heartbeats
}

// Offer names the links that only some nodes' configuration files have.
func (l *Links) Offer(names []string) { l.heartbeats.offeredLinks.Store(&names) }

// Runs reports whether a link falls to this node: of those in contact that could run it, the one
// that its name ranks first. A node in a minority runs none, as the others have taken them over.
func (l *Links) Runs(name string, offered bool) bool {
	rank := func(node string) uint64 { return xxhash.Sum64String(name + node) }
	own := rank(l.metadata.self)
	for _, p := range l.peers.all() {
		couldRun := l.metadata.member(p.ID) != nil && (!offered || slices.Contains(p.heard.Load().OfferedLinks, name))
		if couldRun && rank(p.ID) < own {
			return false
		}
	}
	return !l.quorum.inMinority()
}
