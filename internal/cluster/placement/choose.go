package placement

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication"
)

// choose returns the members that should have a copy of a log, and how many should. They are fewer while too few
// are in contact. If there are too many holders, it keeps the preferred ones, in that order.
func choose(layout *broker.Layout, members []*meta.Node, preferred []string, inContact func(node string) bool) (wanted []string, size int) {
	// The node that a classic queue was moved to has no say once a policy mirrors it.
	isPinned := layout.Quorum || layout.OfExchange || !layout.Wanted()
	for _, m := range members {
		if layout.All || isPinned && slices.Contains(layout.Pinned, m.ID) || slices.Contains(layout.Names, m.Name) {
			wanted = append(wanted, m.ID)
		}
	}
	if len(wanted) > 0 {
		return wanted, len(wanted)
	}

	var holders, others []*meta.Node
	for _, m := range members {
		if slices.Contains(layout.Holders, m.ID) {
			holders = append(holders, m)
		} else if inContact(m.ID) {
			others = append(others, m)
		}
	}
	order := slices.Concat(preferred, layout.Holders)
	slices.SortFunc(holders, func(a, b *meta.Node) int { return cmp.Compare(slices.Index(order, a.ID), slices.Index(order, b.ID)) })
	slices.SortFunc(others, func(a, b *meta.Node) int {
		return cmp.Compare(replication.Affinity(layout.Log, a.ID), replication.Affinity(layout.Log, b.ID))
	})

	// Each pick is from the zone that has the fewest so far. The holders all
	// come before any other node, as moving a copy costs its whole backlog.
	size = min(max(layout.Count, 1), len(members))
	inZone := map[string]int{}
	for _, pool := range [][]*meta.Node{holders, others} {
		for len(wanted) < size && len(pool) > 0 {
			best := slices.MinFunc(pool, func(a, b *meta.Node) int { return cmp.Compare(inZone[a.Zone], inZone[b.Zone]) })
			pool = slices.DeleteFunc(pool, func(m *meta.Node) bool { return m == best })
			inZone[best.Zone]++
			wanted = append(wanted, best.ID)
		}
	}
	return wanted, size
}
