package replication

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"github.com/warrenmq/warren/segment"
)

// lingerTime is how long an entry that nobody waits for, such as an ack, waits to share the next one's syncs.
const lingerTime = 5 * time.Millisecond

// leadership is one term in which this replica leads. It outlasts the runs: a
// leader that halts Raft and takes the same term up again is, to the others, one
// that paused. All but its term and ledger is guarded by the replica's mu.
type leadership struct {
	term   uint64
	ledger *LogState
	// Entries up to agreed are on a majority if this node has them, and up to synced it does.
	agreed, synced uint64
	// restedAt is the last entry that the library had when it was halted.
	restedAt  uint64
	waking    bool
	lingering bool
	serving   bool
	yielded   bool
	announced bool
	followers map[raft.ServerID]*follower
	// lost has the nodes whose copy has gone in this term.
	lost map[string]bool
}

// follower is what the leader knows of another member.
type follower struct {
	// It has entries up to match, and has said that it synced them up to acked.
	match, acked uint64
	// Its standing is as of a contact, which is zero when it is to be asked again.
	standing Standing
	contact  uint64
	// next belongs to the goroutine that sends to it.
	next cursor
}

func newLeadership(term uint64, ledger *LogState) *leadership {
	return &leadership{term: term, ledger: ledger, followers: map[raft.ServerID]*follower{}, lost: map[string]bool{}}
}

func (l *leadership) follower(m Member) *follower {
	if l.followers[m.id()] == nil {
		l.followers[m.id()] = new(follower)
	}
	return l.followers[m.id()]
}

func (r *Replica) leadership() *leadership {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lead
}

