package consensus

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/replication/raftcore"
)

var (
	appendCall  = mesh.Procedure[raftcore.AppendRequest, raftcore.AppendResponse]{Name: "metadata.append", Lane: mesh.Control}
	installCall = mesh.Procedure[raftcore.SnapshotRequest, raftcore.AppendResponse]{Name: "metadata.install", Lane: mesh.Bulk}
	voteCall    = mesh.Procedure[raftcore.VoteRequest, raftcore.VoteResponse]{Name: "metadata.vote", Lane: mesh.Control}
	preVoteCall = mesh.Procedure[preVoteRequest, raftcore.Ballot]{Name: "metadata.pre-vote", Lane: mesh.Control}
)

// appendPatience is how long a leader waits for a follower's return before it lets an append fail. See raftcore.Transport.
const appendPatience = 10 * time.Minute

var errAmnesiac = errors.New("this node lost Raft state, and does not vote until it has caught up")

// mayVote refuses while this node's word could be one that it gave, and has lost or may lose.
func (g *Group) mayVote() error {
	if g.options.Store.Identity().Amnesiac {
		return errAmnesiac
	}
	return g.options.Store.sync()
}

func (g *Group) admit(leader string, term uint64) error {
	if !g.Started() {
		return errNotRunning
	}
	if term < g.options.Store.HardState().Term {
		return nil // Raft refuses it.
	}
	return g.options.Admit(leader, term)
}

func (g *Group) register(mux *mesh.Mux) {
	appendCall.Handle(mux, func(from string, request raftcore.AppendRequest) (response raftcore.AppendResponse, err error) {
		if err = g.admit(from, request.Term); err != nil {
			return response, err
		}
		if response, err = g.current.Load().HandleAppend(from, request); err != nil {
			return response, err
		}
		return response, g.options.Store.sync()
	})
	installCall.Handle(mux, func(from string, request raftcore.SnapshotRequest) (raftcore.AppendResponse, error) {
		if err := g.admit(from, request.Term); err != nil {
			return raftcore.AppendResponse{}, err
		}
		return g.installSnapshot(&request)
	})
	voteCall.Handle(mux, func(from string, request raftcore.VoteRequest) (response raftcore.VoteResponse, err error) {
		if !g.Started() {
			return response, errNotRunning
		}
		if err := g.mayVote(); err != nil {
			return response, err
		}
		g.votedAt.Store(new(time.Now()))
		return g.current.Load().HandleVote(from, request)
	})
	preVoteCall.Handle(mux, func(_ string, request preVoteRequest) (raftcore.Ballot, error) {
		return elector{g}.ballotOn(request), nil
	})
}

// transport carries one run's requests. It implements raftcore.Transport.
type transport struct {
	group *Group
	run   *run
}

func (t transport) inContact(node string) bool {
	_, heard := t.group.options.Network.Statuses()[node]
	return heard
}

func (t transport) RequestVote(ctx context.Context, to string, request raftcore.VoteRequest) (response raftcore.VoteResponse, err error) {
	err = t.group.mayVote()
	if err == nil && t.inContact(to) {
		response, err = voteCall.Call(ctx, t.group.options.Network.To(to), request)
	}
	if !response.Granted {
		t.run.refusals.Add(1)
	}
	t.group.changed.Raise()
	return response, err
}

// await returns the way to call a follower, once that is in contact.
func (t transport) await(ctx context.Context, node string) mesh.Caller {
	t.group.changed.Await(ctx, appendPatience, func() bool { return t.inContact(node) })
	return t.group.options.Network.To(node)
}

func (t transport) AppendEntries(ctx context.Context, to string, request raftcore.AppendRequest) (raftcore.AppendResponse, error) {
	return appendCall.Call(ctx, t.await(ctx, to), request)
}

func (t transport) InstallSnapshot(ctx context.Context, to string, request raftcore.SnapshotRequest) (raftcore.AppendResponse, error) {
	return installCall.Call(ctx, t.await(ctx, to), request)
}
