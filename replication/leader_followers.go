package replication

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/wake"
)

// survey returns what the leader knows of its group now.
func (l *leader) survey() groupView {
	peers := l.env.peers
	g := groupView{log: l.env.id, self: peers.self, at: l.state.position(), inContact: peers.inContact}
	g.members = make([]memberView, 0, len(g.at.membership.Members))
	for _, m := range g.at.membership.Members {
		view := memberView{Member: m, isSelf: m.Node == peers.self}
		contact := peers.contact(m.Node)
		view.inContact = contact != 0
		if !view.isSelf {
			f := l.followers.get(m)
			view.match, view.status = f.match, f.status
			view.probed = f.contact != 0 && f.contact == contact
		}
		g.members = append(g.members, view)
	}
	return g
}

// probeFollowers probes those whose status may have changed, and so tells those at
// rest what is committed. It reports whether all in contact are up to date.
func (l *leader) probeFollowers(ctx context.Context) (upToDate bool) {
	upToDate = true
	at := l.state.position()
	request := probe{Term: l.term, Last: at.last, Committed: at.committed}
	// While entries keep coming, each append tells the followers what is committed.
	busy := l.proposer.isUsedWithin(stepInterval)
	request.CommittedTerm, _ = l.state.termAt(at.committed)
	for _, m := range at.membership.Members {
		contact := l.env.peers.contact(m.Node)
		if m.Node == l.env.peers.self || contact == 0 {
			continue
		}
		if f := l.followers.get(m); f.contact != contact || needsProbe(m, &f, &at, busy) {
			// It is set before the call, so that a notice which comes during the call clears it again.
			l.followers.update(m, func(f *followerProgress) { f.contact = contact })
			l.probeFollower(ctx, m, request)
		}
		f := l.followers.get(m)
		if f.contact != contact || f.match < at.last || f.status.Committed < at.last || f.status.Doubts != 0 {
			upToDate = false
		}
	}
	return upToDate
}

func needsProbe(m Member, f *followerProgress, at *position, busy bool) bool {
	catchingUp := !f.status.Intact || f.status.Doubts != 0 || f.status.Missing > 0 || !m.Voter && f.match < at.last
	lacksTheCommit := f.match >= at.committed && f.status.Committed < at.committed
	return catchingUp || lacksTheCommit && !busy
}

func (l *leader) probeFollower(ctx context.Context, m Member, request probe) {
	status, err := ask(ctx, callTimeout, l.env.peers.to(m.Node), probeCall, l.env.id, request)
	same := status.Intact && status.Member.is(m)
	if same && status.Term > l.term {
		l.state.Close()
	}
	matches := same && l.state.holds(status.Last, status.LastTerm)
	l.followers.update(m, func(f *followerProgress) {
		f.status = status
		if err != nil || status.Member.Node == "" {
			f.contact = 0
		} else if matches {
			f.match = status.Last
		}
	})
}

// handOver stops serving, and has a follower stand: the one on a node, or with none named the best.
func (l *leader) handOver(ctx context.Context, node string) error {
	successor, found := l.awaitSuccessor(ctx, node)
	if !found {
		return errors.New("no such follower is in contact, votes and has every message")
	}
	l.mu.Lock()
	l.handingOver = true
	l.mu.Unlock()
	defer l.state.Close()
	l.env.storage.StopServing(l.state)

	last := l.state.LastIndex()
	l.proposer.appended(true)
	l.state.awaitCommitted(last, callTimeout)
	l.env.changed.Await(ctx, callTimeout, func() bool { return l.followers.get(successor).match >= last || l.state.Err() != nil })

	status, err := l.env.peers.askToCampaign(ctx, l.env.id, successor.Node, nomination{SeenTerm: l.term, Above: l.term})
	if err == nil && !status.Leads {
		return errors.New("the follower lost the election")
	}
	return err
}

// awaitSuccessor gives a named follower a moment, as one that has only just returned is still being sent what it missed.
func (l *leader) awaitSuccessor(ctx context.Context, node string) (Member, bool) {
	const retries = 10
	for try := 0; ; try++ {
		l.probeFollowers(ctx)
		successor, found := l.survey().successor(node)
		if found || node == "" || try == retries || !wake.Pause(ctx, retryInterval) {
			return successor, found
		}
	}
}

// successor returns the follower on a node, or with none named the best one, if it could lead and serve.
func (g groupView) successor(node string) (Member, bool) {
	var able []memberView
	for _, m := range g.members {
		if !m.isSelf && (node == "" || m.Node == node) && g.couldServe(&m) && !m.status.Unfit {
			able = append(able, m)
		}
	}
	if len(able) == 0 {
		return Member{}, false
	}
	best := slices.MinFunc(able, func(a, b memberView) int {
		return cmp.Or(cmp.Compare(b.match, a.match), cmp.Compare(Affinity(g.log, a.Node), Affinity(g.log, b.Node)))
	})
	return best.Member, true
}
