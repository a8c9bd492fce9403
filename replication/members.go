package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/segment"
)

const (
	// changeTimeout is how long a step waits for its commit before the replica looks again.
	changeTimeout = 2 * time.Second
	// promotionLag is how many entries behind a new member may be when it gets its vote.
	promotionLag = 1024
)

var errUncommitted = fmt.Errorf("a change of members is not committed yet: %w", ErrMoved)

// isSound reports whether a member votes, is in contact and has every message. The caller holds mu.
func (r *Replica) isSound(lead *leadership, m Member) bool {
	if m.Node == r.host.self {
		return m.Voter && lead.ledger.position().missing == 0
	}
	f := lead.follower(m)
	return m.Voter && r.isHeard(f, m) && f.standing.Whole && f.standing.Member.id() == m.id() && f.standing.Missing == 0 &&
		f.match >= lead.ledger.position().floor
}

// isHeard reports whether a follower's standing is from the present contact.
func (r *Replica) isHeard(f *follower, m Member) bool {
	return f.contact != 0 && f.contact == r.host.contact(m.Node)
}

// preferred orders the members by how much would be lost with each.
func (r *Replica) preferred(lead *leadership) (nodes []string) {
	if lead == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	rank := func(m Member) int {
		return slices.Index([]bool{m.Node == r.host.self, r.isSound(lead, m), r.host.reaches(m), true}, true)
	}
	for _, m := range slices.SortedStableFunc(slices.Values(lead.ledger.Membership().Members), func(a, b Member) int { return rank(a) - rank(b) }) {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

// refresh probes the followers whose standing may have changed, and tells those
// at rest what is committed. It reports whether all in contact are up to date.
func (r *Replica) refresh(ctx context.Context, lead *leadership) (current bool) {
	current = true
	at := lead.ledger.position()
	committedTerm, _ := lead.ledger.termAt(at.committed)
	for _, m := range at.roster.value.Members {
		contact := r.host.contact(m.Node)
		if m.Node == r.host.self || contact == 0 {
			continue
		}
		r.mu.Lock()
		f := lead.follower(m)
		due := f.contact != contact || !f.standing.Whole || f.standing.Missing > 0 ||
			f.match < at.last && !m.Voter || f.match >= at.committed && f.standing.Committed < at.committed
		if due {
			f.contact = contact // A notice from now on clears it again.
		}
		if r.mu.Unlock(); due {
			s, err := call[Standing](ctx, r.host, m.Node, callProbe, r.id, probe{lead.term, at.committed, committedTerm}, callTimeout)
			r.takeStanding(lead, m, s, err)
		}
		r.mu.Lock()
		current = current && f.contact == contact && f.match >= at.last && f.standing.Committed >= at.last
		r.mu.Unlock()
	}
	return current
}

func (r *Replica) takeStanding(lead *leadership, m Member, s Standing, err error) {
	same := s.Whole && s.Member.id() == m.id()
	if same && s.Term > lead.term {
		lead.ledger.Close()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f := lead.follower(m)
	if f.standing = s; err != nil || s.Member.Node == "" {
		f.contact = 0
	} else if same && lead.ledger.holds(s.Last, s.LastTerm) {
		f.match = s.Last
	}
}

// tendGroup is the leader's step: it keeps followers up to date, and makes one change towards the plan.
func (r *Replica) tendGroup(lead *leadership, plan Plan, fetched bool) (settled bool, err error) {
	r.resignIfCutOff()
	r.serve(lead)
	r.mu.Lock()
	awake, serving, yielded := r.run != nil, lead.serving, lead.yielded
	r.mu.Unlock()
	var current bool
	if refresh := func() { current = r.refresh(r.ctx, lead) }; yielded {
		return false, nil
	} else if awake {
		refresh()
	} else if !r.chore(refresh) {
		return false, nil
	}
	if !awake && r.hasLaggard(lead) {
		_, err = r.barrier(lead, 0)
		return false, err
	}
	if _, found := r.heir(lead, ""); !serving && found {
		return false, r.handOver(r.ctx, "")
	}
	at := lead.ledger.position()
	if at.roster.index > at.committed {
		return false, nil
	}
	step, waiting := r.nextStep(lead, plan, at)
	if step == nil {
		return current && fetched && !waiting, nil
	} else if !plan.Current {
		return false, nil
	}
	r.inSlot(r.host.changes, func() { err = r.changeMembers(lead) })
	return false, err
}

// changeMembers takes all the steps that are possible now.
func (r *Replica) changeMembers(lead *leadership) error {
	// Changes start from a run that leads, with all before them committed.
	if committed, err := r.barrier(lead, changeTimeout); err != nil || !committed {
		return err
	}
	for r.leadership() == lead {
		plan := r.steward.Plan(r.preferred(lead))
		step, _ := r.nextStep(lead, plan, lead.ledger.position())
		if step == nil || !plan.Current {
			break
		} else if err := step(); err != nil {
			return err
		}
		r.refresh(r.ctx, lead)
	}
	r.kick()
	return nil
}

func (r *Replica) hasLaggard(lead *leadership) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := lead.ledger.position()
	return slices.ContainsFunc(at.roster.value.Members, func(m Member) bool {
		return m.Node != r.host.self && r.isHeard(lead.follower(m), m) && lead.follower(m).match < at.last
	})
}

// changeRoster logs one change, and marks the group as formed once it has enough voters.
func (r *Replica) changeRoster(lead *leadership, next Membership, plan Plan) error {
	if !next.hasMajority(r.host.reaches) {
		return errors.New("too few of the members that would be left are in contact")
	}
	voters := next.Voters()
	next.Formed = next.Formed || voters >= majority(plan.Size)
	committed, err := r.commitEntry(lead, segment.KindMembership, next.encode(), changeTimeout)
	if r.serve(lead); err == nil && !committed {
		err = errUncommitted
	}
	return err
}

// admitNodes records nodes as holders, which gives each a blank replica, and adds those as members with no vote.
func (r *Replica) admitNodes(lead *leadership, plan Plan, nodes []string) error {
	holders := slices.Clone(plan.Holders)
	for _, node := range nodes {
		if !slices.Contains(holders, node) {
			holders = append(holders, node)
		}
	}
	if err := r.steward.Hold(plan.Version, holders); err != nil {
		return err
	}
	standings := r.host.Survey(r.ctx, r.id, nodes)
	for _, node := range nodes {
		m := Member{Node: node, Incarnation: standings[node].Member.Incarnation}
		if m.Incarnation == "" {
			return ErrMoved // It has yet to hear that it is a holder.
		} else if err := r.changeRoster(lead, lead.ledger.Membership().with(m), plan); err != nil {
			return err
		}
	}
	// Its checkpoint takes a moment, and the vote should not wait for the next visit.
	r.changed.Await(r.ctx, tendInterval, func() bool { return !r.hasNewcomer(lead) })
	return nil
}

func (r *Replica) hasNewcomer(lead *leadership) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(lead.ledger.Membership().Members, func(m Member) bool { return !m.Voter && lead.follower(m).match == 0 })
}

// releaseNodes has holders that are no members delete their copies. The barrier shows that
// it still led after it read the plan, and a later leader's record would fail that version.
func (r *Replica) releaseNodes(lead *leadership, plan Plan, nodes []string) error {
	if committed, err := r.barrier(lead, changeTimeout); err != nil || !committed {
		return cmp.Or(err, errUncommitted)
	}
	return r.steward.Hold(plan.Version, slices.DeleteFunc(slices.Clone(plan.Holders), func(node string) bool { return slices.Contains(nodes, node) }))
}
