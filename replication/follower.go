package replication

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// follower answers a leader's appends and checkpoints.
type follower struct {
	core  *core
	stats *syncStats
	forks *forkFinder
}

// handleAppend accepts entries only once they are synced, unless the leader will wait for that with its next append.
func (f follower) handleAppend(from string, r *field.Reader) ([]byte, error) {
	f.stats.receivedBytes.Add(uint64(len(r.Rest)))
	request, err := readAppend(r)
	if err != nil {
		return nil, err
	}
	incoming, err := f.obtainBody(from, &request)
	if err != nil {
		return nil, err
	}
	defer incoming.Release()
	last := request.lastIndex()
	state, response, err := f.append(from, &request)
	switch {
	case err != nil || !response.Accepted:
	case request.continues:
		state.startSync()
	default:
		if err = state.awaitSync(last); err == nil {
			state.commit(min(request.commit, last))
		}
	}
	return encodeResponse(response), cmp.Or(err, f.core.vote.sync())
}

// obtainBody makes durable here the body that a request's last entry names, if it names one. No other entry does.
// A committed entry may do without, as a majority has its body and its message may be gone by now.
func (f follower) obtainBody(from string, request *appendRequest) (*body.Body, error) {
	if len(request.entries) == 0 {
		return nil, nil
	}
	last := &request.entries[len(request.entries)-1]
	reference, filed := last.Filed()
	if !filed {
		return nil, nil
	}
	incoming, err := f.core.env.obtainBody(from, last.First, reference)
	if errors.Is(err, bodytransfer.ErrUnavailable) && last.Index <= request.commit {
		return nil, nil
	}
	return incoming, err
}

// append hands a request to Raft, which has the entries written if they follow on from the log.
func (f follower) append(from string, request *appendRequest) (state *LogState, response raftcore.AppendResponse, err error) {
	c := f.core
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	admitted, err := c.admit(request.follower, request.term)
	if err != nil || !admitted.intact {
		// One that is not intact refuses with no entry at all, which calls for a checkpoint.
		return nil, raftcore.AppendResponse{Term: admitted.laterTerm}, err
	}
	parted, err := f.hasParted(from, admitted.state, request)
	if err != nil || parted {
		return nil, raftcore.AppendResponse{}, err // That calls for a checkpoint too.
	}
	request.dropCommitted(admitted.state)
	state, err = f.cutConflict(admitted.state, request)
	if err != nil {
		return nil, response, err
	}
	stubs, err := request.forRaft()
	if err != nil {
		return nil, response, err
	}
	i, err := c.startRaft(state)
	if err != nil {
		return nil, response, err
	}
	i.incoming = request.entries
	response, err = i.node.HandleAppend(Member{Node: from, Incarnation: request.leader}.id(), stubs)
	i.incoming = nil
	i.applied.Store(noLimit)
	if err = cmp.Or(err, state.Err()); err != nil {
		return nil, raftcore.AppendResponse{}, err
	}
	if at := state.position(); !response.Accepted && request.prevIndex <= at.last {
		response.LastIndex = at.committed // Or the leader would step back one entry for each round trip.
	}
	c.following.heard(from, request.term)
	return state, response, nil
}

// hasParted reports whether the log has committed entries that are not the leader's.
func (f follower) hasParted(leader string, state *LogState, request *appendRequest) (bool, error) {
	last := state.LastIndex()
	if request.prevIndex > last {
		return false, nil // Raft refuses it, and the leader goes back.
	}
	if request.prevIndex == last && state.holds(last, request.prevTerm) {
		f.forks.noteNone(state, request.term)
	}
	found, err := f.forks.find(leader, request.term, state)
	return found.committed, err
}

// dropCommitted leaves out the entries that are known to match, which may be below the floor by now.
func (a *appendRequest) dropCommitted(state *LogState) {
	committed := state.position().committed
	if a.prevIndex >= committed {
		return
	}
	a.entries = a.entries[min(committed-a.prevIndex, uint64(len(a.entries))):]
	a.prevIndex = committed
	a.prevTerm, _ = state.termAt(committed)
}

