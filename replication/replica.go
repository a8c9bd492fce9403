package replication

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// Plan is where a log's copies are, and should be.
type Plan struct {
	// Holders are the nodes that may have a copy, in the cluster's record of this Version.
	Holders []string
	Version uint64
	// Wanted are the nodes that should. They are fewer than Size while too few are in contact.
	Wanted []string
	Size   int
	// Insists says that the log is not served from one node meanwhile.
	Insists bool
	// Manual leaves a new member behind until it is asked to fetch, BatchSize messages at a time.
	Manual    bool
	BatchSize int
	// Current says that the node has the cluster's latest record.
	Current bool
}

// Steward is the cluster's side of a replica.
type Steward interface {
	Label() string
	// Plan keeps the preferred holders, in that order, if there are too many.
	Plan(preferred []string) Plan
	// Hold records other holders, unless the record has changed since the version. A node left out deletes its copy.
	Hold(version uint64, holders []string) error
	// Serving says that this node has begun to.
	Serving()
}

// Replica is this node's part in one log's group.
type Replica struct {
	host    *Host
	id      segment.LogID
	machine Storage
	steward Steward
	ctx     context.Context
	cancel  context.CancelFunc
	kicks   chan struct{}
	// changed is raised when a follower answers, the log syncs or the leadership changes.
	changed wake.Signal
	fetch   fetchState

	// life orders starting and halting Raft, opening the log, and a peer's calls.
	life sync.Mutex
	// voting orders changes to the vote, which may wait for the disk.
	voting sync.Mutex

	mu     sync.Mutex
	opened bool
	// stale says that the ledger is closed, so the log is due to be opened again.
	stale  bool
	ledger *LogState
	vote   vote
	// voteEdits counts the changes to the vote, and syncedEdits those known to be durable.
	voteEdits, syncedEdits uint64
	// blank is the incarnation under which it would join anew.
	blank string
	run   *run
	// lead is set while it leads, with or without a run.
	lead     *leadership
	follows  belief
	standing bool
	tending  bool
	usedAt   time.Time
}

// belief is the leader that a follower last heard from. It lapses with the contact, and with the term.
type belief struct {
	node          string
	contact, term uint64
}

func (r *Replica) warn(doing string, err error) {
	if err != nil && r.ctx.Err() == nil && !errors.Is(err, ErrMoved) {
		r.host.Logger.Warn(doing+" failed", "queue", r.steward.Label(), "error", err)
	}
}

// ready returns the ledger of the open log, or nil if it has none. The caller holds life.
func (r *Replica) ready() (*LogState, error) {
	r.mu.Lock()
	ledger, opened, stale := r.ledger, r.opened, r.stale
	r.mu.Unlock()
	switch {
	case r.ctx.Err() != nil:
		return nil, ErrMoved
	case stale:
		return r.reopen(func() (*LogState, error) { return r.machine.Reopen(math.MaxUint64) })
	case opened:
		return ledger, nil
	}
	v := r.host.votes.get(r.id)
	r.mu.Lock()
	r.vote, r.blank = v, rand.Text()[:12]
	r.mu.Unlock()
	ledger, err := r.machine.Open()
	if errors.Is(err, segment.ErrCorrupt) {
		err = nil // It is as good as empty, and its peers have the rest.
	}
	if err == nil {
		r.adopt(ledger)
	}
	return ledger, err
}

// open is ready for a caller that does not hold life, and takes it only if it has to.
func (r *Replica) open() (*LogState, error) {
	r.mu.Lock()
	ledger, usable := r.ledger, r.opened && !r.stale
	if r.mu.Unlock(); usable {
		return ledger, nil
	}
	r.life.Lock()
	defer r.life.Unlock()
	return r.ready()
}

// reopen halts Raft, whose run belongs to one ledger, and takes another. The caller holds life.
func (r *Replica) reopen(open func() (*LogState, error)) (*LogState, error) {
	r.resign()
	r.halt()
	ledger, err := open()
	if err == nil {
		r.adopt(ledger)
	}
	return ledger, err
}

func (r *Replica) adopt(ledger *LogState) {
	r.mu.Lock()
	r.ledger, r.opened, r.stale = ledger, true, false
	r.mu.Unlock()
	if r.fetch.auditDue.Store(true); ledger != nil {
		if ledger.replica.Store(r); ledger.Err() != nil {
			r.ledgerClosed(ledger)
		}
	}
	r.kick()
}

// member returns the replica as its group should know it, and whether its log and its vote agree. The caller holds mu.
func (r *Replica) member() (self Member, whole bool) {
	if r.ledger != nil {
		at := r.ledger.position()
		if self = (Member{Node: r.host.self, Incarnation: at.incarnation}); at.incarnation != "" && at.incarnation == r.vote.incarnation {
			listed, _ := at.roster.value.Find(self.Node)
			self.Voter = listed.Voter && listed.id() == self.id()
			return self, true
		}
	}
	return Member{Node: r.host.self, Incarnation: r.blank}, false
}

// editVote changes the vote, which syncVote makes durable.
func (r *Replica) editVote(edit func(*vote)) {
	r.voting.Lock()
	defer r.voting.Unlock()
	v := r.currentVote()
	before := v
	if edit(&v); v != before && r.ctx.Err() == nil {
		r.host.votes.put(r.id, v)
		r.mu.Lock()
		r.vote = v
		r.voteEdits++
		r.mu.Unlock()
	}
}

// syncVote comes before anything that depends on the term or the vote leaves the node.
func (r *Replica) syncVote() error {
	r.mu.Lock()
	edits, synced := r.voteEdits, r.syncedEdits
	if r.mu.Unlock(); edits == synced || r.ctx.Err() != nil {
		return r.ctx.Err()
	}
	err := r.host.votes.sync()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.syncedEdits = max(r.syncedEdits, edits)
	}
	return err
}

func (r *Replica) currentVote() vote {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.vote
}

// believe notes that a node leads. The caller holds mu.
func (r *Replica) believe(node string, term uint64) {
	if term >= r.vote.term {
		r.follows = belief{node, r.host.contact(node), term}
	}
}

// leader is the node that it follows, or empty. The caller holds mu.
func (r *Replica) leader() string {
	if b := r.follows; b.term >= r.vote.term && b.contact != 0 && b.contact == r.host.contact(b.node) {
		return b.node
	}
	return ""
}

func (r *Replica) activity() (leads, awake bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lead != nil, r.run != nil
}

func (r *Replica) close() {
	r.resign()
	r.life.Lock()
	defer r.life.Unlock()
	r.halt()
}
