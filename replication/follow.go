package replication

import (
	"cmp"
	"crypto/rand"
	"slices"

	"github.com/hashicorp/raft"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

// admit returns the ledger with which to take a call of the given term, and whether the replica
// is a whole member. If the term is too old, it returns the newer one. The caller holds life.
func (r *Replica) admit(incarnation string, term uint64) (ledger *LogState, whole bool, newer uint64, err error) {
	if ledger, err = r.ready(); err != nil {
		return nil, false, 0, err
	}
	r.mu.Lock()
	self, whole := r.member()
	own, lead := r.vote.term, r.lead
	r.mu.Unlock()
	switch {
	case self.Incarnation != incarnation:
		return nil, false, 0, errStranger
	case whole && (term < own || term == own && lead != nil):
		return ledger, true, own, nil
	case lead != nil:
		// The machine may have entries that the library was never offered, and a new run counts them.
		r.resign()
		return r.admit(incarnation, term)
	}
	return ledger, whole, 0, nil
}

// appendCall is a decoded append.
type appendCall struct {
	envelope
	from                              string
	previous, previousTerm, committed uint64
	entries                           []segment.Record
}

func (r *Replica) takeAppend(from string, d *field.Reader) ([]byte, error) {
	r.fetch.receivedBytes.Add(uint64(len(d.Rest)))
	c := appendCall{envelope: readEnvelope(d), from: from, previous: d.Number(), previousTerm: d.Number(), committed: d.Number()}
	var err error
	if c.entries, err = readEntries(d, c.previous); err != nil {
		return nil, err
	}
	through := c.previous + uint64(len(c.entries))
	ledger, v, err := r.append(&c)
	if err == nil && v.accepted {
		err = awaitSync(ledger, through)
	}
	if err == nil && v.accepted {
		ledger.commit(min(c.committed, through))
	}
	return v.encode(), cmp.Or(err, r.syncVote())
}

// awaitSync returns once the ledger's entries are durable up to an index.
func awaitSync(ledger *LogState, index uint64) error {
	if ledger.log.SyncedIndex() >= index {
		return nil
	}
	done := make(chan error, 1)
	ledger.log.AfterSync(segment.WaiterFunc(func(err error) { done <- err }))
	err := <-done
	if err != nil {
		ledger.Close()
	}
	return err
}

func (r *Replica) append(c *appendCall) (*LogState, verdict, error) {
	r.life.Lock()
	defer r.life.Unlock()
	ledger, whole, newer, err := r.admit(c.follower, c.term)
	if err != nil || newer != 0 || !whole {
		return nil, verdict{term: newer}, err // A blank replica has no entry, which calls for a checkpoint.
	}
	c.dropCommitted(ledger)
	if ledger, err = r.cutConflict(ledger, c); err != nil {
		return nil, verdict{}, err
	}
	n, err := r.wake(ledger)
	if err != nil {
		return nil, verdict{}, err
	}
	request, err := c.request()
	if err != nil {
		return nil, verdict{}, err
	}
	n.incoming = c.entries
	response, err := deliver[raft.AppendEntriesResponse](n, request)
	if n.incoming = nil; err != nil || ledger.Err() != nil {
		return nil, verdict{}, cmp.Or(err, ErrMoved)
	}
	v := verdict{response.Term, response.LastLog, response.Success}
	if at := ledger.position(); !v.accepted && c.previous <= at.last {
		v.last = at.committed // The library would step back one entry for each round trip.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.believe(c.from, c.term)
	return ledger, v, nil
}

// dropCommitted leaves out what is known to match, which may be below the floor by now.
func (c *appendCall) dropCommitted(ledger *LogState) {
	committed := ledger.position().committed
	if c.previous >= committed {
		return
	}
	c.entries = c.entries[min(committed-c.previous, uint64(len(c.entries))):]
	c.previous = committed
	c.previousTerm, _ = ledger.termAt(committed)
}

// cutConflict drops the entries of a deposed leader that the call replaces.
func (r *Replica) cutConflict(ledger *LogState, c *appendCall) (*LogState, error) {
	if !ledger.holds(c.previous, c.previousTerm) {
		return ledger, nil
	}
	last := ledger.LastIndex()
	at := slices.IndexFunc(c.entries, func(e segment.Record) bool { return e.Index <= last && !ledger.holds(e.Index, e.Term) })
	if at < 0 {
		return ledger, nil
	}
	keep := c.entries[at].Index - 1
	r.halt()
	r.editVote(func(v *vote) { v.term = max(v.term, c.term) })
	if err := r.syncVote(); err != nil {
		return nil, err
	}
	ledger, err := r.reopen(func() (*LogState, error) { return r.machine.Reopen(keep) })
	if err != nil {
		return nil, err
	} else if ledger == nil || ledger.position().incarnation == "" || ledger.LastIndex() != keep {
		r.editVote(func(v *vote) { v.incarnation = lostIncarnation }) // The cut met damage.
		return nil, errStranger
	}
	return ledger, nil
}

func (c *appendCall) request() (*raft.AppendEntriesRequest, error) {
	request := &raft.AppendEntriesRequest{
		RPCHeader: headerOf(Member{Node: c.from, Incarnation: c.leader}), Term: c.term, PrevLogEntry: c.previous, PrevLogTerm: c.previousTerm,
		LeaderCommitIndex: min(c.committed, c.previous+uint64(len(c.entries))), Entries: make([]*raft.Log, len(c.entries)),
	}
	stubs := make([]raft.Log, len(c.entries))
	for i := range c.entries {
		entry := &c.entries[i]
		if request.Entries[i], stubs[i] = &stubs[i], stub(entry.Index, entry.Term, nil); entry.Kind == segment.KindMembership {
			roster, err := DecodeMembership(entry.Payload)
			if err != nil || len(roster.Members) == 0 {
				return nil, field.ErrMalformed
			}
			stubs[i] = stub(entry.Index, entry.Term, &roster)
		}
	}
	return request, nil
}

// takeCheckpoint installs one with Raft halted. The library's own install keeps its
// idea of the last entry, so a follower with a conflicting log would be sent one for ever.
func (r *Replica) takeCheckpoint(from string, d *field.Reader) ([]byte, error) {
	r.fetch.receivedBytes.Add(uint64(len(d.Rest)))
	e, index, term, replacing := readEnvelope(d), d.Number(), d.Number(), d.Flag()
	if d.Err() != nil {
		return nil, d.Err()
	}
	r.life.Lock()
	defer r.life.Unlock()
	ledger, whole, newer, err := r.admit(e.follower, e.term)
	if err != nil || newer != 0 {
		return verdict{term: newer}.encode(), err
	}
	r.halt()
	r.editVote(func(v *vote) {
		if v.term = max(v.term, e.term); !whole {
			// One that has had a copy is healing, whatever the sync mode.
			if replacing || v.incarnation == "" && ledger != nil || v.incarnation != "" && v.wish == syncWanted {
				v.wish = syncHealing
			}
			*v = vote{incarnation: e.follower, term: e.term, wish: v.wish}
		}
	})
	if err = r.syncVote(); err != nil {
		return nil, err
	}
	if whole && (index <= ledger.position().committed || ledger.holds(index, term)) {
		err = awaitSync(ledger, index)
	} else {
		keep := trusted(ledger, whole, index, term)
		_, err = r.reopen(func() (*LogState, error) { return r.machine.InstallCheckpoint(keep, d.Rest, e.follower) })
		r.warn("installing a checkpoint", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.believe(from, e.term)
	r.blank = rand.Text()[:12]
	return verdict{e.term, index, true}.encode(), err
}

// trusted returns the last entry that is sure to be in the history of a committed
// checkpoint. A later one may have given a message's ID to another message.
func trusted(ledger *LogState, whole bool, index, term uint64) uint64 {
	if ledger == nil {
		return 0
	}
	at := ledger.position()
	if !whole {
		return at.floor
	} else if at.lastTerm == term && at.last <= index {
		return at.last
	}
	return at.committed
}
