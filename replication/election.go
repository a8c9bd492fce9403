package replication

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// Affinity orders the nodes differently for each log, which spreads logs over them.
func Affinity(id segment.LogID, node string) uint64 { return xxhash.Sum64(append(id[:], node...)) }

// nominate picks a replica that a majority with no leader would vote for, or none. This is Raft's
// pre-vote, held by whichever node wants a leader. Every node that sees the same statuses picks the same.
func nominate(id segment.LogID, statuses map[string]Status) string {
	var eligible []string
	for node, candidate := range statuses {
		if candidate.Campaigning {
			return ""
		}
		if !candidate.Intact || !candidate.Member.Voter || candidate.Unfit {
			continue
		}
		if wouldWin(&candidate, statuses) {
			eligible = append(eligible, node)
		}
	}
	if len(eligible) == 0 {
		return ""
	}
	return slices.MinFunc(eligible, func(a, b string) int {
		fewerMissing := cmp.Compare(statuses[a].Missing, statuses[b].Missing)
		laterLog := CompareLogs(statuses[b], statuses[a])
		return cmp.Or(fewerMissing, laterLog, cmp.Compare(Affinity(id, a), Affinity(id, b)))
	})
}

func wouldWin(candidate *Status, statuses map[string]Status) bool {
	var ballots []raftcore.Ballot
	for _, m := range candidate.Membership.Members {
		if m.Voter {
			ballots = append(ballots, ballotOf(m, candidate, statuses))
		}
	}
	return raftcore.WouldWin(ballots)
}

func ballotOf(m Member, candidate *Status, statuses map[string]Status) raftcore.Ballot {
	voter := statuses[m.Node]
	switch {
	case voter.Member.Node == "":
		return raftcore.Absent
	case !voter.Intact || !voter.Member.is(m):
		return raftcore.Abstains
	case CompareLogs(voter, *candidate) > 0 || hasLeader(&voter, statuses):
		return raftcore.Against
	case voter.Doubts&MayHaveLost != 0:
		return raftcore.InDoubt
	}
	return raftcore.For
}

func hasLeader(voter *Status, statuses map[string]Status) bool {
	if voter.Follows == "" {
		return false
	}
	// Nobody who answered leads, so a voter that follows one of them is mistaken, unless that answer is the older.
	followed, answered := statuses[voter.Follows]
	return !answered || followed.Term < voter.Term && followed.Intact
}

// nomination asks a replica to stand in a term above Above, unless it has moved on from the term that it was seen in.
type nomination struct{ SeenTerm, Above uint64 }

// voteRequest asks the incarnation Voter for its vote.
type voteRequest struct {
	Candidate Member
	Voter     string
	Request   raftcore.VoteRequest
}

// elector is a replica's part in elections, as a candidate and as a voter.
type elector struct {
	core   *core
	health *health
}

// campaign returns once the replica has won or lost.
func (e elector) campaign(request nomination) error {
	i, err := e.begin(request)
	if err != nil {
		return err
	}
	c := e.core
	voters := i.state.Membership().Voters()
	c.env.changed.Await(i.ctx, voteTimeout, func() bool {
		cannotWin := voters-int(i.refusals.Load()) < majority(voters)
		return c.leader.Load() != nil || cannotWin || c.following.leader() != ""
	})
	if l := c.leader.Load(); l != nil {
		l.serve()
	}
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	if lost := c.endCampaign(i); lost {
		c.stopRaft() // It would stay a candidate.
		c.env.peers.announce(c.env.id, notice{Term: c.vote.get().Term})
	}
	return nil
}

func (e elector) begin(request nomination) (*instance, error) {
	c := e.core
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	state, err := c.openLocked()
	if err != nil {
		return nil, err
	}
	if e.health.stopping.Load() || !c.beginCampaign(request.SeenTerm) {
		return nil, errors.New("the replica does not stand")
	}
	// Raft reads its term only when it starts.
	c.stopRaft()
	c.vote.raiseTerm(raftcore.NextTerm(max(request.Above, c.vote.get().Term)) - 1) // Raft stands in the one after.
	i, err := c.startRaft(state)
	if err == nil {
		err = i.node.Campaign()
	}
	if err != nil {
		c.endCampaign(i)
	}
	return i, err
}

func (e elector) handleVote(request voteRequest) (raftcore.VoteResponse, error) {
	c, term := e.core, request.Request.Term
	c.lifecycle.Lock()
	defer c.lifecycle.Unlock()
	admitted, err := c.admit(request.Voter, term)
	if err != nil || !admitted.intact {
		return raftcore.VoteResponse{Term: admitted.laterTerm}, err
	}
	i, err := c.startRaft(admitted.state)
	if err != nil {
		return raftcore.VoteResponse{}, err
	}
	response, err := i.node.HandleVote(request.Candidate.id(), request.Request)
	if err != nil {
		return response, err
	}
	if response.Granted {
		// Or a probe that saw the candidate a moment before it stood would call another election.
		c.following.heard(request.Candidate.Node, term)
	} else {
		c.following.forget()
	}
	return response, c.vote.sync()
}
