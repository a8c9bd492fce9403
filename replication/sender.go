package replication

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

const (
	// maxAppendBytes is where an append is split, so that none holds a link or memory for long.
	maxAppendBytes = 1<<20 + 4<<10
	// Only maxLargeAppends of a node's go past smallAppendBytes at once, however many groups are busy. The others are split there.
	smallAppendBytes = 64 << 10
	maxLargeAppends  = 16
)

// sender carries out one of Raft's requests to one follower, with the bytes from the leader's files.
type sender struct {
	// ctx ends with the run of Raft.
	ctx    context.Context
	leader *leader
	vote   *replicaVote
	header leaderHeader
	to     Member
	// written is the last entry that the follower has taken from this request, and may not have synced.
	written uint64
}

// appendEntries returns once the follower has synced the request's entries, or has refused them.
// If they take several appends, only the last waits for the follower's disk, which so works while the others travel.
func (s *sender) appendEntries(request *raftcore.AppendRequest) (response raftcore.AppendResponse, err error) {
	last := request.LastIndex()
	response.Accepted = true
	if len(request.Entries) == 0 {
		// An empty append is worth sending only to find where a follower's log ends.
		if s.leader.followers.get(s.to).match < last {
			return s.sendEntries(last, last)
		}
		return response, nil
	}
	for previous := request.PrevIndex; previous < last; {
		if taken := max(s.leader.followers.get(s.to).acked, s.written); taken > previous {
			previous = taken
			continue
		}
		response, err = s.sendEntries(previous, last)
		if err != nil || !response.Accepted {
			return response, err
		}
	}
	// Raft counted the leader's own copy before it was synced, so it must not hear of a second one until then.
	for !s.leader.env.changed.Await(s.ctx, time.Hour, func() bool { return s.leader.commits.syncedIndex() >= last }) {
		if s.ctx.Err() != nil {
			return response, ErrMoved
		}
	}
	return response, nil
}

// sendEntries sends some of the entries after previous and up to last.
func (s *sender) sendEntries(previous, last uint64) (raftcore.AppendResponse, error) {
	state := s.leader.state
	previousTerm, known := state.termAt(previous)
	if !known {
		return s.skip(previous+1, errBelowFloor)
	}
	buffer := sendBuffers.Get().(*[]byte)
	defer sendBuffers.Put(buffer)
	*buffer = (*buffer)[:0]
	through, room := previous, appendRoom{large: s.leader.env.peers.largeAppends}
	defer room.release()
	if previous < last {
		next, err := state.read(previous+1, s.leader.followers.get(s.to).next, func(r *segment.Record) bool {
			*buffer = appendEntry(*buffer, r)
			through = r.Index
			// The follower has to pull a filed body first, and the entries after it wait for their own turn.
			return r.Index < last && r.Flags&segment.FlagFiled == 0 && room.allows(len(*buffer))
		})
		if err != nil {
			return s.skip(previous+1, err)
		}
		s.leader.followers.update(s.to, func(f *followerProgress) { f.next = next })
	}
	commit := min(state.position().committed, through)
	continues := through < last
	response, err := s.exchange(appendCall, func(dst []byte) []byte {
		dst = s.header.appendTo(dst)
		dst = field.AppendNumbers(dst, previous, previousTerm, commit, field.Flag(continues))
		return append(dst, *buffer...)
	})
	switch {
	case err == nil && response.Accepted && continues:
		s.written = through
		return response, nil
	case err == nil:
		s.record(response, through)
		return response, nil
	case !errors.Is(err, bodytransfer.ErrUnavailable):
		return response, err
	}
	if !state.awaitCommitted(through, callTimeout) {
		return raftcore.AppendResponse{}, s.giveUpCopy(err)
	}
	return raftcore.AppendResponse{Accepted: true}, nil // The caller tries again, and then says that it is committed.
}

// appendRoom is one append's share of the node's memory.
type appendRoom struct {
	large   slots
	isLarge bool
}

