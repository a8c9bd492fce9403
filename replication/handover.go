package replication

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/wake"
)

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
	r.machine.StopServing(lead.ledger)
	last := lead.ledger.LastIndex()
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
	for _, m := range lead.ledger.Membership().Members {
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
