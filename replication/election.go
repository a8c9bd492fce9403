package replication

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/raft"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// Standing is a node's answer to a probe.
type Standing struct {
	// Member is the replica, which is Whole unless it is blank.
	Member Member
	Whole  bool
	Roster Roster
	// Term is its latest, and Last and LastTerm are its last entry's.
	Term, Last, LastTerm, Committed uint64
	// Floor is how far a follower must have got to need no checkpoint from it.
	Floor uint64
	Leads bool
	// Tenure names the node's present stretch of serving, or is zero.
	Tenure uint64
	// Follows is the leader that it is in contact with.
	Follows     string
	Campaigning bool
	// Unfit says that it would not stand now.
	Unfit bool
	// Missing counts the bodies that it lacks. Behind says that it never had them, and Healing that it is to get them first.
	Missing         uint64
	Behind, Healing bool
	Syncing         bool
	// SyncRate is in messages per second.
	SyncRate               float64
	Fetched, ReceivedBytes uint64
}

// probe asks for a standing. A leader's also has its term, and a committed entry.
type probe struct{ Term, Committed, CommittedTerm uint64 }

func (r *Replica) takeProbe(from string, p probe) (Standing, error) {
	if r.host.stalled.Load() && r.leadership() == nil {
		return Standing{Unfit: true}, nil
	}
	ledger, err := r.open()
	if err != nil {
		return Standing{}, err
	} else if ledger == nil {
		return r.standingWithoutGroup(), nil
	}
	if ledger.holds(p.Committed, p.CommittedTerm) && ledger.log.SyncedIndex() >= p.Committed {
		ledger.commit(p.Committed)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.Term != 0 && r.lead == nil {
		r.believe(from, p.Term)
	}
	return r.standingOn(ledger), nil
}

// standingOn is called with the lock held.
func (r *Replica) standingOn(ledger *Ledger) Standing {
	at := ledger.position()
	s := Standing{
		Roster: at.roster.value, Term: r.vote.term, Last: at.last, LastTerm: at.lastTerm, Committed: at.committed, Floor: at.floor,
		Leads: r.lead != nil, Follows: r.leader(), Campaigning: r.standing, Unfit: r.host.stopping.Load(),
		Missing: at.missing, Behind: at.behind, Healing: at.behind && r.vote.wish == syncHealing,
	}
	if s.Member, s.Whole = r.member(); s.Leads {
		s.Tenure = r.tenure(r.lead)
	}
	r.fetch.describe(&s)
	return s
}

// Standings returns those of this node's replicas of some logs. Unlike a probe
// it opens no log and changes nothing, so it leaves out those that are closed.
func (h *Host) Standings(ids []segment.LogID) map[segment.LogID]Standing {
	standings := make(map[segment.LogID]Standing, len(ids))
	for _, id := range ids {
		if r := h.replica(id); r != nil {
			if r.mu.Lock(); r.ledger != nil {
				standings[id] = r.standingOn(r.ledger)
			}
			r.mu.Unlock()
		}
	}
	return standings
}

// standingWithoutGroup is that of a local log, or of a new member's empty one.
func (r *Replica) standingWithoutGroup() Standing {
	plan := r.steward.Plan(nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	s := Standing{Member: Member{Node: r.host.self, Incarnation: r.blank}}
	if len(plan.Holders) == 1 && !r.host.shouldFound(plan) {
		s.Tenure = r.machine.Tenure()
	}
	return s
}

// Survey probes the nodes in contact, and leaves out those that do not answer.
func (h *Host) Survey(ctx context.Context, id segment.LogID, nodes []string) map[string]Standing {
	var mu sync.Mutex
	var group sync.WaitGroup
	standings := map[string]Standing{}
	for _, node := range nodes {
		if h.contact(node) != 0 {
			group.Go(func() {
				if s, err := call[Standing](ctx, h, node, callProbe, id, probe{}, callTimeout); err == nil {
					mu.Lock()
					defer mu.Unlock()
					standings[node] = s
				}
			})
		}
	}
	group.Wait()
	return standings
}

// Leader returns the node that leads or serves in the latest term, if any does.
func Leader(standings map[string]Standing) (node string) {
	for other, s := range standings {
		if (s.Leads || s.Tenure != 0) && (node == "" || s.Term > standings[node].Term) {
			node = other
		}
	}
	return node
}

// Seek returns a log's leader among its holders, with its standing. If there is
// none it holds an election where one can be won, and may return none all the same.
func (h *Host) Seek(ctx context.Context, id segment.LogID, holders []string) (string, Standing) {
	standings := h.Survey(ctx, id, holders)
	if leader := Leader(standings); leader != "" {
		return leader, standings[leader]
	}
	candidate := nominate(id, standings)
	if candidate == "" {
		return "", Standing{}
	}
	asked := nomination{Term: standings[candidate].Term}
	for _, s := range standings {
		if s.Whole {
			asked.Above = max(asked.Above, s.Term)
		}
	}
	if s, err := call[Standing](ctx, h, candidate, callStand, id, asked, 2*ballotTimeout); err == nil && s.Leads {
		return candidate, s
	}
	return "", Standing{}
}

// CompareLogs orders standings by how late their logs are.
func CompareLogs(a, b Standing) int {
	return cmp.Or(cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.Last, b.Last))
}

// nominate picks a replica that a majority with no leader would vote for. Every node that asks picks the same.
func nominate(id segment.LogID, standings map[string]Standing) string {
	var eligible []string
	for node, candidate := range standings {
		if candidate.Campaigning {
			return ""
		}
		if candidate.Whole && candidate.Member.Votes && !candidate.Unfit && candidate.Roster.hasMajority(func(m Member) bool {
			voter := standings[m.Node]
			followed, answered := standings[voter.Follows]
			deniesLeading := answered && (followed.Term >= voter.Term || !followed.Whole)
			return voter.Whole && voter.Member.id() == m.id() && (voter.Follows == "" || deniesLeading) && CompareLogs(voter, candidate) <= 0
		}) {
			eligible = append(eligible, node)
		}
	}
	if len(eligible) == 0 {
		return ""
	}
	return slices.MinFunc(eligible, func(a, b string) int {
		return cmp.Or(cmp.Compare(standings[a].Missing, standings[b].Missing), CompareLogs(standings[b], standings[a]), cmp.Compare(Affinity(id, a), Affinity(id, b)))
	})
}

// Affinity orders the nodes differently for each log, which spreads logs over them.
func Affinity(id segment.LogID, node string) uint64 { return xxhash.Sum64(append(id[:], node...)) }

// nomination asks a replica to stand above a term, unless it has moved on from the one it was seen in.
type nomination struct{ Term, Above uint64 }

// stand returns the replica's standing once it has won or lost.
func (r *Replica) stand(asked nomination) (Standing, error) {
	n, err := r.beginCampaign(asked)
	if err != nil {
		return Standing{}, err
	}
	voters := n.book.Roster().Voters()
	r.changed.Await(n.ctx, ballotTimeout, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.lead != nil || voters-n.refusals < majority(voters) || r.leader() != ""
	})
	if lead := r.leadership(); lead != nil {
		r.serve(lead)
	}
	r.life.Lock()
	r.mu.Lock()
	lost := r.run == n && r.lead == nil
	r.standing = false
	if r.mu.Unlock(); lost {
		r.halt() // The library would stay a candidate until its timer.
		r.host.announce(notice{Log: r.id, Term: asked.Above + 1})
	}
	r.life.Unlock()
	return r.takeProbe(r.host.self, probe{})
}