// allows reports whether an append of some size may take another entry. It never waits.
func (r *appendRoom) allows(size int) bool {
	if size >= smallAppendBytes && !r.isLarge {
		select {
		case r.large <- struct{}{}:
			r.isLarge = true
		default:
			return false
		}
	}
	return size < maxAppendBytes
}

func (r *appendRoom) release() {
	if r.isLarge {
		<-r.large
	}
}

// giveUpCopy is for an entry that cannot be read and is not committed. Nothing past it can be, so another replica has to lead.
func (s *sender) giveUpCopy(cause error) error {
	if s.ctx.Err() == nil {
		s.leader.env.warn("reading an entry", cause)
		s.vote.markLost()
		s.leader.state.Close()
	}
	return ErrMoved
}

// skip gets the follower past an entry that cannot be read, with a checkpoint from after it.
func (s *sender) skip(index uint64, cause error) (raftcore.AppendResponse, error) {
	state, e := s.leader.state, s.leader.env
	committed := state.awaitCommitted(index, callTimeout)
	if !committed && errors.Is(cause, segment.ErrCorrupt) {
		return raftcore.AppendResponse{}, s.giveUpCopy(cause)
	}
	checkpoint, at, err := state.checkpoint()
	if err == nil && at >= index {
		return s.sendCheckpoint(checkpoint, at)
	}
	e.storage.Roll()
	if !wake.Pause(s.ctx, retryInterval) {
		return raftcore.AppendResponse{}, ErrMoved
	}
	return raftcore.AppendResponse{Accepted: true}, nil // Nothing more is acked, so the caller tries again.
}

func (s *sender) sendCheckpoint(checkpoint []byte, index uint64) (raftcore.AppendResponse, error) {
	followers := &s.leader.followers
	request := installRequest{leaderHeader: s.header, lastIndex: index, replacing: followers.isLostVoter(s.to.Node), checkpoint: checkpoint}
	request.lastTerm, _ = s.leader.state.termAt(index)
	// A checkpoint has no bodies, so the follower lacks some until it says otherwise.
	followers.update(s.to, func(f *followerProgress) { f.status.Missing = max(f.status.Missing, 1) })
	response, err := s.exchange(installCall, request.appendTo)
	if err == nil {
		s.record(response, index)
	}
	return response, err
}

// exchange repeats a call until it is answered. It fails only
// if the leadership or the follower's membership ends, as raftcore.Transport asks.
func (s *sender) exchange(method mesh.Method, encode mesh.Encoder) (raftcore.AppendResponse, error) {
	e, pause := s.leader.env, retryInterval/32
	for s.ctx.Err() == nil && s.leader.state.Membership().has(s.to) {
		if !e.peers.contactChanged.Await(s.ctx, time.Second, func() bool { return e.peers.inContact(s.to.Node) }) {
			continue
		}
		response, err := s.call(method, encode)
		if err == nil && response.Term > s.leader.term {
			s.leader.state.Close()
			return response, ErrMoved
		}
		if err == nil || errors.Is(err, bodytransfer.ErrUnavailable) {
			return response, err
		}
		s.leader.followers.doubt(s.to) // It may have lost its log.
		e.worker.wake()
		wake.Pause(s.ctx, pause)
		pause = min(2*pause, retryInterval)
	}
	return raftcore.AppendResponse{}, ErrMoved
}

func (s *sender) call(method mesh.Method, encode mesh.Encoder) (raftcore.AppendResponse, error) {
	e := s.leader.env
	reply, err := e.peers.to(s.to.Node).Call(s.ctx, method, func(dst []byte) []byte {
		return encode(field.AppendBytes(dst, e.id[:]))
	})
	if err != nil {
		return raftcore.AppendResponse{}, err
	}
	return decodeResponse(reply)
}

// record notes the answer to a call that has the follower sync up to an index.
func (s *sender) record(response raftcore.AppendResponse, through uint64) {
	if response.Accepted {
		s.leader.followers.accepted(s.to, through)
	} else {
		s.leader.followers.refused(s.to, response.LastIndex)
	}
	s.leader.env.changed.Raise()
}
