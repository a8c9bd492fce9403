package raftcore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// never turns off one of the library's timers, which it may double.
const never = 10 * 365 * 24 * time.Hour

var errStopped = errors.New("the Raft member has stopped")

// Options configure a Node.
type Options struct {
	ID        string
	Storage   Storage
	Transport Transport
	// Start is the committed entry to go on from, or zero for an empty log. Its Data is not used.
	Start Snapshot
	// LastIndex is the last entry that the node is to know of.
	LastIndex uint64
	// OnCommit is given the committed commands and configurations after Start, in order.
	// The slice lasts for the call.
	OnCommit func([]Entry)
	// ResumeTerm, unless it is zero, is a term that this member led when its last Node
	// stopped. Campaign then takes that term up again, and asks no other member:
	// to them, the leader has only paused.
	ResumeTerm uint64
	// MaxBatch is the most entries in one append, and the most proposals that wait without blocking.
	MaxBatch int
	// IdleInterval is how often a leader with nothing to send tells its followers what is committed.
	IdleInterval time.Duration
	// Logger, if set, gets the library's lines at debug level.
	Logger *slog.Logger
}

// Node is one run of the library, for one member of one group. It starts as a follower.
type Node struct {
	id    string
	raft  *raft.Raft
	inbox chan raft.RPC
	// running ends when Stop is called, and stopped closes once the library has ended.
	running context.Context
	cancel  context.CancelFunc
	stopped chan struct{}
}

// Start runs a member. Ending ctx ends its calls and its waits, and Stop must still follow.
func Start(ctx context.Context, options Options) (*Node, error) {
	n := &Node{id: options.ID, inbox: make(chan raft.RPC), stopped: make(chan struct{})}
	n.running, n.cancel = context.WithCancel(ctx)
	logs := &logStore{storage: options.Storage, lastIndex: options.LastIndex}
	library, err := raft.NewRaft(
		libraryConfig(&options),
		&stateMachine{onCommit: options.OnCommit},
		logs,
		&stableStore{storage: options.Storage, resumeTerm: options.ResumeTerm},
		snapshotStore{storage: options.Storage, start: options.Start},
		&transport{ctx: n.running, id: options.ID, inbox: n.inbox, carrier: options.Transport, resumeTerm: options.ResumeTerm},
	)
	if err != nil {
		n.cancel()
		return nil, fmt.Errorf("starting Raft: %w", err)
	}
	// The library stores nothing until it is handed a request, which comes after this.
	n.raft, logs.raft = library, library
	return n, nil
}

func libraryConfig(options *Options) *raft.Config {
	logger := hclog.NewNullLogger()
	if options.Logger != nil {
		logger = hclog.New(&hclog.LoggerOptions{Output: debugWriter{options.Logger}, Level: hclog.Info, DisableTime: true})
	}
	return &raft.Config{
		ProtocolVersion:   raft.ProtocolVersionMax,
		LocalID:           raft.ServerID(options.ID),
		Logger:            logger,
		NoLegacyTelemetry: true,

		HeartbeatTimeout:   never,
		ElectionTimeout:    never,
		LeaderLeaseTimeout: never,
		PreVoteDisabled:    true,

		CommitTimeout:    options.IdleInterval,
		MaxAppendEntries: options.MaxBatch,
		BatchApplyCh:     true,

		SnapshotInterval:         never,
		SnapshotThreshold:        math.MaxUint64,
		TrailingLogs:             math.MaxUint64,
		NoSnapshotRestoreOnStart: true,
	}
}

type debugWriter struct{ logger *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.logger.Debug("raft", "says", strings.TrimSpace(string(line)))
	return len(line), nil
}

// Stop ends the node, and waits until it no longer uses its storage. It is called once.
func (n *Node) Stop() {
	n.cancel()
	_ = n.raft.Shutdown().Error() // It only waits.
	close(n.stopped)
}

// Done closes when the node is told to stop.
func (n *Node) Done() <-chan struct{} { return n.running.Done() }

// Role is a member's part in its term.
type Role uint8

// The roles. A node that has stopped is a follower.
const (
	Follower Role = iota
	Candidate
	Leader
)

// Role returns the node's present role.
func (n *Node) Role() Role {
	switch n.raft.State() {
	case raft.Leader:
		return Leader
	case raft.Candidate:
		return Candidate
	}
	return Follower
}

// LeadershipChanges yields true when the node has become the leader, and false when it
// has ceased to be. Only the latest change waits to be received.
func (n *Node) LeadershipChanges() <-chan bool { return n.raft.LeaderCh() }

// Configuration returns the latest members, committed or not.
func (n *Node) Configuration() Configuration {
	return configurationOf(n.raft.GetConfiguration().Configuration())
}

