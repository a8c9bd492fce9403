package cluster

import (
	"errors"
	"sync"

	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/cluster/rollback"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/replication"
)

// memory is what two nodes compare before they link.
type memory struct {
	History rollback.History
	// OfYou is the last that the sender heard of the receiver.
	OfYou rollback.Mark
}

// reunion acts on a node that has gone back in time, before any call passes between it and this one.
type reunion struct {
	ages     *rollback.Detector
	store    *consensus.Store
	replicas *replication.Manager
	logs     *msglog.Store

	mu sync.Mutex
	// handled has the forgotten marks that have been acted on, as two nodes may greet each other many times before they link.
	handled map[rollback.Mark]bool
}

func (r *reunion) memoryOf(node string) memory {
	return memory{History: r.ages.History(), OfYou: r.ages.Recall(node)}
}

// compare takes what this node told the other, and what that told it.
func (r *reunion) compare(name string, ours, theirs memory) error {
	var failures error
	if !r.ages.History().Includes(theirs.OfYou) {
		failures = r.handle(theirs.OfYou, "this node", replication.MayHaveLost|replication.MayBeAlone)
	}
	if !theirs.History.Includes(ours.OfYou) {
		failures = errors.Join(failures, r.handle(ours.OfYou, "node "+name, replication.MayBeAlone))
	}
	return failures
}

func (r *reunion) handle(forgotten rollback.Mark, who string, doubts replication.Doubts) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.handled[forgotten] {
		return nil
	}
	err := r.store.Rewrite(func(s *consensus.State) {
		s.Identity.MayHaveLost = s.Identity.MayHaveLost || doubts&replication.MayHaveLost != 0
		s.Identity.MayBeAlone = true
	})
	if err = errors.Join(err, r.replicas.Doubt(doubts)); err != nil {
		return err
	}
	r.handled[forgotten] = true
	r.logs.Notify(who, "it has gone back in time, as from a snapshot or a backup. It catches up from the others, and until then its votes "+
		"count only if all of them answer. Its queues that are not replicated are as they were in that copy")
	return nil
}
