package replication

import (
	"bytes"
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

// This file is a run as the library's LogStore, StableStore, SnapshotStore and FSM.

var errNotUsed = errors.New("the replica does this itself, with Raft halted")

// stub is an entry as the library sees it. Only a roster has content.
func stub(index, term uint64, roster *Membership) raft.Log {
	if roster != nil {
		return raft.Log{Index: index, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(roster.configuration())}
	}
	return raft.Log{Index: index, Term: term, Type: raft.LogCommand}
}

// FirstIndex says that there is no oldest entry for the library to measure or compact.
func (*run) FirstIndex() (uint64, error) { return 0, nil }

func (n *run) LastIndex() (uint64, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.stored, nil
}

// GetLog never touches the disk, as the library panics on an error. ErrLogNotFound must not be wrapped.
func (n *run) GetLog(index uint64, log *raft.Log) error {
	term, known := n.book.termAt(index)
	if !known {
		return raft.ErrLogNotFound
	}
	if roster := n.book.rosterAt(index); roster.index == index {
		*log = stub(index, term, &roster.value)
	} else {
		*log = stub(index, term, nil)
	}
	return nil
}

func (n *run) StoreLog(log *raft.Log) error { return n.StoreLogs([]*raft.Log{log}) }

// StoreLogs does not wait for the disk: the transport does, before any copy is counted.
func (n *run) StoreLogs(logs []*raft.Log) (err error) {
	first, last := logs[0], logs[len(logs)-1]
	switch state := n.raft.State(); {
	case state == raft.Shutdown:
		return ErrMoved
	case state != raft.Leader:
		err = n.machine.AppendEntries(n.book, n.incoming[first.Index-n.incoming[0].Index:])
	case first.Type == raft.LogNoop:
		err = n.takeOver(first)
	case !n.book.holds(last.Index, last.Term):
		err = ErrMoved
	}
	if err != nil {
		n.warn("appending to a replica", err)
		n.book.Close()
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stored, n.changing = last.Index, n.changing && last.Type != raft.LogConfiguration
	n.propose()
	return nil
}

// DeleteRange is never reached: a conflict is cut before the library sees it, and it compacts nothing.
func (*run) DeleteRange(uint64, uint64) error { return errNotUsed }

const termKey = "CurrentTerm"

// SetUint64 cannot fail, as the library would panic. Nothing leaves the node before syncVote.
func (n *run) SetUint64(key []byte, value uint64) error {
	if string(key) == termKey {
		n.editVote(func(v *vote) { v.term = max(v.term, value) })
		// It may have won an election just as a later term's call was let in.
		if lead := n.leadership(); lead != nil && value > lead.term {
			lead.ledger.Close()
		}
	} else {
		n.heldVoteTerm = value // The library writes a vote in two steps, which are stored as one.
	}
	return nil
}

func (n *run) Set(_, candidate []byte) error {
	n.editVote(func(v *vote) { v.voteTerm, v.candidate = n.heldVoteTerm, string(candidate) })
	return n.syncVote()
}

// GetUint64 has a leader that wakes start from the term before its own, and so win that one again.
func (n *run) GetUint64(key []byte) (uint64, error) {
	if v := n.currentVote(); string(key) != termKey {
		return v.voteTerm, nil
	} else if n.resumed == nil {
		return v.term, nil
	}
	return n.resumed.term - 1, nil
}

func (n *run) Get([]byte) ([]byte, error) {
	if candidate := n.currentVote().candidate; candidate != "" {
		return []byte(candidate), nil
	}
	return nil, nil
}

func snapshotAt(l *LogState, index uint64) raft.SnapshotMeta {
	term, _ := l.termAt(index)
	roster := l.rosterAt(index)
	return raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: "checkpoint", Index: index, Term: term,
		Configuration: roster.value.configuration(), ConfigurationIndex: roster.index,
	}
}

func (n *run) List() ([]*raft.SnapshotMeta, error) { return []*raft.SnapshotMeta{&n.start}, nil }

func (n *run) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	state, index, err := n.book.checkpoint()
	if err != nil {
		n.machine.Roll()
		return nil, nil, err
	}
	return new(snapshotAt(n.book, index)), io.NopCloser(bytes.NewReader(state)), nil
}

func (*run) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errNotUsed
}

// ApplyBatch hears what is committed. The entries were applied when they were appended.
func (n *run) ApplyBatch(logs []*raft.Log) []any {
	if len(logs) > 0 {
		n.advance(func(lead *leadership) { lead.agreed = max(lead.agreed, logs[len(logs)-1].Index) })
	}
	return make([]any, len(logs))
}

func (n *run) Apply(log *raft.Log) any           { return n.ApplyBatch([]*raft.Log{log})[0] }
func (*run) Snapshot() (raft.FSMSnapshot, error) { return nil, errNotUsed }
func (*run) Restore(io.ReadCloser) error         { return errNotUsed }
