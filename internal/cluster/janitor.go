package cluster

import (
	"errors"
	"maps"
	"time"

	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
)

// janitor keeps the cluster's record of this node, and this node's of the cluster, true. On the leader it
// also gives members their votes, and deletes the exclusive queues of those that are down.
type janitor struct {
	env      *env
	store    *consensus.Store
	metadata *metadata
	group    *consensus.Group
	peers    *mesh.Peers
	leases   *leases
	leader   *leader
	own      *ownRecord
	merger   *merger
	// swept has, for each member, the loss of its link after which its exclusive queues were deleted.
	swept map[string]time.Time
}

func (j *janitor) run() {
	var warnings logLimiter
	j.swept = map[string]time.Time{}
	for j.env.pause(j.env.pace(), nil) {
		err := j.merger.step()
		if j.leases.fresh() {
			err = errors.Join(err, j.updateIdentity(), j.own.correct())
		}
		if j.leases.fresh() && j.group.Leading() {
			err = errors.Join(err, j.leader.reconcile(), j.deleteExclusiveQueues())
		}
		if err != nil && j.env.running.Err() == nil && warnings.allow("") {
			j.env.logger.Warn("maintaining the cluster's membership failed", "error", err)
		}
	}
}

// updateIdentity stores where the members are, for a boot with no metadata, and lets a node that has caught up vote again.
func (j *janitor) updateIdentity() error {
	identity, addresses := j.store.Identity(), j.metadata.addresses()
	if j.metadata.member(j.metadata.self) == nil {
		addresses = identity.Addresses
	}
	caughtUp := false
	if identity.Amnesiac || identity.MayHaveLost || identity.MayBeAlone {
		// Commands may have come as pushes, and only Raft's own log counts for a vote.
		last, _ := j.store.LastEntry()
		caughtUp = last >= j.metadata.applied()
	}
	if !caughtUp && maps.Equal(identity.Addresses, addresses) {
		return nil
	}
	return j.store.Rewrite(func(s *consensus.State) {
		s.Identity.Addresses = addresses
		if caughtUp && !j.metadata.parted.Load() {
			s.Identity.Amnesiac, s.Identity.MayHaveLost, s.Identity.MayBeAlone = false, false, false
		}
	})
}

// deleteExclusiveQueues deletes those of the nodes that are down, once for each time that they go.
func (j *janitor) deleteExclusiveQueues() error {
	for _, member := range j.metadata.members() {
		if j.peers.IsUp(member.ID) {
			continue
		}
		lostAt := j.peers.LastLoss(member.ID).At
		sweptAfter, swept := j.swept[member.ID]
		if swept && sweptAfter.Equal(lostAt) || !j.isSurelyDown(lostAt) {
			continue
		}
		var changes []meta.Change
		j.metadata.eachQueue(func(q *meta.Queue, _ []string) {
			if q.Node == member.ID && q.Owner != "" {
				changes = append(changes, meta.Change{Op: meta.Delete, Entity: q})
			}
		})
		if _, err := j.leader.batcher.replicate(meta.EncodeChanges(changes)); err != nil {
			return err
		}
		j.swept[member.ID] = lostAt
	}
	return nil
}

// isSurelyDown gives a link that has only dropped a few redials to come back, and a node that has never been seen a whole tick.
func (j *janitor) isSurelyDown(lostAt time.Time) bool {
	if lostAt.IsZero() {
		return j.env.uptime() > j.env.tick
	}
	return time.Since(lostAt) > 5*j.env.pace()
}