// takeOver follows an election, when the library logs its first entry. After a
// sleep that index is already taken, by the entry that ended the sleep.
func (n *run) takeOver(first *raft.Log) error {
	lead := n.resumed
	if lead == nil {
		lead = newLeadership(first.Term, n.book)
		noop := segment.Record{Kind: segment.KindNoop, Index: first.Index, Term: first.Term, Time: time.Now().UnixMilli()}
		if err := n.machine.AppendEntries(n.book, []segment.Record{noop}); err != nil {
			return err
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.run != n || n.stale || n.leading || !n.book.holds(first.Index, lead.term) {
		return ErrMoved
	}
	n.lead, n.follows, n.leading, n.proposed, lead.waking = lead, belief{}, true, first.Index, false
	n.startSync(lead, first.Index)
	n.host.spawn(func() {
		// The library does not report the commit of its own first entry, only of a later one.
		_, _ = n.barrier(lead, 0)
		n.serve(lead)
		n.changed.Raise()
		n.kick()
	})
	return nil
}

// barrier appends an entry, and reports whether it is committed in time.
func (r *Replica) barrier(lead *leadership, timeout time.Duration) (bool, error) {
	return r.commitEntry(lead, segment.KindNoop, nil, timeout)
}

func (r *Replica) commitEntry(lead *leadership, kind segment.Kind, payload []byte, timeout time.Duration) (bool, error) {
	index, err := r.machine.AppendAsLeader(lead.ledger, kind, payload)
	if err != nil {
		return false, err
	}
	r.appended(lead.ledger, true)
	return lead.ledger.awaitCommitted(index, timeout), nil
}

// serve lets clients in, unless the replica is behind, and tells the other nodes once the group has formed.
func (r *Replica) serve(lead *leadership) {
	r.mu.Lock()
	begin := r.lead == lead && !lead.serving && !lead.yielded && !lead.ledger.position().behind
	lead.serving = lead.serving || begin
	if r.mu.Unlock(); begin {
		if err := r.machine.StartServing(lead.ledger); err != nil {
			lead.ledger.Close()
			return
		}
		r.steward.Serving()
		r.host.Logger.Debug("this node now leads a queue", "queue", r.steward.Label(), "term", lead.term)
	}
	r.mu.Lock()
	announce := r.lead == lead && !lead.announced && r.leaderEpoch(lead) != 0
	lead.announced = lead.announced || announce
	if r.mu.Unlock(); announce {
		r.host.announce(notice{Log: r.id, Term: lead.term, Leads: true})
	}
}

// leader epoch is zero until clients may be sent here. The caller holds mu.
func (r *Replica) leaderEpoch(lead *leadership) uint64 {
	if !lead.serving || lead.yielded || !lead.ledger.rosterAt(lead.ledger.position().committed).value.Formed {
		return 0
	}
	return r.machine.LeaderEpoch()
}

// appended hears of new entries, under the machine's lock. Urgent says that someone waits for them.
func (r *Replica) appended(ledger *LogState, urgent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch lead := r.lead; {
	case lead == nil || lead.ledger != ledger:
	case !urgent && !lead.lingering:
		lead.lingering = true
		time.AfterFunc(lingerTime, func() {
			r.mu.Lock()
			lead.lingering = false
			r.mu.Unlock()
			r.appended(ledger, true)
		})
	case !urgent:
	case r.run != nil:
		r.run.propose()
	case !lead.waking && ledger.LastIndex() > lead.restedAt:
		lead.waking = true
		r.host.spawn(func() { r.resume(lead) })
	}
}

// resume starts Raft again under a leader that slept. The transport replays the votes that it won.
func (r *Replica) resume(lead *leadership) {
	r.life.Lock()
	defer r.life.Unlock()
	if r.leadership() != lead || r.ctx.Err() != nil {
		return
	}
	n, err := r.wake(lead.ledger)
	if err == nil {
		err = n.campaign()
	}
	if err != nil {
		r.warn("waking a replica", err)
		lead.ledger.Close()
	}
}

// propose offers the library the entries that the machine has appended. It never
// waits, as no more are outstanding than the library's channel holds. The caller holds mu.
func (n *run) propose() {
	if !n.leading || n.lead == nil || n.run != n {
		return
	}
	before, last := n.proposed, n.book.LastIndex()
	for n.proposed < last && n.proposed-n.stored < maxProposals && !n.changing {
		next := n.book.rosterAt(n.proposed + 1)
		if next.index != n.proposed+1 {
			n.raft.Apply(nil, 0)
		} else if n.stored < n.proposed {
			break // A roster goes by another channel, and must not overtake.
		} else {
			n.changing = true
			go n.proposeRoster(n.book.rosterAt(n.proposed).value, next.value)
		}
		n.proposed++
	}
	if n.proposed > before {
		n.usedAt = time.Now()
		n.startSync(n.lead, last)
	}
}

// proposeRoster tells the library of the one difference between two rosters.
func (n *run) proposeRoster(before, after Membership) {
	for _, m := range before.Members {
		if !after.has(m) {
			n.raft.RemoveServer(m.id(), 0, 0)
			return
		}
	}
	changed := n.self
	for _, m := range after.Members {
		if !slices.Contains(before.Members, m) {
			changed = m
		}
	}
	if address := raft.ServerAddress(changed.id()); changed.Voter {
		n.raft.AddVoter(changed.id(), address, 0, 0)
	} else {
		n.raft.AddNonvoter(changed.id(), address, 0, 0)
	}
}

// startSync has the leader's own disk work while the followers' do.
func (r *Replica) startSync(lead *leadership, index uint64) {
	lead.ledger.log.AfterSync(segment.WaiterFunc(func(err error) {
		if err != nil {
			r.warn("syncing a replica", err)
			lead.ledger.Close()
			return
		}
		r.advance(func(current *leadership) {
			if current == lead {
				lead.synced = max(lead.synced, index)
			}
		})
	}))
}

// advance commits what is agreed and synced, after a change to either.
func (r *Replica) advance(edit func(*leadership)) {
	r.mu.Lock()
	lead := r.lead
	if lead == nil {
		r.mu.Unlock()
		return
	}
	edit(lead)
	safe := min(lead.agreed, lead.synced)
	r.mu.Unlock()
	r.changed.Raise()
	lead.ledger.commit(safe)
}

// resign stops all use of the ledger, at once and whatever the disk is doing.
func (r *Replica) resign() {
	r.mu.Lock()
	ledger := r.ledger
	r.stale = r.opened
	if r.mu.Unlock(); ledger != nil {
		ledger.Close()
	}
}

func (r *Replica) ledgerClosed(ledger *LogState) {
	r.mu.Lock()
	if r.ledger != ledger {
		r.mu.Unlock()
		return
	}
	lead := r.lead
	if r.lead, r.stale = nil, true; r.run != nil {
		r.run.cancel()
	}
	if r.mu.Unlock(); lead != nil {
		r.host.announce(notice{Log: r.id, Term: lead.term})
	}
	r.changed.Raise()
	r.kick()
}

func (r *Replica) resignIfCutOff() {
	if lead := r.leadership(); lead != nil && !lead.ledger.Membership().hasMajority(r.host.reaches) {
		lead.ledger.Close()
	}
}

// resignIfStalled reports whether the log's disk hangs.
func (r *Replica) resignIfStalled() bool {
	r.mu.Lock()
	ledger, leads := r.ledger, r.lead != nil
	if r.mu.Unlock(); ledger == nil || ledger.log.Stalled() < r.host.StallTime {
		return false
	}
	if voters := ledger.Membership().Voters(); leads && voters > 2 {
		r.host.stalled.Store(true)
		r.host.Logger.Error("the disk does not answer, so this node gives up leading a queue", "queue", r.steward.Label())
		ledger.Close()
	}
	return true
}
