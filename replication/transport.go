package replication

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

const (
	// maxAppendBytes is where an append is split, so that none holds a link or memory for long.
	maxAppendBytes = 1 << 20
	retryInterval  = 100 * time.Millisecond
	// ballotTimeout allows for a voter that has to open its log first.
	ballotTimeout = 3 * time.Second
)

var appendBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (n *run) Consumer() <-chan raft.RPC     { return n.inbox }
func (n *run) LocalAddr() raft.ServerAddress { return raft.ServerAddress(n.self.id()) }

func (*run) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte { return []byte(address) }
func (*run) DecodePeer(encoded []byte) raft.ServerAddress                  { return raft.ServerAddress(encoded) }

// SetHeartbeatHandler declines the fast path. It changes the term off the main
// loop, so a deposed leader can log an entry under its successor's term.
func (*run) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines too: the library sends one batch for each wake-up, which stalls a burst.
func (*run) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (*run) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errNotUsed
}

// RequestPreVote refuses, so that the library's timers elect nobody. Seek is the pre-vote.
func (*run) RequestPreVote(raft.ServerID, raft.ServerAddress, *raft.RequestPreVoteRequest, *raft.RequestPreVoteResponse) error {
	return errNotUsed
}

func (n *run) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	if n.resumed != nil {
		response.Term, response.Granted = request.Term, request.Term == n.resumed.term
		return nil
	}
	to := memberOf(id)
	var answer verdictOnBallot
	err := n.syncVote()
	if err == nil && n.host.reaches(to) {
		asked := ballot{n.self, to.Incarnation, request.Term, request.LastLogIndex, request.LastLogTerm}
		answer, err = call[verdictOnBallot](n.ctx, n.host, to.Node, callVote, n.id, asked, ballotTimeout)
	}
	if response.Term, response.Granted = answer.Term, answer.Granted; !answer.Granted {
		n.mu.Lock()
		n.refusals++
		n.mu.Unlock()
		n.changed.Raise()
	}
	return err
}

// link is a leader's line to one follower.
type link struct {
	*run
	office *leadership
	to     Member
	known  *follower
}

func (n *run) linkTo(id raft.ServerID) (link, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lead == nil || n.lead.ledger != n.book {
		return link{}, ErrMoved
	}
	return link{n, n.lead, memberOf(id), n.lead.follower(memberOf(id))}, nil
}

func (k link) progress() (match, acked uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.known.match, k.known.acked
}

// exchange repeats a call until it is answered. It fails only if the leadership
// or the follower's membership ends: each failure lengthens the library's
// back-off, which the follower's return would not cut short.
func (k link) exchange(kind uint64, encode func([]byte) []byte, through uint64) (verdict, error) {
	for wait := retryInterval / 32; k.ctx.Err() == nil && k.book.Membership().has(k.to); wait = min(2*wait, retryInterval) {
		if !k.host.contacts.Await(k.ctx, time.Second, func() bool { return k.host.reaches(k.to) }) {
			continue
		}
		raw, err := k.host.send(k.ctx, k.to.Node, kind, k.id, func(dst []byte) []byte {
			return encode(envelope{k.self.Incarnation, k.to.Incarnation, k.office.term}.appendTo(dst))
		})
		if err == nil {
			if v, err := decodeVerdict(raw); err == nil {
				return v, k.take(v, through)
			}
		}
		k.mu.Lock()
		k.known.contact = 0 // It may have lost its log.
		k.mu.Unlock()
		k.kick()
		wake.Pause(k.ctx, wait)
	}
	return verdict{}, ErrMoved
}

func (k link) take(v verdict, through uint64) error {
	if v.term > k.office.term {
		k.book.Close()
		return ErrMoved
	}
	k.mu.Lock()
	if v.accepted {
		k.known.match, k.known.acked = max(k.known.match, through), max(k.known.acked, through)
	} else {
		// It may have lost entries that it acked: damage to the very last ones looks like a torn tail.
		k.known.match, k.known.acked = min(k.known.match, v.last), min(k.known.acked, v.last)
	}
	k.mu.Unlock()
	k.changed.Raise()
	return nil
}

