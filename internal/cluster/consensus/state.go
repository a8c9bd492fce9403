package consensus

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/replication/raftcore"
)

// Identity is what every node keeps on disk, a RAM node too.
type Identity struct {
	ID string
	// Cluster is empty until the node has joined one.
	Cluster string
	// RAM says that it keeps the rest of its State in memory only.
	RAM bool
	// Amnesiac says that it has lost Raft state, and so must not vote until it has caught up.
	Amnesiac bool
	// These last from a loss on some node until this one has caught up with a leader. MayHaveLost keeps its vote from counting
	// while any voter is absent. MayBeAlone says that entries which the leader lacks may have been committed all the same.
	MayHaveLost, MayBeAlone bool
	// Addresses are where it last knew the members to be, by ID.
	Addresses map[string]string
}

// State is a node's identity and its part of the metadata's Raft group, all of which fits in memory.
type State struct {
	Identity  Identity
	HardState raftcore.HardState
	Snapshot  raftcore.Snapshot
	// Entries have consecutive indexes. Some may be from before the snapshot.
	Entries []raftcore.Entry
	// Branches await their merge into the group's state.
	Branches []Branch
}

// Branch is a state that a node had reached while the others went on without it.
type Branch struct {
	// Fork is the last index that the two share.
	Fork     uint64
	Snapshot []byte
}

// ForgetLog leaves the node to fetch the whole log from a leader, with no vote until it has.
func (s *State) ForgetLog() {
	*s = State{Identity: s.Identity, HardState: raftcore.HardState{Term: s.HardState.Term}, Branches: s.Branches}
	s.Identity.Amnesiac = true
}

// position returns where an index is among the entries, and whether it is there.
func (s *State) position(index uint64) (at uint64, found bool) {
	if len(s.Entries) == 0 || index < s.Entries[0].Index {
		return 0, false
	}
	at = index - s.Entries[0].Index
	return at, at < uint64(len(s.Entries))
}

func (s *State) entry(index uint64) (raftcore.Entry, bool) {
	if at, found := s.position(index); found {
		return s.Entries[at], true
	}
	// A follower checks an append's previous entry against its log, never its snapshot.
	stub := raftcore.Entry{Index: index, Term: s.Snapshot.Term, Type: raftcore.EntryNoop}
	return stub, index == s.Snapshot.Index && index > 0
}

func (s *State) lastEntry() (index, term uint64) {
	if count := len(s.Entries); count > 0 && s.Entries[count-1].Index > s.Snapshot.Index {
		return s.Entries[count-1].Index, s.Entries[count-1].Term
	}
	return s.Snapshot.Index, s.Snapshot.Term
}

func (s *State) lastCommand() uint64 {
	for _, entry := range slices.Backward(s.Entries) {
		if entry.Type == raftcore.EntryCommand {
			return entry.Index
		}
	}
	return 0
}

// snapshotAt describes the log up to an entry after the present snapshot.
func (s *State) snapshotAt(index uint64) (snapshot raftcore.Snapshot, err error) {
	at, found := s.position(index)
	if !found {
		return snapshot, fmt.Errorf("the log has no entry %d", index)
	}
	snapshot = s.Snapshot
	snapshot.Index, snapshot.Term = index, s.Entries[at].Term
	for _, entry := range slices.Backward(s.Entries[:at+1]) {
		if entry.Type == raftcore.EntryConfiguration {
			snapshot.ConfigurationIndex = entry.Index
			snapshot.Configuration, err = raftcore.DecodeConfiguration(entry.Data)
			break
		}
	}
	return snapshot, err
}

// put replaces the entries from this one's index on. After a gap, the earlier ones are behind a snapshot.
func (s *State) put(entry raftcore.Entry) {
	kept := uint64(0)
	if at, follows := s.position(entry.Index - 1); follows {
		kept = at + 1
	}
	s.Entries = append(s.Entries[:kept], entry)
}

// The operations of the cluster's log. A command is a series of them, and so is a checkpoint.
const (
	opIdentity = iota + 1
	opHardState
	opSnapshot
	opEntry
	opDelete
	opDoubts
	opBranch
)

func appendIdentity(dst []byte, identity *Identity) []byte {
	var addresses []byte
	for _, id := range slices.Sorted(maps.Keys(identity.Addresses)) {
		addresses = field.AppendBytes(addresses, id, identity.Addresses[id])
	}
	dst = field.AppendNumbers(dst, opIdentity, field.Flag(identity.RAM), field.Flag(identity.Amnesiac))
	dst = field.AppendBytes(dst, identity.ID, identity.Cluster, string(addresses))
	return field.AppendNumbers(dst, opDoubts, field.Flag(identity.MayHaveLost), field.Flag(identity.MayBeAlone))
}

func appendHardState(dst []byte, hard raftcore.HardState) []byte {
	dst = field.AppendNumbers(dst, opHardState, hard.Term, hard.VoteTerm)
	return field.AppendBytes(dst, hard.Candidate)
}

