package replication

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/segment"
)

// changeTimeout is how long a change of members waits for its commit before the leader looks again.
const changeTimeout = 2 * time.Second

var errUncommitted = fmt.Errorf("a change of members is not committed yet: %w", ErrMoved)

// reconfigurer carries out the changes that bring a leader's group to its plan, one member at a time.
type reconfigurer struct {
	leader *leader
	// makeLocal is core.makeLocal.
	makeLocal func() error
}

// run makes all the changes that are possible now. Only the replica's worker calls it, so Raft does not go to sleep meanwhile.
func (r reconfigurer) run() error {
	l, e := r.leader, r.leader.env
	// This wakes Raft, which must not meet a change of members as its first entry, and commits all before it.
	if committed, err := l.barrier(changeTimeout); err != nil || !committed {
		return err
	}
	for l.state.Err() == nil {
		plan := e.placement.Plan(l.survey().preferredNodes())
		next := l.survey().nextChange(&plan)
		if next.kind == noChange || next.kind == awaitLearner || !plan.Current {
			break
		}
		if err := r.apply(next, &plan); err != nil {
			return err
		}
		l.probeFollowers(e.ctx)
	}
	e.worker.wake()
	return nil
}

func (r reconfigurer) apply(c change, plan *Plan) error {
	l := r.leader
	membership := l.state.Membership()
	switch c.kind {
	case dropLost:
		if c.member.Voter {
			l.followers.noteLostVoter(c.member.Node)
		}
		return r.setMembership(membership.without(c.member.Node), plan)
	case dropSurplus:
		return r.setMembership(membership.without(c.member.Node), plan)
	case promote:
		c.member.Voter = true
		return r.setMembership(membership.with(c.member), plan)
	case markFormed:
		return r.setMembership(membership, plan)
	case addNodes:
		return r.addNodes(c.nodes, plan)
	case releaseNodes:
		return r.releaseNodes(c.nodes, plan)
	case moveLeader:
		return l.handOver(l.env.ctx, c.member.Node)
	case endGroup:
		return r.makeLocal()
	}
	return nil
}

// setMembership logs one change, and marks the group as formed once it has enough voters.
func (r reconfigurer) setMembership(next Membership, plan *Plan) error {
	l := r.leader
	if !l.env.peers.reachesMajority(next) {
		return errors.New("too few of the members that would be left are in contact")
	}
	if next.Voters() >= majority(plan.Size) {
		next.Formed = true
	}
	committed, err := l.commitEntry(segment.KindMembership, next.encode(), changeTimeout)
	l.serve()
	if err == nil && !committed {
		return errUncommitted
	}
	return err
}

// addNodes records nodes as holders, which gives each an empty replica, and adds those as members with no vote.
func (r reconfigurer) addNodes(nodes []string, plan *Plan) error {
	l, e := r.leader, r.leader.env
	holders := slices.Clone(plan.Holders)
	for _, node := range nodes {
		if !slices.Contains(holders, node) {
			holders = append(holders, node)
		}
	}
	if err := e.placement.SetHolders(plan.Version, holders); err != nil {
		return err
	}
	statuses := e.peers.probeAll(e.ctx, e.id, nodes)
	for _, node := range nodes {
		m := Member{Node: node, Incarnation: statuses[node].Member.Incarnation}
		if m.Incarnation == "" {
			return ErrMoved // It has yet to hear that it is a holder.
		}
		if err := r.setMembership(l.state.Membership().with(m), plan); err != nil {
			return err
		}
	}
	// Their checkpoints take a moment, and their votes should not wait for the worker's next step.
	e.changed.Await(e.ctx, stepInterval, func() bool { return !l.survey().hasNewcomer() })
	return nil
}

// releaseNodes has holders that are no members delete their copies. The barrier shows that this
// replica still led after it read the plan, and a later leader's record would fail that version.
func (r reconfigurer) releaseNodes(nodes []string, plan *Plan) error {
	if committed, err := r.leader.barrier(changeTimeout); err != nil || !committed {
		return cmp.Or(err, errUncommitted)
	}
	holders := slices.DeleteFunc(slices.Clone(plan.Holders), func(node string) bool { return slices.Contains(nodes, node) })
	return r.leader.env.placement.SetHolders(plan.Version, holders)
}
