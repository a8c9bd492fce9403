package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/warrenmq/warren/segment"
)

const (
	// maxProposals is how many entries Raft takes at once, and sends in one append.
	maxProposals = 256
	// never turns off one of the library's timers.
	never = 24 * time.Hour
)

// run is the Raft library running on one ledger, from a wake to the next sleep.
// It is the library's stores, state machine and transport.
type run struct {
	*Replica
	raft   *raft.Raft
	book   *LogState
	self   Member
	ctx    context.Context
	cancel context.CancelFunc
	inbox  chan raft.RPC
	// start is the committed entry that the library takes for its snapshot.
	start raft.SnapshotMeta
	// resumed is the leadership that it takes up again, if any.
	resumed *leadership
	// incoming has the records of the append that the library is looking at.
	incoming     []segment.Record
	heldVoteTerm uint64

	// Guarded by the replica's mu. The library has entries up to stored, and has been offered them up to proposed.
	stored, proposed uint64
	leading          bool
	// changing says that a roster has been offered and not yet stored.
	changing bool
	refusals int
}

// wake returns the run, and starts it if need be. The caller holds life, and the replica is a whole member.
func (r *Replica) wake(ledger *LogState) (*run, error) {
	r.mu.Lock()
	if r.usedAt = time.Now(); r.run != nil {
		defer r.mu.Unlock()
		return r.run, nil
	}
	n := &run{Replica: r, book: ledger, inbox: make(chan raft.RPC), resumed: r.lead}
	n.self, _ = r.member()
	n.ctx, n.cancel = context.WithCancel(r.ctx)
	at := ledger.position()
	if n.stored, n.start = at.last, snapshotAt(ledger, at.committed); r.lead != nil {
		n.stored = r.lead.restedAt
	}
	r.run = n
	r.mu.Unlock()
	library, err := raft.NewRaft(n.config(), n, n, n, n, n)
	r.mu.Lock()
	if n.raft = library; err != nil {
		r.run = nil
	}
	if r.mu.Unlock(); err != nil {
		n.cancel()
		return nil, fmt.Errorf("starting Raft: %w", err)
	}
	r.kick()
	return n, nil
}

func (n *run) config() *raft.Config {
	return &raft.Config{
		ProtocolVersion: raft.ProtocolVersionMax, LocalID: n.self.id(), Logger: hclog.NewNullLogger(), NoLegacyTelemetry: true,
		HeartbeatTimeout: never, ElectionTimeout: never, LeaderLeaseTimeout: never, CommitTimeout: time.Second,
		MaxAppendEntries: maxProposals, BatchApplyCh: true,
		// The log's own checkpoints are the snapshots, and its owner reclaims the space.
		SnapshotInterval: never, SnapshotThreshold: math.MaxUint64, TrailingLogs: math.MaxUint64, NoSnapshotRestoreOnStart: true,
	}
}

// halt stops the library. The caller holds life.
func (r *Replica) halt() {
	r.mu.Lock()
	n := r.run
	r.run = nil
	if r.mu.Unlock(); n != nil {
		n.stop()
	}
}

func (n *run) stop() {
	n.cancel()
	_ = n.raft.Shutdown().Error() // It only waits.
}

// sleepIfIdle halts a run that has had nothing to do for a while, and reports whether there is none.
func (r *Replica) sleepIfIdle() bool {
	r.life.Lock()
	defer r.life.Unlock()
	r.mu.Lock()
	n := r.run
	if n == nil {
		r.mu.Unlock()
		return true
	}
	at := n.book.position()
	idle := time.Since(r.usedAt) >= r.host.SleepAfter && !r.standing && (r.lead == nil || n.stored == at.last && at.committed == at.last)
	if idle {
		if r.run = nil; r.lead != nil {
			r.lead.restedAt = at.last
		}
	}
	if r.mu.Unlock(); idle {
		n.stop()
	}
	return idle
}

// deliver hands a call to the library's main loop. The caller holds life, so that loop is running.
func deliver[Response, Request any](n *run, request *Request) (*Response, error) {
	answers := make(chan raft.RPCResponse, 1)
	n.inbox <- raft.RPC{Command: request, RespChan: answers}
	answer := <-answers
	if response, ok := answer.Response.(*Response); ok && answer.Error == nil {
		return response, nil
	}
	return nil, fmt.Errorf("raft refused a call: %w", cmp.Or(answer.Error, errors.ErrUnsupported))
}

func headerOf(m Member) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(m.id()), Addr: []byte(m.id())}
}

// campaign has the library stand now, in the next term.
func (n *run) campaign() error {
	_, err := deliver[raft.TimeoutNowResponse](n, &raft.TimeoutNowRequest{RPCHeader: headerOf(n.self)})
	return err
}

// retention returns how far the library has applied, which it panics if it
// cannot read on from, and how far all followers in contact have got.
func (r *Replica) retention() (applied, matched uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	applied, matched = math.MaxUint64, math.MaxUint64
	if n := r.run; n != nil && n.raft != nil {
		applied = n.raft.AppliedIndex()
	} else if n != nil {
		applied = n.start.Index
	}
	if r.lead != nil {
		for _, m := range r.lead.ledger.Membership().Members {
			if m.Node != r.host.self && r.host.reaches(m) {
				matched = min(matched, r.lead.follower(m).match)
			}
		}
	}
	return applied, matched
}
