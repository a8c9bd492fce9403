package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication"
)

// This file is a roamingHome as its replica's replication.Steward.

var errPlacementChanged = fmt.Errorf("the placement has changed meanwhile: %w", replication.ErrMoved)

func (h *roamingHome) Label() string  { return h.label }
func (h *roamingHome) OnLeaderReady() { h.serving() }

func (h *roamingHome) Plan(preferred []string) replication.Plan {
	n, layout := h.node, h.layout.Load()
	plan := replication.Plan{
		Holders: layout.Holders, Version: layout.Version, NeedsMajority: layout.Quorum,
		Manual: layout.Manual, BatchSize: layout.BatchSize, Current: n.Fresh(),
	}
	members := *n.members.Load()
	for _, m := range members {
		if layout.All || slices.Contains(layout.Pinned, m.ID) || slices.Contains(layout.Names, m.Name) {
			plan.Wanted = append(plan.Wanted, m.ID)
		}
	}
	if plan.Size = len(plan.Wanted); plan.Size == 0 {
		plan.Size = min(max(layout.Count, 1), len(members))
		plan.Wanted = spread(plan.Size, h.candidates(members, slices.Concat(preferred, layout.Holders)), len(layout.Holders))
	}
	return plan
}

// candidates lists the holders in order of preference, and then the other nodes in contact.
func (h *roamingHome) candidates(members []*meta.Node, preferred []string) []*meta.Node {
	holders := h.layout.Load().Holders
	rank := func(m *meta.Node) uint64 {
		if slices.Contains(holders, m.ID) {
			return uint64(slices.Index(preferred, m.ID))
		}
		return replication.Affinity(h.log, m.ID) | 1<<63
	}
	usable := slices.DeleteFunc(slices.Clone(members), func(m *meta.Node) bool { return !slices.Contains(holders, m.ID) && !h.node.inContact(m.ID) })
	slices.SortFunc(usable, func(a, b *meta.Node) int { return cmp.Compare(rank(a), rank(b)) })
	return usable
}

// spread picks nodes, each from the zone with the fewest so far. The first candidates
// hold a copy already, and are all taken before any other: moving one costs its whole backlog.
func spread(size int, candidates []*meta.Node, holders int) (picked []string) {
	inZone := map[string]int{}
	for ; len(picked) < size && len(candidates) > 0; holders-- {
		pool := candidates
		if holders > 0 {
			pool = candidates[:min(holders, len(candidates))]
		}
		best := slices.MinFunc(pool, func(a, b *meta.Node) int { return inZone[a.Zone] - inZone[b.Zone] })
		inZone[best.Zone]++
		picked, candidates = append(picked, best.ID), slices.DeleteFunc(candidates, func(m *meta.Node) bool { return m == best })
	}
	return picked
}

func (h *roamingHome) SetHolders(version uint64, holders []string) error {
	next := h.layout.Load().Placement
	if next.Version != version {
		return errPlacementChanged
	}
	next.Holders = holders
	return h.advance(next)
}

// advance stores a changed copy of the placement, unless another change came first.
func (h *roamingHome) advance(next meta.Placement) error {
	next.Version++
	if err := h.node.Propose([]meta.Change{{Op: meta.Advance, Entity: &next}}, nil); err != nil {
		return err
	}
	if now := h.layout.Load(); now.Version != next.Version || !slices.Equal(now.Holders, next.Holders) || !slices.Equal(now.Pinned, next.Pinned) {
		return errPlacementChanged
	}
	return nil
}
