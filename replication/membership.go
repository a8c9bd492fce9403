package replication

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/replication/raftcore"
)

// Member is one replica as its group knows it.
type Member struct {
	Node string
	// Incarnation is random, and changes if the replica loses anything that it had synced.
	Incarnation string
	Voter       bool
}

// id is the member's name in Raft.
func (m Member) id() string { return m.Node + "/" + m.Incarnation }

func memberOf(id string) Member {
	node, incarnation, _ := strings.Cut(id, "/")
	return Member{Node: node, Incarnation: incarnation}
}

// is reports whether two members are the same copy of a log, with or without a vote.
func (m Member) is(other Member) bool {
	return m.Node == other.Node && m.Incarnation == other.Incarnation
}

func (m Member) server() raftcore.Server { return raftcore.Server{ID: m.id(), Voter: m.Voter} }

// Membership is a group's members. An empty one ends the group, and leaves a local log.
type Membership struct {
	Members []Member
	// Formed says that the group has once had a majority of the voters that it
	// is meant to have. Nothing is confirmed before.
	Formed bool
}

func majority(count int) int { return count/2 + 1 }

// Find returns the member on a node.
func (ms Membership) Find(node string) (Member, bool) {
	for _, m := range ms.Members {
		if m.Node == node {
			return m, true
		}
	}
	return Member{}, false
}

func (ms Membership) has(m Member) bool { return slices.ContainsFunc(ms.Members, m.is) }

// Voters counts the members that vote.
func (ms Membership) Voters() int { return ms.countVoters(func(Member) bool { return true }) }

func (ms Membership) countVoters(counts func(Member) bool) (count int) {
	for _, m := range ms.Members {
		if m.Voter && counts(m) {
			count++
		}
	}
	return count
}

// hasMajority reports whether most of the voters meet a condition.
func (ms Membership) hasMajority(meets func(Member) bool) bool {
	return ms.countVoters(meets) >= majority(ms.Voters())
}

func (ms Membership) without(node string) Membership {
	ms.Members = slices.DeleteFunc(slices.Clone(ms.Members), func(m Member) bool { return m.Node == node })
	return ms
}

func (ms Membership) with(m Member) Membership {
	ms = ms.without(m.Node)
	ms.Members = append(ms.Members, m)
	return ms
}

func (ms Membership) configuration() (c raftcore.Configuration) {
	for _, m := range ms.Members {
		c = append(c, m.server())
	}
	return c
}

func (ms Membership) encode() []byte {
	raw := field.AppendNumbers(nil, field.Flag(ms.Formed))
	for _, m := range ms.Members {
		raw = field.AppendBytes(raw, m.Node, m.Incarnation)
		raw = field.AppendNumbers(raw, field.Flag(m.Voter))
	}
	return raw
}

// DecodeMembership reads the payload of a record of segment.KindMembership.
func DecodeMembership(raw []byte) (ms Membership, err error) {
	if len(raw) == 0 {
		return ms, nil
	}
	r := field.Reader{Rest: raw}
	ms.Formed = r.Flag()
	for r.More() {
		ms.Members = append(ms.Members, Member{Node: r.Text(), Incarnation: r.Text(), Voter: r.Flag()})
	}
	return ms, r.Err()
}
