package replication

import (
	"slices"
)

// survey is the leader's view of its group against a plan.
type survey struct {
	// gone have lost their copy, learners are due a vote, and surplus are not wanted, the least useful first.
	gone, learners, surplus []Member
	// absent are wanted nodes in contact that are no members, and idle are holders that are neither.
	absent, idle []string
	// voting and sound count the wanted members in contact. Learning says that one has no vote yet.
	reached, voting, sound int
	learning               bool
}

func (r *Replica) survey(lead *leadership, plan Plan, at position) (s survey) {
	roster := at.roster.value
	for _, node := range plan.Wanted {
		if r.host.contact(node) != 0 {
			s.reached++
			if _, listed := roster.Find(node); !listed {
				s.absent = append(s.absent, node)
			}
		}
	}
	for _, node := range plan.Holders {
		if _, listed := roster.Find(node); !listed && !slices.Contains(plan.Wanted, node) {
			s.idle = append(s.idle, node)
		}
	}
	order := r.preferred(lead)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, node := range slices.Backward(order) {
		m, _ := roster.Find(node)
		f, own := lead.follower(m), node == r.host.self
		switch heard := !own && r.isHeard(f, m) && f.standing.Member.Node != ""; {
		case !own && !slices.Contains(plan.Holders, node), heard && f.standing.Member.id() != m.id():
			s.gone, lead.lost[node] = append(s.gone, m), m.Voter || lead.lost[node]
		case !slices.Contains(plan.Wanted, node):
			s.surplus = append(s.surplus, m)
		case !m.Voter && heard && f.standing.Whole && (!f.standing.Healing || !roster.Formed) && f.match > 0 && f.match+promotionLag >= at.last:
			s.learners = append(s.learners, m)
		case !m.Voter:
			s.learning = s.learning || r.host.reaches(m)
		case r.isSound(lead, m):
			s.voting, s.sound = s.voting+1, s.sound+1
		case heard || own:
			s.voting++
		}
	}
	return s
}

// nextStep returns the next change, if any, and whether one will be possible without a kick.
func (r *Replica) nextStep(lead *leadership, plan Plan, at position) (step func() error, waiting bool) {
	roster, s := at.roster.value, r.survey(lead, plan, at)
	enrol := func(next Membership) func() error { return func() error { return r.changeRoster(lead, next, plan) } }
	voters := roster.Voters()
	switch {
	case len(s.gone) > 0:
		return enrol(roster.without(s.gone[0].Node)), false
	case len(s.learners) > 0:
		s.learners[0].Voter = true
		return enrol(roster.with(s.learners[0])), false
	case len(s.absent) > 0:
		return func() error { return r.admitNodes(lead, plan, s.absent) }, false
	case !roster.Formed && voters >= majority(plan.Size) && plan.Size > 0 && r.host.shouldFound(plan):
		return enrol(roster), false
	case len(s.surplus) > 0 && r.mayDismiss(lead, s, plan):
		if s.surplus[0].Node == r.host.self {
			return func() error { return r.handOver(r.ctx, r.wantedHeir(lead, plan)) }, false
		}
		return enrol(roster.without(s.surplus[0].Node)), false
	case len(s.idle) > 0:
		return func() error { return r.releaseNodes(lead, plan, s.idle) }, false
	case len(plan.Holders) == 1 && len(roster.Members) == 1 && !r.host.shouldFound(plan) && !at.behind:
		return r.dissolve, false
	}
	return nil, s.learning
}

// mayDismiss keeps an old copy until the wanted ones can do without it.
func (r *Replica) mayDismiss(lead *leadership, s survey, plan Plan) bool {
	m := s.surplus[0]
	r.mu.Lock()
	defer r.mu.Unlock()
	f := lead.follower(m)
	if !m.Voter {
		return true
	} else if m.Node != r.host.self && r.isHeard(f, m) && f.standing.Behind {
		return s.voting >= majority(plan.Size)
	}
	return s.sound == s.reached && s.sound >= majority(plan.Size)
}

func (r *Replica) wantedHeir(lead *leadership, plan Plan) string {
	for _, node := range plan.Wanted {
		if _, found := r.heir(lead, node); found {
			return node
		}
	}
	return r.host.self
}
