package replication

import (
	"slices"
	"strings"

	"github.com/hashicorp/raft"
	"github.com/warrenmq/warren/internal/field"
)

// Member is one replica as its group knows it.
type Member struct {
	Node string
	// Incarnation is random, and ends if the replica loses anything that it had synced.
	Incarnation string
	Voter       bool
}

// Membership is a group's members. An empty one ends the group, and leaves a local log.
type Membership struct {
	Members []Member
	// Formed says that the group has once had a majority of the voters that it
	// is meant to have. Nothing is confirmed before.
	Formed bool
}

func majority(count int) int { return count/2 + 1 }

func (m Member) id() raft.ServerID { return raft.ServerID(m.Node + "/" + m.Incarnation) }

func memberOf(id raft.ServerID) Member {
	node, incarnation, _ := strings.Cut(string(id), "/")
	return Member{Node: node, Incarnation: incarnation}
}

// Find returns the member on a node.
func (r Membership) Find(node string) (Member, bool) {
	at := slices.IndexFunc(r.Members, func(m Member) bool { return m.Node == node })
	if at < 0 {
		return Member{}, false
	}
	return r.Members[at], true
}

func (r Membership) has(m Member) bool {
	found, _ := r.Find(m.Node)
	return found.id() == m.id()
}

// voters counts those that meet a condition, and all.
func (r Membership) voters(meets func(Member) bool) (meeting, all int) {
	for _, m := range r.Members {
		if m.Voter {
			if all++; meets(m) {
				meeting++
			}
		}
	}
	return meeting, all
}

func (r Membership) hasMajority(meets func(Member) bool) bool {
	meeting, all := r.voters(meets)
	return meeting >= majority(all)
}

func (r Membership) without(node string) Membership {
	r.Members = slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return m.Node == node })
	return r
}

func (r Membership) with(m Member) Membership {
	r = r.without(m.Node)
	r.Members = append(r.Members, m)
	return r
}

func (r Membership) configuration() (c raft.Configuration) {
	for _, m := range r.Members {
		server := raft.Server{Suffrage: raft.Nonvoter, ID: m.id(), Address: raft.ServerAddress(m.id())}
		if m.Voter {
			server.Suffrage = raft.Voter
		}
		c.Servers = append(c.Servers, server)
	}
	return c
}

func (r Membership) encode() []byte {
	raw := field.AppendNumbers(nil, field.Flag(r.Formed))
	for _, m := range r.Members {
		raw = field.AppendNumbers(field.AppendBytes(raw, m.Node, m.Incarnation), field.Flag(m.Voter))
	}
	return raw
}

// DecodeMembership reads a roster record's payload.
func DecodeMembership(raw []byte) (r Membership, err error) {
	d := field.Reader{Rest: raw}
	for r.Formed = d.More() && d.Flag(); d.More(); {
		r.Members = append(r.Members, Member{d.Text(), d.Text(), d.Flag()})
	}
	return r, d.Err()
}

// Voters counts the members that vote.
func (r Membership) Voters() int {
	_, all := r.voters(func(Member) bool { return true })
	return all
}
