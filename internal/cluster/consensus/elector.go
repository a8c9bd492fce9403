package consensus

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/replication/raftcore"
)

// elector decides when a member stands for election, and when it steps down.
type elector struct{ group *Group }

func (e elector) run() {
	g := e.group
	ticker := time.NewTicker(g.options.Pace)
	defer ticker.Stop()
	for {
		changed := g.changed.Next()
		if g.options.Store.failing.Load() {
			// With no leader nothing else writes, and none is elected while most say that they cannot.
			_ = g.options.Store.sync()
		}
		r := g.current.Load()
		switch leads := r.Role() == raftcore.Leader; {
		case r.misinformed.Load(), leads && !e.reachesMajority(r):
			g.restart(r)
		case !leads && e.shouldStand(r):
			e.stand(r)
		}
		select {
		case <-g.ctx.Done():
			return
		case <-changed:
		case <-ticker.C:
		}
	}
}

func majority(count int) int { return count/2 + 1 }

// reachesMajority reports whether most of the voters are this node, or are in contact and can write.
func (e elector) reachesMajority(r *run) bool {
	voters, statuses := r.Configuration().Voters(), e.group.options.Network.Statuses()
	able := 0
	for _, node := range voters {
		if status, heard := statuses[node]; node == e.group.self || heard && !status.Unwritable {
			able++
		}
	}
	return able >= majority(len(voters))
}

// knowsOfALeader reports whether a node in contact leads or stands, in this member's term or a later one.
func knowsOfALeader(own raftcore.HardState, statuses map[string]Status) bool {
	for node, status := range statuses {
		if status.Role != raftcore.Follower && status.Term >= own.Term {
			return true
		}
		// The node that this member has just voted for has yet to say how it fared.
		if node == own.Candidate && own.VoteTerm == own.Term && status.Term < own.Term {
			return true
		}
	}
	return false
}

func (e elector) isLed() bool {
	options := &e.group.options
	own := options.Store.HardState()
	// A candidate that has been restored from an older copy never reaches the term in which it had this member's vote.
	if votedAt := e.group.votedAt.Load(); votedAt == nil || time.Since(*votedAt) > options.Tick {
		own.Candidate = ""
	}
	return knowsOfALeader(own, options.Network.Statuses())
}

func (e elector) shouldStand(r *run) bool {
	// A node that has lost its Raft state passes through old configurations as it catches
	// up. In one where it was the only voter, it would elect itself.
	if identity := e.group.options.Store.Identity(); identity.RAM || identity.Amnesiac {
		return false
	}
	return !e.isLed() && r.Configuration().IsVoter(e.group.self) && e.reachesMajority(r)
}

// stand holds a pre-vote, and then an election.
func (e elector) stand(r *run) {
	g := e.group
	voters := r.Configuration().Voters()
	// The voters lose a leader at the same moment, and should not all stand at it.
	if len(voters) > 1 && !wake.Pause(g.ctx, rand.N(g.options.Pace/2)) {
		return
	}
	if g.mayVote() != nil || !e.winsPreVote(voters) || e.isLed() {
		return
	}
	r, err := g.campaign(r)
	if err != nil {
		return
	}
	g.roleChanged()
	// Raft gives no word when a later term makes a candidate a follower, so this also looks now and then.
	for deadline := time.Now().Add(g.options.Tick); time.Now().Before(deadline) && g.ctx.Err() == nil; {
		over := g.changed.Await(g.ctx, g.options.Pace/4, func() bool {
			cannotWin := len(voters)-int(r.refusals.Load()) < majority(len(voters))
			// A candidate whose own vote failed to be stored counts no others.
			return r.Role() != raftcore.Candidate || cannotWin || r.misinformed.Load()
		})
		if over {
			break
		}
	}
	if r.Role() != raftcore.Leader {
		g.restart(r)
	}
}

// preVoteRequest asks whether a voter would vote for a candidate whose log ends as given. It
// changes nothing, so one node with a bad link cannot depose a leader that the others still have.
type preVoteRequest struct{ LastIndex, LastTerm uint64 }

func (e elector) winsPreVote(voters []string) bool {
	g := e.group
	ctx, cancel := context.WithTimeout(g.ctx, g.options.Tick)
	defer cancel()
	var request preVoteRequest
	request.LastIndex, request.LastTerm = g.options.Store.LastEntry()
	statuses, answers, asked := g.options.Network.Statuses(), make(chan raftcore.Ballot, len(voters)), 0
	for _, node := range voters {
		if _, inContact := statuses[node]; inContact {
			asked++
			go func() {
				ballot, _ := preVoteCall.Call(ctx, g.options.Network.To(node), request) // A failure is an absence.
				answers <- min(ballot, raftcore.For)
			}()
		}
	}
	ballots := make([]raftcore.Ballot, len(voters))
	ballots[0] = e.ownBallot()
	for i := 1; i <= asked && !raftcore.WouldWin(ballots); i++ {
		ballots[i] = <-answers
	}
	return raftcore.WouldWin(ballots)
}

// ownBallot is this member's for a candidate whose log is at least as late.
func (e elector) ownBallot() raftcore.Ballot {
	if e.group.options.Store.Identity().MayHaveLost {
		return raftcore.InDoubt
	}
	return raftcore.For
}

func (e elector) ballotOn(request preVoteRequest) raftcore.Ballot {
	g := e.group
	if !g.Started() || g.current.Load().Role() != raftcore.Follower || e.isLed() {
		return raftcore.Against
	}
	if err := g.mayVote(); errors.Is(err, errAmnesiac) {
		return raftcore.Abstains
	} else if err != nil {
		return raftcore.Absent
	}
	index, term := g.options.Store.LastEntry()
	if cmp.Or(cmp.Compare(request.LastTerm, term), cmp.Compare(request.LastIndex, index)) < 0 {
		return raftcore.Against
	}
	return e.ownBallot()
}
