package cluster

import (
	"context"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/warrenmq/warren/internal/stats"
)

// Offer names the links that only some nodes' configuration files have. It implements link.Cluster.
func (n *Node) Offer(names []string) { n.offered.Store(&names) }

// Runs reports whether a link falls to this node: of those in contact that could run it, the one
// that its name ranks first. A node in a minority runs none, as the others have taken them over.
func (n *Node) Runs(name string, offered bool) bool {
	rank := func(node string) uint64 { return xxhash.Sum64String(name + node) }
	own := rank(n.id())
	return !slices.ContainsFunc(n.peers.all(), func(p *peer) bool {
		return rank(p.ID) < own && n.member(p.ID) != nil && (!offered || slices.Contains(p.heard.Load().Offered, name))
	}) && !n.inMinority()
}

func (s service) RestartLink(id *stats.LinkID, outcome *Empty) error {
	c := s.node.collector.Load()
	outcome.Done = c != nil && c.RestartOwnLink(*id)
	return nil
}

// RestartLink reports whether another node had the link to restart.
func (n *Node) RestartLink(ctx context.Context, id stats.LinkID) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(askAll[Empty](ctx, n, "RestartLink", &id))), func(e *Empty) bool { return e.Done })
}
