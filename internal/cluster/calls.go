package cluster

import (
	"context"
	"errors"
	"net/rpc"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/broker"
)

var errUnreachable = errors.New("the node is not in contact")

// stream is one of a link's.
type stream int

const (
	callStream stream = iota
	bulkStream
	queueStream
	replicaStream
	fetchStream
	streams
)

// callOn calls a method of a peer's service. It gives up when ctx or the link ends.
func callOn[Response, Request any](ctx context.Context, p *peer, s stream, method string, request *Request) (*Response, error) {
	response, done := new(Response), make(chan *rpc.Call, 1)
	// Go itself waits for the stream's credit, which a peer that hangs never gives.
	go p.clients[s].Go(serviceName+"."+method, request, response, done)
	select {
	case finished := <-done:
		return response, finished.Error
	case <-p.link.Done():
		return nil, errUnreachable
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func call[Response, Request any](p *peer, method string, request *Request, timeout time.Duration) (*Response, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return callOn[Response](ctx, p, callStream, method, request)
}

const serviceName = "Node"

// service is what a peer may call. The types of its methods are exported only because net/rpc needs them to be.
type service struct {
	node *Node
	from *peer
}

// Snapshot is a Raft snapshot with its state.
type Snapshot struct {
	Request *raft.InstallSnapshotRequest
	State   []byte
}

// UsageQuery asks what a node's clients count against limits.
type UsageQuery struct{ VHost, User string }

// Empty is the answer to a call that has none.
type Empty struct{ Done bool }

func (s service) AppendEntries(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	if err := checkEntries(request); err != nil {
		return err
	} else if err = deliver(s.node, request, response); err != nil {
		return err
	}
	return s.node.store.durable()
}

func (s service) RequestVote(request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	if err := s.node.mayVote(); err != nil {
		return err
	}
	return deliver(s.node, request, response)
}

func (s service) RequestPreVote(request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	if err := s.node.mayVote(); err != nil {
		return err
	}
	return deliver(s.node, request, response)
}

func (s service) TimeoutNow(request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	if err := s.node.mayVote(); err != nil {
		return err
	}

	return deliver(s.node, request, response)
}

func (s service) InstallSnapshot(snapshot *Snapshot, response *raft.InstallSnapshotResponse) error {
	if err := checkSnapshot(snapshot); err != nil {
		return err
	}
	answer, err := s.node.installSnapshot(snapshot.Request, snapshot.State)
	if err == nil {
		*response = *answer
	}
	return err
}

func (s service) Ping(ping *Ping, grant *Grant) error {
	*grant = s.node.hear(s.from, ping)
	return nil
}

func (s service) Push(push *Push, _ *Empty) error { return s.node.takePush(push) }

func (s service) Lead(request *Request, outcome *Outcome) error {
	*outcome = s.node.lead(request)
	return nil
}

func (s service) SetType(ram *bool, _ *Empty) error { return s.node.setOwnType(*ram) }

func (s service) Usage(query *UsageQuery, usage *broker.Usage) error {
	if b := s.node.broker.Load(); b != nil {
		*usage = b.Usage(query.VHost, query.User)
	}
	return nil
}
