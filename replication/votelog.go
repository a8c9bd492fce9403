package replication

import (
	"fmt"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// syncMode says whether an unsynchronised replica fetches the bodies that it lacks. The values are stored.
type syncMode uint8

const (
	// syncByPlan is a new member's, for which Plan.Manual decides.
	syncByPlan syncMode = iota
	// syncWanted is set by an operator, and by any replica that has once been synchronised.
	syncWanted
	syncCancelled
	// syncRebuilding is that of a replica which lost its copy. It gets no vote until it has it back.
	syncRebuilding
)

// vote is what a replica keeps outside its log. It counts only if the log names the same incarnation.
type vote struct {
	raftcore.HardState
	incarnation string
	syncMode    syncMode
	doubts      Doubts
}

// Doubts last from a loss on some node until a replica has caught up with a leader. The values are stored.
type Doubts uint8

const (
	// MayHaveLost keeps a replica's vote from counting while any voter is absent.
	MayHaveLost Doubts = 1 << iota
	// MayBeAlone says that some node has lost entries. So those that the leader lacks may have been committed all the same.
	MayBeAlone
)

// A stored vote has its sync mode and its doubts in one number.
const syncModeBits = 2

// lostIncarnation matches no log's, so a replica whose vote has it is not intact.
const lostIncarnation = "lost"

// voteLog has the votes of all the node's replicas in one log, so that many elections share a sync.
type voteLog struct {
	statelog.Log
	votes    voteTable
	recovery statelog.Recovery
}

// openVoteLog keeps no vote from a log that has lost changes.
func openVoteLog(store *segment.Store) (*voteLog, error) {
	l := &voteLog{votes: voteTable{}}
	recovery, err := l.Open(store, segment.Replicas, l.votes)
	if err != nil {
		return nil, fmt.Errorf("opening the replicas' votes: %w", err)
	}
	if recovery.Lost {
		clear(l.votes)
		l.AcceptLoss()
	}
	if len(recovery.Damage) > 0 {
		_ = l.sync() // The next vote tries again.
	}
	l.recovery = recovery
	return l, nil
}

func (l *voteLog) get(id segment.LogID) vote {
	l.Lock()
	defer l.Unlock()
	return l.votes[id]
}

// put is durable after sync. A vote with no incarnation is deleted.
func (l *voteLog) put(id segment.LogID, v vote) {
	l.Lock()
	defer l.Unlock()
	if l.votes[id] != v {
		l.Append(appendVote(nil, id, v))
	}
}

// doubtAll is durable after sync.
func (l *voteLog) doubtAll(doubts Doubts) {
	l.Lock()
	defer l.Unlock()
	for id, v := range l.votes {
		v.doubts |= doubts
		l.votes[id] = v
	}
	l.Changed()
}

func (l *voteLog) sync() error {
	l.Lock()
	defer l.Unlock()
	return l.Sync()
}

// voteTable implements statelog.State. A command and a snapshot are both a series of votes.
type voteTable map[segment.LogID]vote

func appendVote(dst []byte, id segment.LogID, v vote) []byte {
	dst = field.AppendBytes(dst, id[:])
	dst = field.AppendBytes(dst, v.incarnation, v.Candidate)
	return field.AppendNumbers(dst, v.Term, v.VoteTerm, uint64(v.syncMode)|uint64(v.doubts)<<syncModeBits)
}

func (t voteTable) Snapshot() (raw []byte) {
	for id, v := range t {
		raw = appendVote(raw, id, v)
	}
	return raw
}

func (t voteTable) Restore(snapshot []byte) error {
	clear(t)
	return t.Execute(snapshot)
}

func (t voteTable) Execute(command []byte) error {
	r := field.Reader{Rest: command}
	for r.More() {
		var v vote
		id := readLogID(&r)
		v.incarnation, v.Candidate = r.Text(), r.Text()
		v.Term, v.VoteTerm = r.Number(), r.Number()
		mode := r.Number()
		if r.Err() != nil {
			return fmt.Errorf("a vote: %w", r.Err())
		}
		if mode>>syncModeBits > uint64(MayHaveLost|MayBeAlone) {
			return fmt.Errorf("a vote has the unknown sync mode %d", mode)
		}
		v.syncMode, v.doubts = syncMode(mode%(1<<syncModeBits)), Doubts(mode>>syncModeBits)
		if v.incarnation == "" {
			delete(t, id)
		} else {
			t[id] = v
		}
	}
	return nil
}
