package raftcore

import (
	"context"
	"io"

	"github.com/hashicorp/raft"
)

// transport presents a Transport as the library's raft.Transport.
type transport struct {
	ctx        context.Context
	id         string
	inbox      chan raft.RPC
	carrier    Transport
	resumeTerm uint64
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

func (t *transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.id) }

func (*transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

func (*transport) DecodePeer(encoded []byte) raft.ServerAddress { return raft.ServerAddress(encoded) }

// SetHeartbeatHandler declines the fast path. It changes the term off the main
// loop, so a deposed leader can log an entry under its successor's term.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines too: the library would send one batch for each wake-up, which stalls a burst.
func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (*transport) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errNotUsed
}

func (t *transport) RequestVote(to raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	if t.resumeTerm != 0 {
		// A majority has voted for this member in that term already, and for no later one.
		response.Term = request.Term
		response.Granted = request.Term == t.resumeTerm
		return nil
	}
	answer, err := t.carrier.RequestVote(t.ctx, string(to), VoteRequest{
		Term: request.Term, LastIndex: request.LastLogIndex, LastTerm: request.LastLogTerm,
	})
	*response = raft.RequestVoteResponse{Term: answer.Term, Granted: answer.Granted}
	return err
}

func (t *transport) AppendEntries(to raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	answer, err := t.carrier.AppendEntries(t.ctx, string(to), AppendRequest{
		Term: request.Term, PrevIndex: request.PrevLogEntry, PrevTerm: request.PrevLogTerm, Commit: request.LeaderCommitIndex,
		Entries: appendEntries(make([]Entry, 0, len(request.Entries)), request.Entries),
	})
	*response = raft.AppendEntriesResponse{Term: answer.Term, Success: answer.Accepted, LastLog: answer.LastIndex, NoRetryBackoff: !answer.BackOff}
	return err
}

func (t *transport) InstallSnapshot(to raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	state, err := io.ReadAll(data)
	if err != nil {
		return err
	}
	answer, err := t.carrier.InstallSnapshot(t.ctx, string(to), SnapshotRequest{Term: request.Term, Snapshot: Snapshot{
		Index: request.LastLogIndex, Term: request.LastLogTerm, Data: state,
		Configuration: configurationOf(raft.DecodeConfiguration(request.Configuration)), ConfigurationIndex: request.ConfigurationIndex,
	}})
	*response = raft.InstallSnapshotResponse{Term: answer.Term, Success: answer.Accepted}
	return err
}
