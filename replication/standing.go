package replication

import (
	"context"
	"sync"

	"github.com/warrenmq/warren/segment"
)

// Standing is a node's answer to a probe.
type Standing struct {
	// Member is the replica, which is Whole unless it is blank.
	Member     Member
	Whole      bool
	Membership Membership
	// Term is its latest, and Last and LastTerm are its last entry's.
	Term, Last, LastTerm, Committed uint64
	// Floor is how far a follower must have got to need no checkpoint from it.
	Floor uint64
	Leads bool
	// LeaderEpoch names the node's present stretch of serving, or is zero.
	LeaderEpoch uint64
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
func (r *Replica) standingOn(ledger *LogState) Standing {
	at := ledger.position()
	s := Standing{
		Membership: at.roster.value, Term: r.vote.term, Last: at.last, LastTerm: at.lastTerm, Committed: at.committed, Floor: at.floor,
		Leads: r.lead != nil, Follows: r.leader(), Campaigning: r.standing, Unfit: r.host.stopping.Load(),
		Missing: at.missing, Behind: at.behind, Healing: at.behind && r.vote.wish == syncHealing,
	}
	if s.Member, s.Whole = r.member(); s.Leads {
		s.LeaderEpoch = r.leaderEpoch(r.lead)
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
		s.LeaderEpoch = r.machine.LeaderEpoch()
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
		if (s.Leads || s.LeaderEpoch != 0) && (node == "" || s.Term > standings[node].Term) {
			node = other
		}
	}
	return node
}