func (n *run) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	k, err := n.linkTo(id)
	if err != nil {
		return err
	}
	last := request.PrevLogEntry + uint64(len(request.Entries))
	v := verdict{accepted: true}
	// An empty append is worth sending only to find where a follower's log ends.
	if match, _ := k.progress(); len(request.Entries) == 0 && match < last {
		v, err = k.sendEntries(last, last)
	}
	for previous := request.PrevLogEntry; previous < last && v.accepted && err == nil; {
		if _, acked := k.progress(); acked > previous {
			previous = acked
		} else {
			v, err = k.sendEntries(previous, last)
		}
	}
	// The library counted the leader's own copy before it was synced, so it must not hear of a second until then.
	if err == nil && v.accepted && !n.changed.Await(n.ctx, never, func() bool { return k.synced() >= last || len(request.Entries) == 0 }) {
		err = ErrMoved
	}
	*response = raft.AppendEntriesResponse{Term: request.Term, LastLog: v.last, Success: v.accepted, NoRetryBackoff: true}
	return err
}

func (k link) synced() uint64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.office.synced
}

// sendEntries sends some of those after previous and up to last, from the files.
func (k link) sendEntries(previous, last uint64) (verdict, error) {
	buffer := appendBuffers.Get().(*[]byte)
	defer appendBuffers.Put(buffer)
	*buffer = (*buffer)[:0]
	through := previous
	previousTerm, known := k.book.termAt(previous)
	var err error
	if !known {
		err = errBelowFloor
	} else if previous < last {
		k.known.next, err = k.book.read(previous+1, k.known.next, func(r *segment.Record) bool {
			*buffer, through = appendEntry(*buffer, r), r.Index
			return r.Index < last && len(*buffer) < maxAppendBytes
		})
	}
	if err != nil {
		return k.skip(previous+1, err)
	}
	// The library bounds a commit by the follower's last entry, which may be a stale one.
	committed := min(k.book.position().committed, through)
	return k.exchange(callAppend, func(dst []byte) []byte {
		return append(field.AppendNumbers(dst, previous, previousTerm, committed), *buffer...)
	}, through)
}

// skip gets a follower past an entry that cannot be read, by a checkpoint from after it.
func (k link) skip(index uint64, cause error) (verdict, error) {
	if !k.book.awaitCommitted(index, callTimeout) && errors.Is(cause, segment.ErrCorrupt) && k.ctx.Err() == nil {
		// No checkpoint past it can be committed either, so another replica has to lead.
		k.warn("reading an entry", cause)
		k.editVote(func(v *vote) { v.incarnation = lostIncarnation })
		k.book.Close()
		return verdict{}, ErrMoved
	}
	state, at, err := k.book.checkpoint()
	if err == nil && at >= index {
		return k.sendCheckpoint(state, at)
	}
	if k.machine.Roll(); !wake.Pause(k.ctx, retryInterval) {
		return verdict{}, ErrMoved
	}
	return verdict{accepted: true}, nil // Nothing more is acked, so the caller tries again.
}

func (k link) sendCheckpoint(state []byte, index uint64) (verdict, error) {
	term, _ := k.book.termAt(index)
	k.mu.Lock()
	replacing := k.office.lost[k.to.Node]
	k.known.standing.Missing = max(k.known.standing.Missing, 1) // Until it says otherwise.
	k.mu.Unlock()
	return k.exchange(callInstall, func(dst []byte) []byte {
		return append(field.AppendNumbers(dst, index, term, field.Flag(replacing)), state...)
	}, index)
}

func (n *run) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	k, err := n.linkTo(id)
	if err != nil {
		return err
	}
	state, _ := io.ReadAll(data) // It is in memory.
	v, err := k.sendCheckpoint(state, request.LastLogIndex)
	*response = raft.InstallSnapshotResponse{Term: request.Term, Success: v.accepted}
	return err
}