// Campaign has a follower stand in the next term. A node that loses stays a candidate, and is to be stopped.
func (n *Node) Campaign() error {
	_, err := deliver[raft.TimeoutNowResponse](n, &raft.TimeoutNowRequest{RPCHeader: headerOf(n.id)})
	return err
}

// HandleVote answers a candidate.
func (n *Node) HandleVote(candidate string, request VoteRequest) (VoteResponse, error) {
	// With no ID, the library does not refuse a candidate whose promotion this member has yet to hear of.
	header := headerOf(candidate)
	header.ID = nil
	response, err := deliver[raft.RequestVoteResponse](n, &raft.RequestVoteRequest{
		RPCHeader: header, Term: request.Term, LastLogIndex: request.LastIndex, LastLogTerm: request.LastTerm,
		LeadershipTransfer: true, // A follower never forgets its leader, as it has no timer.
	})
	if err != nil {
		return VoteResponse{}, err
	}
	return VoteResponse{Term: response.Term, Granted: response.Granted}, nil
}

// HandleAppend answers a leader. Storage.Append has returned, if it is called at all, before this does.
func (n *Node) HandleAppend(leader string, request AppendRequest) (AppendResponse, error) {
	logs, err := checkedLogs(&request)
	if err != nil {
		return AppendResponse{}, err
	}
	response, err := deliver[raft.AppendEntriesResponse](n, &raft.AppendEntriesRequest{
		RPCHeader: headerOf(leader), Term: request.Term, PrevLogEntry: request.PrevIndex, PrevLogTerm: request.PrevTerm,
		Entries: logs, LeaderCommitIndex: min(request.Commit, request.LastIndex()),
	})
	if err != nil {
		return AppendResponse{}, err
	}
	return AppendResponse{
		Term: response.Term, Accepted: response.Success, LastIndex: response.LastLog,
		BackOff: !response.Success && !response.NoRetryBackoff,
	}, nil
}

func checkedLogs(request *AppendRequest) ([]*raft.Log, error) {
	values := make([]raft.Log, len(request.Entries))
	logs := make([]*raft.Log, len(request.Entries))
	for i := range request.Entries {
		entry := &request.Entries[i]
		if entry.Index != request.PrevIndex+uint64(i)+1 || entry.Index <= request.PrevIndex {
			return nil, errors.New("the entries' indexes are not consecutive")
		}
		if err := entry.Check(); err != nil {
			return nil, err
		}
		values[i] = logOf(*entry)
		logs[i] = &values[i]
	}
	return logs, nil
}

func headerOf(id string) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(id), Addr: []byte(id)}
}

// deliver hands a request to the library's main loop, which answers every one that it takes.
func deliver[Response, Request any](n *Node, request *Request) (*Response, error) {
	answers := make(chan raft.RPCResponse, 1)
	select {
	case n.inbox <- raft.RPC{Command: request, RespChan: answers}:
	case <-n.stopped:
		return nil, errStopped
	}
	answer := <-answers
	if answer.Error != nil {
		return nil, fmt.Errorf("raft refused a request: %w", answer.Error)
	}
	return answer.Response.(*Response), nil
}

// Proposal is an entry on its way into a leader's log. Nobody has to wait for it.
type Proposal struct {
	node   *Node
	future raft.Future
}

// Propose offers a command. It blocks only while MaxBatch proposals are waiting to be stored.
func (n *Node) Propose(command []byte) Proposal { return Proposal{n, n.raft.Apply(command, 0)} }

// Barrier offers an entry that is done once OnCommit has been given all that came before it.
func (n *Node) Barrier() Proposal { return Proposal{n, n.raft.Barrier(0)} }

// SetServer adds a member, or changes whether it votes. It blocks until the last change is committed.
func (n *Node) SetServer(server Server) Proposal {
	id, address := raft.ServerID(server.ID), raft.ServerAddress(server.ID)
	switch {
	case server.Voter:
		return Proposal{n, n.raft.AddVoter(id, address, 0, 0)}
	case n.Configuration().IsVoter(server.ID):
		return Proposal{n, n.raft.DemoteVoter(id, 0, 0)}
	}
	return Proposal{n, n.raft.AddNonvoter(id, address, 0, 0)}
}

// RemoveServer removes a member. It blocks until the last change is committed.
func (n *Node) RemoveServer(id string) Proposal {
	return Proposal{n, n.raft.RemoveServer(raft.ServerID(id), 0, 0)}
}

// Wait returns the entry's index, once it is committed and OnCommit has returned.
// After an error, it may or may not be committed later.
func (p Proposal) Wait() (index uint64, err error) {
	outcome := make(chan error, 1)
	go func() { outcome <- p.future.Error() }()
	select {
	case err = <-outcome:
	case <-p.node.running.Done():
		err = errStopped
	}
	if err != nil {
		return 0, err
	}
	return p.future.(raft.IndexFuture).Index(), nil
}
