package replication

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// instance is one run of Raft on one LogState, from a wake to the next sleep.
// It implements raftcore.Storage and raftcore.Transport.
type instance struct {
	env   *env
	vote  *replicaVote
	state *LogState
	self  Member
	node  *raftcore.Node
	// ctx ends the instance's calls to other replicas.
	ctx    context.Context
	cancel context.CancelFunc
	// onElected is called with the first entry of a term that this run has won or resumed.
	onElected func(i *instance, first raftcore.Entry) error

	// leader is set from the start if the run resumes a term, and otherwise once it has won one.
	leader atomic.Pointer[leader]
	// applied is the index up to which Raft has no more need of entries.
	applied atomic.Uint64
	// refusals counts the votes that its campaign has not been given.
	refusals atomic.Int64
	// incoming has the records of the append that Raft is looking at.
	incoming []segment.Record
}

// start runs Raft from a committed entry, with the log's entries up to lastIndex.
func (i *instance) start(from raftcore.Snapshot, lastIndex uint64) (err error) {
	options := raftcore.Options{
		ID: i.self.id(), Storage: i, Transport: i, Start: from, LastIndex: lastIndex,
		OnCommit: i.onCommit, MaxBatch: maxBatchEntries, IdleInterval: time.Second,
	}
	if l := i.leader.Load(); l != nil {
		options.ResumeTerm = l.term
		options.LastIndex = l.proposer.storedIndex()
	}
	i.node, err = raftcore.Start(i.ctx, options)
	return err
}

func (i *instance) stop() {
	i.cancel()
	i.node.Stop()
}

// onCommit has nothing to apply, as the entries were applied when they were appended.
func (i *instance) onCommit(entries []raftcore.Entry) {
	last := entries[len(entries)-1].Index
	i.applied.Store(last)
	if l := i.leader.Load(); l != nil {
		l.commits.onMajority(last)
		l.proposer.onCommitted(last)
	}
}

// stubOf is an entry as Raft sees it. Only a change of members has data.
func stubOf(index, term uint64, membership *Membership) raftcore.Entry {
	if membership == nil {
		return raftcore.Entry{Index: index, Term: term, Type: raftcore.EntryCommand}
	}
	return raftcore.Entry{Index: index, Term: term, Type: raftcore.EntryConfiguration, Data: membership.configuration().Encode()}
}

// snapshotAt describes a log up to an index, with no data.
func snapshotAt(state *LogState, index uint64) raftcore.Snapshot {
	term, _ := state.termAt(index)
	membership := state.membershipAt(index)
	return raftcore.Snapshot{Index: index, Term: term, Configuration: membership.value.configuration(), ConfigurationIndex: membership.index}
}

func (i *instance) HardState() raftcore.HardState { return i.vote.get().HardState }

func (i *instance) SetTerm(term uint64) {
	i.vote.raiseTerm(term)
	// It may have won an election just as a call from a later term was let in.
	if l := i.leader.Load(); l != nil && term > l.term {
		i.state.Close()
	}
}

func (i *instance) SetVote(term uint64, candidate string) error {
	i.vote.edit(func(v *vote) { v.VoteTerm, v.Candidate = term, candidate })
	err := i.vote.sync()
	if err != nil && i.leader.Load() != nil {
		i.state.Close() // It cannot resume its term, and its clients must not wait for that.
	}
	return err
}

// Entry never touches the disk.
func (i *instance) Entry(index uint64) (raftcore.Entry, bool) {
	term, known := i.state.termAt(index)
	if !known {
		return raftcore.Entry{}, false
	}
	if membership := i.state.membershipAt(index); membership.index == index {
		return stubOf(index, term, &membership.value), true
	}
	return stubOf(index, term, nil), true
}

// Append does not wait for the disk. The sender and the follower do, before any copy is counted.
func (i *instance) Append(entries []raftcore.Entry, leading bool) error {
	err := i.store(entries, leading)
	if err != nil {
		i.env.warn("appending to a replica", err)
		i.state.Close()
	}
	return err
}

func (i *instance) store(entries []raftcore.Entry, leading bool) error {
	first, last := entries[0], entries[len(entries)-1]
	switch {
	case !leading:
		return i.env.storage.AppendEntries(i.state, i.incoming[first.Index-i.incoming[0].Index:])
	case first.Type == raftcore.EntryNoop:
		return i.onElected(i, first)
	case !i.state.holds(last.Index, last.Term):
		return ErrMoved // Raft's numbering has parted from the log's.
	}
	// A leader's entries are in the log before they are proposed.
	i.leader.Load().proposer.onStored(last)
	return nil
}

// Truncate is never reached, as the follower cuts a conflict before Raft sees it.
func (*instance) Truncate(uint64) error { return errors.ErrUnsupported }

func (i *instance) Snapshot() (raftcore.Snapshot, error) {
	checkpoint, index, err := i.state.checkpoint()
	if err != nil {
		i.env.storage.Roll() // Raft asks again, and then finds a new one.
		return raftcore.Snapshot{}, err
	}
	snapshot := snapshotAt(i.state, index)
	snapshot.Data = checkpoint
	return snapshot, nil
}

func (i *instance) RequestVote(ctx context.Context, to string, request raftcore.VoteRequest) (response raftcore.VoteResponse, err error) {
	voter := memberOf(to)
	err = i.vote.sync()
	if err == nil && i.env.peers.inContact(voter.Node) {
		asked := voteRequest{Candidate: i.self, Voter: voter.Incarnation, Request: request}
		response, err = ask(ctx, voteTimeout, i.env.peers.to(voter.Node), voteCall, i.env.id, asked)
	}
	if !response.Granted {
		i.refusals.Add(1)
		i.env.changed.Raise()
	}
	return response, err
}

func (i *instance) senderTo(ctx context.Context, id string) (sender, error) {
	l := i.leader.Load()
	if l == nil || ctx.Err() != nil {
		return sender{}, ErrMoved
	}
	to := memberOf(id)
	header := leaderHeader{leader: i.self.Incarnation, follower: to.Incarnation, term: l.term}
	return sender{ctx: ctx, leader: l, vote: i.vote, header: header, to: to}, nil
}

func (i *instance) AppendEntries(ctx context.Context, to string, request raftcore.AppendRequest) (raftcore.AppendResponse, error) {
	s, err := i.senderTo(ctx, to)
	if err != nil {
		return raftcore.AppendResponse{}, err
	}
	return s.appendEntries(&request)
}

func (i *instance) InstallSnapshot(ctx context.Context, to string, request raftcore.SnapshotRequest) (raftcore.AppendResponse, error) {
	s, err := i.senderTo(ctx, to)
	if err != nil {
		return raftcore.AppendResponse{}, err
	}
	return s.sendCheckpoint(request.Snapshot.Data, request.Snapshot.Index)
}