// termCommand raises the term. It is nil if that is no higher than now.
func (s *State) termCommand(term uint64) []byte {
	hard := s.HardState
	if term <= hard.Term {
		return nil
	}
	hard.Term = term
	return appendHardState(nil, hard)
}

func appendSnapshot(dst []byte, snapshot *raftcore.Snapshot) []byte {
	var members []byte
	for _, server := range snapshot.Configuration {
		members = field.AppendBytes(members, server.ID)
		members = field.AppendNumbers(members, field.Flag(server.Voter))
	}
	dst = field.AppendNumbers(dst, opSnapshot, snapshot.Index, snapshot.Term, snapshot.ConfigurationIndex)
	return field.AppendBytes(dst, members, snapshot.Data)
}

func appendEntry(dst []byte, entry *raftcore.Entry) []byte {
	dst = field.AppendNumbers(dst, opEntry, entry.Index, entry.Term, uint64(entry.Type))
	return field.AppendBytes(dst, entry.Data)
}

func appendDelete(dst []byte, first, last uint64) []byte {
	return field.AppendNumbers(dst, opDelete, first, last)
}

// stateCodec is a State as its log sees it. It implements statelog.State.
type stateCodec struct{ state *State }

// Snapshot has only the identity of a RAM node.
func (c stateCodec) Snapshot() []byte {
	s := c.state
	raw := appendIdentity(nil, &s.Identity)
	if s.Identity.RAM {
		return raw
	}
	raw = appendHardState(raw, s.HardState)
	raw = appendSnapshot(raw, &s.Snapshot)
	for i := range s.Entries {
		raw = appendEntry(raw, &s.Entries[i])
	}
	for _, branch := range s.Branches {
		raw = field.AppendBytes(field.AppendNumbers(raw, opBranch, branch.Fork), branch.Snapshot)
	}
	return raw
}

func (c stateCodec) Restore(snapshot []byte) error {
	*c.state = State{}
	return c.Execute(snapshot)
}

func (c stateCodec) Execute(command []byte) error {
	r := &field.Reader{Rest: command}
	for r.More() {
		var err error
		switch op := r.Number(); op {
		case opIdentity:
			c.state.Identity, err = readIdentity(r)
		case opHardState:
			c.state.HardState = raftcore.HardState{Term: r.Number(), VoteTerm: r.Number(), Candidate: r.Text()}
		case opSnapshot:
			c.state.Snapshot, err = readSnapshot(r)
		case opEntry:
			err = c.executeEntry(r)
		case opDelete:
			err = c.executeDelete(r.Number(), r.Number())
		case opDoubts:
			c.state.Identity.MayHaveLost, c.state.Identity.MayBeAlone = r.Flag(), r.Flag()
		case opBranch:
			c.state.Branches = append(c.state.Branches, Branch{Fork: r.Number(), Snapshot: bytes.Clone(r.Bytes())})
		default:
			err = fmt.Errorf("the operation %d, which this version of Warren does not know: run the version that wrote it", op)
		}
		if r.Err() != nil {
			return r.Err()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readIdentity(r *field.Reader) (Identity, error) {
	identity := Identity{RAM: r.Flag(), Amnesiac: r.Flag(), ID: r.Text(), Cluster: r.Text(), Addresses: map[string]string{}}
	list := field.Reader{Rest: r.Bytes()}
	for list.More() {
		id := list.Text()
		identity.Addresses[id] = list.Text()
	}
	return identity, list.Err()
}

func readSnapshot(r *field.Reader) (raftcore.Snapshot, error) {
	snapshot := raftcore.Snapshot{Index: r.Number(), Term: r.Number(), ConfigurationIndex: r.Number()}
	list := field.Reader{Rest: r.Bytes()}
	for list.More() {
		snapshot.Configuration = append(snapshot.Configuration, raftcore.Server{ID: list.Text(), Voter: list.Flag()})
	}
	snapshot.Data = bytes.Clone(r.Bytes())
	return snapshot, list.Err()
}

func (c stateCodec) executeEntry(r *field.Reader) error {
	entry := raftcore.Entry{Index: r.Number(), Term: r.Number()}
	entry.Type = raftcore.EntryType(min(r.Number(), math.MaxUint8))
	entry.Data = bytes.Clone(r.Bytes())
	if entry.Index == 0 {
		return field.ErrMalformed
	}
	if err := entry.Check(); err != nil {
		return err
	}
	c.state.put(entry)
	return nil
}

func (c stateCodec) executeDelete(first, last uint64) error {
	s := c.state
	_, entryBefore := s.position(first - 1)
	_, entryAfter := s.position(last + 1)
	if entryBefore && entryAfter {
		return errors.New("a deletion from the middle of the log")
	}
	s.Entries = slices.DeleteFunc(s.Entries, func(e raftcore.Entry) bool { return e.Index >= first && e.Index <= last })
	return nil
}
