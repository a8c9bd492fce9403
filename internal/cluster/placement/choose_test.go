package placement

import (
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
)

func TestChoose(t *testing.T) {
	// a and b share a zone, and so do c and d. Node e is down.
	var members []*meta.Node
	for i, id := range strings.Split("abcde", "") {
		members = append(members, &meta.Node{ID: id, Name: "node-" + id, Zone: string(rune('0' + i/2))})
	}
	for name, c := range map[string]struct {
		replication                policy.Replication
		holders, pinned, preferred string
		// want has each acceptable choice.
		want string
		size int
	}{
		"all, though one is down":       {policy.Replication{All: true}, "a", "", "", "abcde", 5},
		"by name":                       {policy.Replication{Names: []string{"node-b", "node-z"}}, "a", "", "", "b", 1},
		"no name is a member's":         {policy.Replication{Names: []string{"node-z"}}, "d", "", "", "d", 1},
		"pinned":                        {policy.Replication{Quorum: true, Count: 3}, "a", "be", "", "be", 2},
		"moved":                         {policy.Replication{}, "a", "b", "", "b", 1},
		"moved, and then mirrored":      {policy.Replication{Count: 3}, "abc", "b", "", "abc", 3},
		"a new copy in another zone":    {policy.Replication{Count: 2}, "a", "", "", "ac ad", 2},
		"no copy is moved for a zone":   {policy.Replication{Count: 2}, "ab", "", "", "ab", 2},
		"a holder that is down stays":   {policy.Replication{Count: 2}, "ae", "", "", "ae", 2},
		"the preferred holders stay":    {policy.Replication{Count: 2}, "abcd", "", "db", "bd", 2},
		"too few are in contact":        {policy.Replication{Count: 5}, "a", "", "", "abcd", 5},
		"no more than the cluster size": {policy.Replication{Count: 9}, "e", "", "", "abcde", 5},
	} {
		layout := &broker.Layout{Replication: c.replication}
		layout.Holders, layout.Pinned = strings.Split(c.holders, ""), strings.Split(c.pinned, "")
		wanted, size := choose(layout, members, strings.Split(c.preferred, ""), func(node string) bool { return node != "e" })
		slices.Sort(wanted)
		if !slices.Contains(strings.Fields(c.want), strings.Join(wanted, "")) || size != c.size {
			t.Errorf("%s: got %v of %d", name, wanted, size)
		}
	}
}