func (r *Replica) beginCampaign(asked nomination) (*run, error) {
	r.life.Lock()
	defer r.life.Unlock()
	ledger, err := r.ready()
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	self, whole := r.member()
	willing := whole && self.Votes && r.lead == nil && !r.standing && r.vote.term == asked.Term && !r.host.stopping.Load()
	if willing {
		r.standing, r.follows = true, belief{}
	}
	if r.mu.Unlock(); !willing {
		return nil, errors.New("the replica does not stand")
	}
	r.halt()
	r.editVote(func(v *vote) { v.term = max(v.term, asked.Above) })
	n, err := r.wake(ledger)
	if err == nil {
		err = n.campaign()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.standing = err == nil
	return n, err
}

// ballot asks the incarnation Voter for its vote.
type ballot struct {
	Candidate            Member
	Voter                string
	Term, Last, LastTerm uint64
}

type verdictOnBallot struct {
	Term    uint64
	Granted bool
}

func (r *Replica) takeBallot(b ballot) (verdictOnBallot, error) {
	r.life.Lock()
	defer r.life.Unlock()
	ledger, whole, newer, err := r.admit(b.Voter, b.Term)
	if err != nil || newer != 0 || !whole {
		return verdictOnBallot{Term: newer}, err
	}
	n, err := r.wake(ledger)
	if err != nil {
		return verdictOnBallot{}, err
	}
	// With no ID, the library does not refuse a candidate whose promotion this replica has yet to hear of.
	header := headerOf(b.Candidate)
	header.ID = nil
	response, err := deliver[raft.RequestVoteResponse](n, &raft.RequestVoteRequest{
		RPCHeader: header, Term: b.Term, LastLogIndex: b.Last, LastLogTerm: b.LastTerm, LeadershipTransfer: true,
	})
	if err != nil {
		return verdictOnBallot{}, err
	}
	r.mu.Lock()
	if r.follows = (belief{}); response.Granted {
		r.believe(b.Candidate.Node, b.Term) // Or a survey that saw that node a moment earlier would call another election.
	}
	r.mu.Unlock()
	return verdictOnBallot{response.Term, response.Granted}, r.syncVote()
}

// notice says that its sender has begun or ceased to lead or, with no term, that its standing has changed.
type notice struct {
	Log   segment.LogID `json:"-"`
	Term  uint64
	Leads bool
}

func (h *Host) announce(n notice) {
	h.LeaderChanged(n.Log)
	for _, node := range h.Network.Peers() {
		h.notify(node, n)
	}
}

func (h *Host) notify(node string, n notice) {
	// Whoever misses it finds out by asking.
	h.spawn(func() { _, _ = call[bool](h.running, h, node, callNotice, n.Log, n, callTimeout) })
}

func (h *Host) takeNotice(from string, r *Replica, n notice) {
	if h.LeaderChanged(n.Log); r == nil {
		return
	}
	r.mu.Lock()
	lead := r.lead
	switch {
	case lead != nil:
		if m, listed := lead.ledger.Roster().Find(from); listed {
			lead.follower(m).contact = 0
		}
	case n.Leads:
		r.believe(from, n.Term)
	case n.Term >= r.follows.term && r.follows.node == from:
		r.follows = belief{}
	}
	r.mu.Unlock()
	r.kick()
}

// handOver stops serving and has a follower stand: the one on a node, or with none named the best.
func (r *Replica) handOver(ctx context.Context, node string) error {
	lead := r.leadership()
	if lead == nil {
		return ErrMoved
	}
	r.refresh(ctx, lead)
	heir, found := r.heir(lead, node)
	// One that has only just returned is still being sent what it missed.
	for tries := 0; !found && node != "" && tries < 10 && wake.Pause(ctx, retryInterval); tries++ {
		r.refresh(ctx, lead)
		heir, found = r.heir(lead, node)
	}
	if !found {
		return errors.New("no such follower is in contact, votes and has every message")
	}
	r.mu.Lock()
	lead.yielded = true
	r.mu.Unlock()
	defer lead.ledger.Close()
	r.machine.Yield(lead.ledger)
	last := lead.ledger.Last()
	r.appended(lead.ledger, true)
	lead.ledger.awaitCommitted(last, callTimeout)
	r.changed.Await(ctx, callTimeout, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return lead.follower(heir).match >= last || r.lead != lead
	})
	s, err := call[Standing](ctx, r.host, heir.Node, callStand, r.id, nomination{lead.term, lead.term}, 2*ballotTimeout)
	if err == nil && !s.Leads {
		err = errors.New("the follower lost the election")
	}
	return err
}

func (r *Replica) heir(lead *leadership, node string) (best Member, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var candidates []Member
	for _, m := range lead.ledger.Roster().Members {
		if m.Node != r.host.self && (node == "" || m.Node == node) && r.isSound(lead, m) && !lead.follower(m).standing.Unfit {
			candidates = append(candidates, m)
		}
	}
	if len(candidates) == 0 {
		return Member{}, false
	}
	return slices.MinFunc(candidates, func(a, b Member) int {
		return cmp.Or(cmp.Compare(lead.follower(b).match, lead.follower(a).match), cmp.Compare(Affinity(r.id, a.Node), Affinity(r.id, b.Node)))
	}), true
}
