package cluster

import (
	"bytes"
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/field"
)

// keptRaft is a raftStore as its log sees it.
type keptRaft struct{ *raftStore }

func appendVote(dst []byte, term, voteTerm uint64, vote []byte) []byte {
	return field.AppendBytes(field.AppendNumbers(dst, opVote, term, voteTerm), vote)
}

func appendEntry(dst []byte, log *raft.Log) []byte {
	return field.AppendBytes(field.AppendNumbers(dst, opEntry, log.Index, log.Term, uint64(log.Type)), log.Data)
}

func appendSnapshot(dst []byte, m *raft.SnapshotMeta, data []byte) []byte {
	var members []byte
	for _, server := range m.Configuration.Servers {
		members = field.AppendNumbers(field.AppendBytes(members, server.ID), field.Flag(server.Suffrage == raft.Voter))
	}
	return field.AppendBytes(field.AppendNumbers(dst, opSnapshot, m.Index, m.Term, m.ConfigurationIndex), members, data)
}

// Snapshot leaves a RAM node's Raft state out.
func (k keptRaft) Snapshot() []byte {
	var addresses []byte
	for _, id := range slices.Sorted(maps.Keys(k.identity.Addresses)) {
		addresses = field.AppendBytes(addresses, id, k.identity.Addresses[id])
	}
	raw := field.AppendNumbers(nil, opIdentity, field.Flag(k.identity.RAM), field.Flag(k.identity.Amnesiac))
	if raw = field.AppendBytes(raw, k.identity.ID, k.identity.Cluster, string(addresses)); k.identity.RAM {
		return raw
	}
	raw = appendSnapshot(appendVote(raw, k.term, k.voteTerm, k.vote), &k.snapshot, k.snapshotData)
	for i := range k.entries {
		raw = appendEntry(raw, &k.entries[i])
	}
	return raw
}

func (k keptRaft) Restore(snapshot []byte) error {
	k.identity, k.raftState = identity{}, raftState{}
	return k.execute(snapshot)
}

func (k keptRaft) Execute(command []byte) error { return k.execute(command) }

func (k keptRaft) execute(commands []byte) error {
	r := &field.Reader{Rest: commands}
	for r.More() {
		switch r.Number() {
		case opIdentity:
			k.identity = identity{RAM: r.Flag(), Amnesiac: r.Flag(), ID: r.Text(), Cluster: r.Text(), Addresses: map[string]string{}}
			for list := (field.Reader{Rest: r.Bytes()}); list.More(); {
				id := list.Text()
				k.identity.Addresses[id] = list.Text()
			}
		case opVote:
			k.term, k.voteTerm, k.vote = r.Number(), r.Number(), append([]byte(nil), r.Bytes()...)
		case opSnapshot:
			k.snapshot = raft.SnapshotMeta{Index: r.Number(), Term: r.Number(), ConfigurationIndex: r.Number()}
			for list := (field.Reader{Rest: r.Bytes()}); list.More(); {
				k.snapshot.Configuration.Servers = append(k.snapshot.Configuration.Servers, serverOf(list.Text(), list.Flag()))
			}
			k.snapshotData = bytes.Clone(r.Bytes())
		case opEntry:
			k.put(raft.Log{Index: r.Number(), Term: r.Number(), Type: raft.LogType(r.Number()), Data: bytes.Clone(r.Bytes())})
		case opDelete:
			first, last := r.Number(), r.Number()
			k.entries = slices.DeleteFunc(k.entries, func(e raft.Log) bool { return e.Index >= first && e.Index <= last })
		default:
			return field.ErrMalformed
		}
	}
	return r.Err()
}

// put replaces the entries from this one's index on. After a gap, the earlier ones are behind a snapshot.
func (s *raftState) put(entry raft.Log) {
	kept := uint64(0)
	if first, last := s.bounds(); last > 0 && entry.Index > first && entry.Index <= last+1 {
		kept = entry.Index - first
	}
	s.entries = append(s.entries[:kept], entry)
}

// serverOf uses a node's ID for its address too, as the transport finds it by that.
func serverOf(id string, votes bool) raft.Server {
	server := raft.Server{Suffrage: raft.Nonvoter, ID: raft.ServerID(id), Address: raft.ServerAddress(id)}
	if votes {
		server.Suffrage = raft.Voter
	}
	return server
}

func appendDelete(dst []byte, first, last uint64) []byte {
	return field.AppendNumbers(dst, opDelete, first, last)
}
