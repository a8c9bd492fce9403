package replication

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/raft"
	"github.com/warrenmq/warren/segment"
)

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
		if candidate.Whole && candidate.Member.Voter && !candidate.Unfit && candidate.Membership.hasMajority(func(m Member) bool {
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
	voters := n.book.Membership().Voters()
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
	willing := whole && self.Voter && r.lead == nil && !r.standing && r.vote.term == asked.Term && !r.host.stopping.Load()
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
