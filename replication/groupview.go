package replication

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/segment"
)

// promotionLag is how many entries behind a new member may be when it gets its vote.
const promotionLag = 1024

// groupView is a leader's knowledge of its group at one moment. Its methods only decide, and change nothing.
type groupView struct {
	log       segment.LogID
	self      string
	at        position
	members   []memberView
	inContact func(node string) bool
}

type memberView struct {
	Member
	isSelf, inContact bool
	// probed says that status was asked for during the present contact with its node.
	probed bool
	status Status
	match  uint64
}

// answered reports whether a follower has said who it is during the present contact.
func (m *memberView) answered() bool { return m.probed && m.status.Member.Node != "" }

// isReplaced reports whether its node has answered as another incarnation. That answer need not be fresh, as an
// incarnation never comes back. It seldom is: each failed call to the lost member has it probed again.
func (m *memberView) isReplaced() bool {
	return m.status.Member.Node != "" && !m.status.Member.is(m.Member)
}

// couldServe reports whether a member votes, is in contact and has every message.
func (g groupView) couldServe(m *memberView) bool {
	if m.isSelf {
		return m.Voter && g.at.missing == 0
	}
	complete := m.status.Intact && m.status.Member.is(m.Member) && m.status.Missing == 0 && m.match >= g.at.floor
	return m.Voter && m.probed && complete
}

// byValue orders the members by how much would be lost with each, the most first.
func (g groupView) byValue() []memberView {
	const leads, couldServe, inContact, down = 0, 1, 2, 3
	rank := func(m memberView) int {
		switch {
		case m.isSelf:
			return leads
		case g.couldServe(&m):
			return couldServe
		case m.inContact:
			return inContact
		}
		return down
	}
	return slices.SortedStableFunc(slices.Values(g.members), func(a, b memberView) int { return cmp.Compare(rank(a), rank(b)) })
}

// preferredNodes is the order in which the members' copies are worth keeping.
func (g groupView) preferredNodes() (nodes []string) {
	for _, m := range g.byValue() {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

func (g groupView) allCouldServe() bool {
	return !slices.ContainsFunc(g.members, func(m memberView) bool { return !g.couldServe(&m) || m.status.Doubts != 0 })
}

// hasLaggard reports whether a follower in contact lacks entries.
func (g groupView) hasLaggard() bool {
	return slices.ContainsFunc(g.members, func(m memberView) bool { return m.probed && m.match < g.at.last })
}

// hasNewcomer reports whether a member has yet to take its first checkpoint.
func (g groupView) hasNewcomer() bool {
	return slices.ContainsFunc(g.members, func(m memberView) bool { return !m.Voter && m.match == 0 })
}

// changeKind is a step that brings a group closer to its plan.
type changeKind int

const (
	noChange changeKind = iota
	// awaitLearner is no change yet: a member with no vote is catching up, and will earn one.
	awaitLearner
	// dropLost removes a member that has lost its copy, and dropSurplus one that is not wanted.
	dropLost
	dropSurplus
	// promote gives a member its vote.
	promote
	// addNodes makes nodes holders, and then members with no vote.
	addNodes
	// markFormed lets a group with enough voters confirm.
	markFormed
	// moveLeader hands over to a member, as the leader's own copy is not wanted.
	moveLeader
	// releaseNodes has holders that are no members delete their copies.
	releaseNodes
	// endGroup makes the last copy a local log.
	endGroup
)

// change is one step, with the member or the nodes that it is about.
type change struct {
	kind   changeKind
	member Member
	nodes  []string
}

// sortedMembers is a group's members against a plan. Its lists have the least valuable first.
type sortedMembers struct {
	lost, caughtUp, surplus []memberView
	// voting and serving count the wanted members that vote and have answered, and those of them that could serve.
	voting, serving int
	// learning says that a wanted member in contact has yet to earn its vote.
	learning bool
}

func (g groupView) sortMembers(plan *Plan) (s sortedMembers) {
	for _, m := range slices.Backward(g.byValue()) {
		forgotten := !m.isSelf && !slices.Contains(plan.Holders, m.Node)
		switch {
		case forgotten || m.isReplaced():
			s.lost = append(s.lost, m)
		case !slices.Contains(plan.Wanted, m.Node):
			s.surplus = append(s.surplus, m)
		case !m.Voter && g.hasEarnedVote(&m):
			s.caughtUp = append(s.caughtUp, m)
		case !m.Voter:
			s.learning = s.learning || m.inContact
		case g.couldServe(&m):
			s.voting++
			s.serving++
		case m.isSelf || m.answered():
			s.voting++
		}
	}
	return s
}

func (g groupView) hasEarnedVote(m *memberView) bool {
	// A group that has confirmed nothing has no bodies that a rebuilt copy must get back first.
	rebuilding := m.status.Rebuilding && g.at.membership.Formed
	return m.answered() && m.status.Intact && !rebuilding && m.match > 0 && m.match+promotionLag >= g.at.last
}

// nextChange returns the most urgent step towards a plan.
func (g groupView) nextChange(plan *Plan) change {
	membership, s := g.at.membership, g.sortMembers(plan)
	isMember := func(node string) bool {
		_, found := membership.Find(node)
		return found
	}
	absent := slices.DeleteFunc(slices.Clone(plan.Wanted), func(node string) bool { return isMember(node) || !g.inContact(node) })
	unused := slices.DeleteFunc(slices.Clone(plan.Holders), func(node string) bool { return isMember(node) || slices.Contains(plan.Wanted, node) })
	wantsGroup := plan.wantsGroup(g.self, g.inContact)
	mayDrop := len(s.surplus) > 0 && g.canDoWithout(&s.surplus[0], &s, plan)
	switch {
	case len(s.lost) > 0:
		return change{kind: dropLost, member: s.lost[0].Member}
	case len(s.caughtUp) > 0:
		return change{kind: promote, member: s.caughtUp[0].Member}
	case len(absent) > 0:
		return change{kind: addNodes, nodes: absent}
	case !membership.Formed && plan.Size > 0 && membership.Voters() >= majority(plan.Size) && wantsGroup:
		return change{kind: markFormed}
	case mayDrop && s.surplus[0].isSelf:
		return change{kind: moveLeader, member: g.wantedSuccessor(plan)}
	case mayDrop:
		return change{kind: dropSurplus, member: s.surplus[0].Member}
	case len(unused) > 0:
		return change{kind: releaseNodes, nodes: unused}
	case len(plan.Holders) == 1 && len(membership.Members) == 1 && !wantsGroup && !g.at.unsynchronised:
		return change{kind: endGroup}
	case s.learning:
		return change{kind: awaitLearner}
	}
	return change{kind: noChange}
}

// canDoWithout keeps a copy that is no longer wanted until the wanted ones can take its place.
func (g groupView) canDoWithout(m *memberView, s *sortedMembers, plan *Plan) bool {
	switch {
	case !m.Voter:
		return true
	case m.probed && m.status.Unsynchronised:
		return s.voting >= majority(plan.Size) // It has only its vote to give.
	}
	return s.serving == countFunc(plan.Wanted, g.inContact) && s.serving >= majority(plan.Size)
}

// wantedSuccessor returns the first wanted follower that could serve. With none it
// returns the leader's own node, to which a hand-over fails.
func (g groupView) wantedSuccessor(plan *Plan) Member {
	for _, node := range plan.Wanted {
		if m, found := g.successor(node); found {
			return m
		}
	}
	return Member{Node: g.self}
}
