package replication

import (
	"fmt"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

// syncWish says whether a replica that is behind fetches what it lacks. The values are stored.
type syncWish uint8

const (
	// syncByPlan is a new member's, which the sync mode decides for.
	syncByPlan syncWish = iota
	// syncWanted is an operator's, and that of any replica which has once been whole.
	syncWanted
	syncCancelled
	// syncHealing is that of a replica which lost its copy. It gets no vote until it has it back.
	syncHealing
)

// vote is what a replica keeps outside its log. It counts only if the log names the same incarnation.
type vote struct {
	incarnation    string
	term, voteTerm uint64
	candidate      string
	wish           syncWish
}

// lostIncarnation matches no log's, and so makes a replica blank.
const lostIncarnation = "lost"

// votes has those of all the node's replicas in one log, so that many elections share a sync.
type votes struct {
	statelog.Log
	byLog voteTable
}

type voteTable map[segment.LogID]vote

func appendVote(dst []byte, id segment.LogID, v vote) []byte {
	dst = field.AppendBytes(field.AppendBytes(dst, id[:]), v.incarnation, v.candidate)
	return field.AppendNumbers(dst, v.term, v.voteTerm, uint64(v.wish))
}

func (t voteTable) Snapshot() (raw []byte) {
	for id, v := range t {
		raw = appendVote(raw, id, v)
	}
	return raw
}

func (t voteTable) Restore(raw []byte) error {
	clear(t)
	t.Execute(raw)
	return nil
}

// Execute takes a vote with no incarnation for a deletion.
func (t voteTable) Execute(command []byte) {
	for d := (field.Reader{Rest: command}); d.More(); {
		var id segment.LogID
		copy(id[:], d.Bytes())
		v := vote{incarnation: d.Text(), candidate: d.Text(), term: d.Number(), voteTerm: d.Number(), wish: syncWish(d.Number())}
		if delete(t, id); d.Err() == nil && v.incarnation != "" {
			t[id] = v
		}
	}
}

// open reports whether the log was damaged, in which case no vote counts.
func (vs *votes) open(store *segment.Store) (damaged bool, err error) {
	vs.byLog = voteTable{}
	recovery, err := vs.Open(store, segment.Replicas, vs.byLog)
	if err != nil {
		return false, fmt.Errorf("opening the replicas' votes: %w", err)
	}
	if damaged = len(recovery.Damage) > 0; damaged {
		clear(vs.byLog)
		vs.Changed()
	}
	return damaged, nil
}

func (vs *votes) get(id segment.LogID) vote {
	vs.Lock()
	defer vs.Unlock()
	return vs.byLog[id]
}

// put is durable after sync.
func (vs *votes) put(id segment.LogID, v vote) {
	vs.Lock()
	defer vs.Unlock()
	if vs.byLog[id] != v {
		vs.Append(appendVote(nil, id, v))
	}
}

func (vs *votes) sync() error {
	vs.Lock()
	defer vs.Unlock()
	return vs.Sync()
}
