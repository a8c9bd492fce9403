package replication

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// viewOf describes a group that a leads. Each word is a node's letter and then what is wrong with it:
// "-" has no vote, "x" is down, "m" lacks bodies, "u" is unsynchronised, "r" is rebuilding,
// "l" lags far behind, and "w" has been wiped.
func viewOf(words string) groupView {
	g := groupView{self: "a", at: position{floor: 10, committed: 5000, last: 5000, membership: Membership{Formed: true}}}
	down := map[string]bool{"z": true}
	for word := range strings.FieldsSeq(words) {
		node, faults := word[:1], word[1:]
		has := func(fault string) bool { return strings.Contains(faults, fault) }
		m := memberView{Member: Member{node, "first", !has("-")}, isSelf: node == "a", inContact: !has("x")}
		down[node] = has("x")
		if !m.isSelf && m.inContact {
			m.probed, m.match = true, g.at.last
			m.status = Status{Member: m.Member, Intact: !has("w"), Unsynchronised: has("u") || has("r"), Rebuilding: has("r")}
		}
		if has("m") || has("u") || has("r") {
			m.status.Missing = 1
		}
		if has("l") {
			m.match = 20
		}
		if has("w") {
			m.status.Member.Incarnation = "second"
		}
		g.members = append(g.members, m)
		g.at.membership.Members = append(g.at.membership.Members, m.Member)
	}
	g.inContact = func(node string) bool { return !down[node] }
	return g
}

func TestNextChange(t *testing.T) {
	for _, c := range []struct {
		name, group, holders, wanted string
		kind                         changeKind
		about                        string
	}{
		{"as planned", "a b c", "abc", "abc", noChange, ""},
		{"a member that is only down stays", "a b cx", "abc", "abc", noChange, ""},
		{"new nodes join together", "a", "a", "abc", addNodes, "bc"},
		{"a node that is down does not", "a b", "ab", "abz", noChange, ""},
		{"a learner that has caught up votes", "a b c-", "abc", "abc", promote, "c"},
		{"an unsynchronised one does too", "a b c-u", "abc", "abc", promote, "c"},
		{"one that lags does not yet", "a b c-l", "abc", "abc", awaitLearner, ""},
		{"nor one that is rebuilding", "a b c-r", "abc", "abc", awaitLearner, ""},
		{"a wiped member goes first", "a b- cw", "abc", "abc", dropLost, "c"},
		{"so does one that the cluster has forgotten", "a b cx", "ab", "ab", dropLost, "c"},
		{"a surplus copy goes", "a b c d", "abcd", "abd", dropSurplus, "c"},
		{"not while a wanted one lacks bodies", "a b c dm", "abcd", "abd", noChange, ""},
		{"unless it never had them itself", "a b cu dm", "abcd", "abd", dropSurplus, "c"},
		{"the one that is down goes before a sound one", "a b cx", "abc", "a", dropSurplus, "c"},
		{"a surplus leader hands over", "a b c", "abc", "cb", moveLeader, "c"},
		{"a holder that is no member is released", "a b", "abc", "ab", releaseNodes, "c"},
		{"the last copy becomes local", "a", "a", "a", endGroup, ""},
	} {
		wanted := strings.Split(c.wanted, "")
		got := viewOf(c.group).nextChange(&Plan{Holders: strings.Split(c.holders, ""), Wanted: wanted, Size: len(wanted)})
		if about := got.member.Node + strings.Join(got.nodes, ""); got.kind != c.kind || about != c.about {
			t.Errorf("%s: got change %d of %q, want %d of %q", c.name, got.kind, about, c.kind, c.about)
		}
	}
}

func TestGroupFormsWithAMajorityOfItsSize(t *testing.T) {
	g := viewOf("a b")
	g.at.membership.Formed = false
	if got := g.nextChange(&Plan{Holders: []string{"a", "b"}, Wanted: []string{"a", "b"}, Size: 3, NeedsMajority: true}); got.kind != markFormed {
		t.Errorf("with two voters of three: got change %d", got.kind)
	}
	if got := g.nextChange(&Plan{Holders: []string{"a", "b"}, Wanted: []string{"a", "b"}, Size: 5, NeedsMajority: true}); got.kind != noChange {
		t.Errorf("with two voters of five: got change %d", got.kind)
	}
}

func TestPreferredNodes(t *testing.T) {
	if got := viewOf("bx cm d a").preferredNodes(); !slices.Equal(got, []string{"a", "d", "c", "b"}) {
		t.Errorf("got %v", got)
	}
}

func TestSuccessorCanServe(t *testing.T) {
	g := viewOf("a bm c- dx el f")
	got := map[string]string{}
	for _, node := range []string{"", "a", "b", "c", "d", "e"} {
		if m, found := g.successor(node); found {
			got[node] = m.Node
		}
	}
	if want := map[string]string{"": "f", "e": "e"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