// forRaft returns the request with a stub for each entry. It leaves out the commit index, as the
// entries are applied already, and a run of Raft that has followed is stopped before the replica stands.
func (a *appendRequest) forRaft() (raftcore.AppendRequest, error) {
	stubs := make([]raftcore.Entry, len(a.entries))
	for n := range a.entries {
		entry := &a.entries[n]
		if entry.Kind != segment.KindMembership {
			stubs[n] = stubOf(entry.Index, entry.Term, nil)
			continue
		}
		membership, err := DecodeMembership(entry.Payload)
		if err != nil || len(membership.Members) == 0 {
			return raftcore.AppendRequest{}, field.ErrMalformed
		}
		stubs[n] = stubOf(entry.Index, entry.Term, &membership)
	}
	return raftcore.AppendRequest{Term: a.term, PrevIndex: a.prevIndex, PrevTerm: a.prevTerm, Entries: stubs}, nil
}

// cutConflict drops the entries of a deposed leader that the request replaces, and returns the log's state after that.
func (f follower) cutConflict(state *LogState, request *appendRequest) (*LogState, error) {
	if !state.holds(request.prevIndex, request.prevTerm) {
		return state, nil // Raft refuses it.
	}
	last := state.LastIndex()
	conflict := slices.IndexFunc(request.entries, func(e segment.Record) bool { return e.Index <= last && !state.holds(e.Index, e.Term) })
	if conflict < 0 {
		return state, nil
	}
	c, keep := f.core, request.entries[conflict].Index-1
	c.stopRaft()
	c.vote.raiseTerm(request.term)
	if err := c.vote.sync(); err != nil {
		return nil, err
	}
	state, err := c.reopen(func() (*LogState, error) { return c.env.storage.Reopen(keep) })
	if err != nil {
		return nil, err
	}
	if state == nil || state.position().incarnation == "" || state.LastIndex() != keep {
		c.vote.markLost() // The cut met damage.
		return nil, errWrongIncarnation
	}
	return state, nil
}

// handleInstall goes on from the leader's checkpoint, with Raft stopped.
func (f follower) handleInstall(from string, r *field.Reader) ([]byte, error) {
	f.stats.receivedBytes.Add(uint64(len(r.Rest)))
	request, err := readInstall(r)
	if err != nil {
		return nil, err
	}
	c := f.core
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	admitted, err := c.admit(request.follower, request.term)
	if err != nil || admitted.laterTerm != 0 {
		return encodeResponse(raftcore.AppendResponse{Term: admitted.laterTerm}), err
	}
	found, err := f.forks.find(from, request.term, admitted.state)
	if err != nil {
		return nil, err
	}
	c.stopRaft()
	if admitted.intact {
		c.vote.raiseTerm(request.term)
	} else {
		c.vote.edit(func(v *vote) { *v = joiningVote(*v, admitted.state != nil, &request) })
	}
	if err = c.vote.sync(); err != nil {
		return nil, err
	}
	err = f.install(admitted, &request, found)
	c.following.heard(from, request.term)
	c.vote.renewNextIncarnation()
	return encodeResponse(raftcore.AppendResponse{Term: request.term, Accepted: true, LastIndex: request.lastIndex}), err
}

// joiningVote is the first vote of a new incarnation. One whose node has had a copy rebuilds it, whatever the plan's sync mode.
func joiningVote(old vote, hasLog bool, request *installRequest) vote {
	lostItsVote := old.incarnation == "" && hasLog
	lostItsLog := old.incarnation != "" && old.syncMode == syncWanted
	mode := old.syncMode
	if request.replacing || lostItsVote || lostItsLog {
		mode = syncRebuilding
	}
	return vote{HardState: raftcore.HardState{Term: request.term}, incarnation: request.follower, syncMode: mode}
}

func (f follower) install(admitted admission, request *installRequest, found fork) error {
	state, c := admitted.state, f.core
	trusted := admitted.intact && !found.committed
	if trusted && (request.lastIndex <= state.position().committed || state.holds(request.lastIndex, request.lastTerm)) {
		return state.awaitSync(request.lastIndex)
	}
	keep := min(lastTrusted(admitted, request), found.last)
	if state != nil && keep < state.position().floor {
		keep = 0 // The files from before the floor do not say which entry each message came with.
	}
	_, err := c.reopen(func() (*LogState, error) {
		return c.env.storage.InstallCheckpoint(keep, request.checkpoint, request.follower)
	})
	c.env.warn("installing a checkpoint", err)
	return err
}

// lastTrusted returns the log's last entry that is sure to be in the history of a
// committed checkpoint. A later one may have given a message's ID to another message.
func lastTrusted(admitted admission, request *installRequest) uint64 {
	if admitted.state == nil {
		return 0
	}
	at := admitted.state.position()
	switch {
	case !admitted.intact:
		return at.floor
	case at.lastTerm == request.lastTerm && at.last <= request.lastIndex:
		return at.last
	}
	return at.committed
}
