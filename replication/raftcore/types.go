package raftcore

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// EntryType says what an entry is for. The values are stored.
type EntryType uint8

// The types of entry.
const (
	EntryCommand       = EntryType(raft.LogCommand)
	EntryNoop          = EntryType(raft.LogNoop)
	EntryBarrier       = EntryType(raft.LogBarrier)
	EntryConfiguration = EntryType(raft.LogConfiguration)
)

// Entry is one entry of a log.
type Entry struct {
	Index, Term uint64
	Type        EntryType
	Data        []byte
}

// Check refuses an entry that the library would panic at.
func (e *Entry) Check() error {
	switch e.Type {
	case EntryCommand, EntryNoop, EntryBarrier:
		return nil
	case EntryConfiguration:
		_, err := DecodeConfiguration(e.Data)
		return err
	}
	return fmt.Errorf("entry %d has the unknown type %d", e.Index, e.Type)
}

// Server is one member of a group.
type Server struct {
	ID    string
	Voter bool
}

// Configuration is a group's members.
type Configuration []Server

// Voters returns the IDs of the members that vote.
func (c Configuration) Voters() (ids []string) {
	for _, server := range c {
		if server.Voter {
			ids = append(ids, server.ID)
		}
	}
	return ids
}

// IsVoter reports whether the group has a member with that ID, which votes.
func (c Configuration) IsVoter(id string) bool { return slices.Contains(c, Server{id, true}) }

// Has reports whether the group has a member with that ID.
func (c Configuration) Has(id string) bool {
	return slices.ContainsFunc(c, func(server Server) bool { return server.ID == id })
}

// Encode returns the data of a configuration entry.
func (c Configuration) Encode() []byte { return raft.EncodeConfiguration(c.toLibrary()) }

// DecodeConfiguration reads what Encode wrote.
func DecodeConfiguration(data []byte) (c Configuration, err error) {
	defer func() {
		// The library's decoder has no other way to fail.
		if failure := recover(); failure != nil {
			err = fmt.Errorf("a malformed list of members: %v", failure)
		}
	}()
	return configurationOf(raft.DecodeConfiguration(data)), nil
}

// toLibrary uses each ID as the address too, as a transport finds its peers by ID.
func (c Configuration) toLibrary() (converted raft.Configuration) {
	for _, server := range c {
		suffrage := raft.Nonvoter
		if server.Voter {
			suffrage = raft.Voter
		}
		converted.Servers = append(converted.Servers, raft.Server{
			Suffrage: suffrage, ID: raft.ServerID(server.ID), Address: raft.ServerAddress(server.ID),
		})
	}
	return converted
}

func configurationOf(c raft.Configuration) (converted Configuration) {
	for _, server := range c.Servers {
		converted = append(converted, Server{ID: string(server.ID), Voter: server.Suffrage == raft.Voter})
	}
	return converted
}

// Snapshot stands for a log up to a committed entry.
type Snapshot struct {
	Index, Term uint64
	// Configuration is the one in force at Index, and ConfigurationIndex the entry that set it.
	Configuration      Configuration
	ConfigurationIndex uint64
	Data               []byte
}

// HardState is what a member must remember besides its log.
type HardState struct {
	Term uint64
	// Candidate got this member's last vote, in VoteTerm.
	VoteTerm  uint64
	Candidate string
}

// Storage is a member's log and hard state.
type Storage interface {
	HardState() HardState
	// SetTerm raises the term, and ignores a lower one. It cannot fail, so the
	// caller lets nothing that depends on the term leave the node until it is durable.
	SetTerm(term uint64)
	// SetVote durably stores a vote, all or nothing.
	SetVote(term uint64, candidate string) error

	// Entry must find the starting snapshot's last entry, for its term, and every
	// entry that has yet to be reported as committed. Its data must never change.
	Entry(index uint64) (entry Entry, found bool)
	// Append adds entries, which are the member's own if it is leading.
	Append(entries []Entry, leading bool) error
	// Truncate drops the entries from an index on.
	Truncate(from uint64) error
	// Snapshot returns one for a follower that needs an entry which is no longer found.
	Snapshot() (Snapshot, error)
}

// Transport carries a member's requests to the others. The context ends when the member stops.
//
// Each failed append doubles the library's pause before the next, up to 10 s, and
// the follower's return does not cut that short. So a transport should wait for it instead.
type Transport interface {
	RequestVote(ctx context.Context, to string, request VoteRequest) (VoteResponse, error)
	AppendEntries(ctx context.Context, to string, request AppendRequest) (AppendResponse, error)
	InstallSnapshot(ctx context.Context, to string, request SnapshotRequest) (AppendResponse, error)
}

// VoteRequest asks for a vote in a term, for a candidate whose log ends as given.
type VoteRequest struct{ Term, LastIndex, LastTerm uint64 }

// VoteResponse has the voter's term.
type VoteResponse struct {
	Term    uint64
	Granted bool
}

// AppendRequest has the entries that follow PrevIndex, and the leader's commit index.
type AppendRequest struct {
	Term, PrevIndex, PrevTerm, Commit uint64
	Entries                           []Entry
}

// LastIndex is the index up to which a follower that accepts the request has the leader's log.
func (r *AppendRequest) LastIndex() uint64 { return r.PrevIndex + uint64(len(r.Entries)) }

// SnapshotRequest has a leader's term and its snapshot.
type SnapshotRequest struct {
	Term     uint64
	Snapshot Snapshot
}

// AppendResponse answers an append or a snapshot.
type AppendResponse struct {
	Term     uint64
	Accepted bool
	// LastIndex is where the leader should try next, if the follower has refused.
	LastIndex uint64
	// BackOff says that it refused for a reason of its own, such as a failed write, so the leader should pause first.
	BackOff bool
}
