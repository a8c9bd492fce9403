package cluster

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/raft"
)

var (
	errAmnesiac = errors.New("this node lost Raft state, and does not vote until it has caught up")
	errStalled  = errors.New("this node's disk does not answer")
)

// appendPatience is long because each failed append lengthens the library's
// back-off, which a peer's return does not cut short.
const appendPatience = 10 * time.Minute

// transport carries Raft's calls over the nodes' links.
type transport struct {
	node  *Node
	ctx   context.Context
	inbox chan raft.RPC
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

func (t *transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.node.id()) }

func (*transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

func (*transport) DecodePeer(encoded []byte) raft.ServerAddress { return raft.ServerAddress(encoded) }

// SetHeartbeatHandler declines the fast path. It changes the term off the main
// loop, so a deposed leader can log an entry under its successor's term.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines too: the library sends one batch for each wake-up, which stalls a burst.
func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// send waits a while for the link, and then for the answer.
func send[Request, Response any](t *transport, to raft.ServerID, patience time.Duration, s stream, method string, request *Request, response *Response) error {
	n := t.node
	var p *peer
	n.await(patience, func() bool {
		p = n.peers.get(string(to))
		return p != nil || t.ctx.Err() != nil
	})
	if p == nil {
		return errUnreachable
	}
	answer, err := callOn[Response](t.ctx, p, s, method, request)
	if err == nil {
		*response = *answer
	}
	return err
}

// bulkBytes is the size from which a call could hold up a heartbeat.
const bulkBytes = 32 << 10

func streamFor(size int) stream {
	if size >= bulkBytes {
		return bulkStream
	}
	return callStream
}

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	if t.node.stalled() {
		return errStalled // Without heartbeats, the others elect a leader that can write.
	}
	size := 0
	for _, entry := range request.Entries {
		size += len(entry.Data)
	}
	return send(t, id, appendPatience, streamFor(size), "AppendEntries", request, response)
}

// mayVote refuses while this node's word could be one that it gave, and has lost or may lose.
func (n *Node) mayVote() error {
	if n.store.whoami().Amnesiac {
		return errAmnesiac
	}
	return n.store.durable()
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	if err := t.node.mayVote(); err != nil {
		return err
	}
	return send(t, id, t.node.pace(), callStream, "RequestVote", request, response)
}

func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	if err := t.node.mayVote(); err != nil {
		return err
	}
	return send(t, id, t.node.pace(), callStream, "RequestPreVote", request, response)
}

func (t *transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return send(t, id, 0, callStream, "TimeoutNow", request, response)
}

func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	state, err := io.ReadAll(data)
	if err != nil {
		return err
	}
	return send(t, id, appendPatience, bulkStream, "InstallSnapshot", &Snapshot{request, state}, response)
}

// deliver hands a peer's call to Raft's main loop.
func deliver[Request, Response any](n *Node, request *Request, response *Response) error {
	m := n.group.get()
	if m == nil {
		return raft.ErrRaftShutdown
	}
	answers := make(chan raft.RPCResponse, 1)
	select {
	case m.transport.inbox <- raft.RPC{Command: request, RespChan: answers}:
	case <-m.transport.ctx.Done():
		return raft.ErrRaftShutdown
	}
	select {
	case answer := <-answers:
		if typed, ok := answer.Response.(*Response); ok {
			*response = *typed
		}
		return answer.Error
	case <-m.transport.ctx.Done():
		return raft.ErrRaftShutdown
	}
}
