package replication

import (
	"context"
	"fmt"

	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// Order is something that an operator asks of one replica.
type Order uint8

const (
	// Sync has a replica that is behind fetch what it lacks, and CancelSync stops that.
	Sync Order = iota + 1
	CancelSync
	// HandOver has the leader pass its leadership to a node.
	HandOver
	// Promote has a leader that is behind give up the messages that it cannot fetch, and serve.
	Promote
	// Secede has a survivor drop the other holders, and go on with its own log.
	Secede
)

type command struct {
	Order Order
	Node  string
}

// Command has a node's replica carry out an order, for as long as ctx lasts. Target is HandOver's.
func (h *Host) Command(ctx context.Context, id segment.LogID, node string, order Order, target string) error {
	_, err := call[bool](ctx, h, node, callCommand, id, command{order, target}, never)
	return err
}

func (r *Replica) obey(c command) (bool, error) {
	ledger, err := r.open()
	if err != nil {
		return false, err
	}
	defer r.kick()
	switch c.Order {
	case Sync, CancelSync:
		if ledger == nil || ledger.position().behind {
			r.setWish(map[Order]syncWish{Sync: syncWanted, CancelSync: syncCancelled}[c.Order])
			r.fetch.syncing.Store(c.Order == Sync)
		}
		return true, r.syncVote()
	case HandOver:
		return true, r.handOver(r.ctx, c.Node)
	case Promote:
		return true, r.promote(ledger)
	case Secede:
		return true, r.secede(ledger)
	}
	return false, fmt.Errorf("unknown order %d", c.Order)
}

// salvage fetches what the members in contact have, before the rest is given up.
func (r *Replica) salvage(ledger *LogState) {
	r.setWish(syncWanted)
	for !r.fetch.active.CompareAndSwap(false, true) {
		if !wake.Pause(r.ctx, retryInterval) {
			return
		}
	}
	defer r.fetch.active.Store(false)
	_ = r.fetchPass(ledger, r.steward.Plan(nil)) // Some members are expected to be gone.
}

func (r *Replica) promote(ledger *LogState) error {
	lead := r.leadership()
	if lead == nil {
		return ErrMoved
	}
	r.salvage(ledger)
	missing, err := r.machine.Missing(true)
	if err != nil {
		return err
	}
	r.machine.DiscardLost(&missing)
	r.serve(lead)
	return nil
}

func (r *Replica) secede(ledger *LogState) error {
	if ledger != nil {
		r.salvage(ledger)
	}
	missing, err := r.machine.Missing(true)
	if err != nil {
		return err
	}
	if err := r.steward.Hold(r.steward.Plan(nil).Version, []string{r.host.self}); err != nil {
		return err
	}
	r.host.Logger.Warn("recovering a queue from this node's copy alone", "queue", r.steward.Label())
	if err = r.dissolve(); err == nil {
		r.machine.DiscardLost(&missing)
	}
	return err
}
