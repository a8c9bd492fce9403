package cluster

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// Recovered says what Recover kept and dropped.
type Recovered struct {
	Nodes         []string `json:"forgotten_nodes"`
	KeptQueues    int      `json:"kept_queues"`
	DroppedQueues int      `json:"dropped_queues"`
}

// Recover takes a stopped node out of its cluster, with the metadata that it has
// and its own queues. It can then serve alone, or found a new cluster.
func Recover(fsys vfs.FS, dir string) (done Recovered, err error) {
	if _, err = fsys.List(dir); err != nil {
		return done, err
	}
	disk, err := segment.OpenStore(fsys, dir, segment.Options{})
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	state, _, err := meta.Open(disk)
	if err != nil {
		return done, err
	}
	defer state.Rest()
	if err = state.Err(); err != nil {
		return done, fmt.Errorf("the metadata: %w", err)
	}
	store, _, err := consensus.OpenStore(disk)
	if err != nil {
		return done, err
	}
	store.Rest() // It is only read.
	if !store.Exists() && state.Count(meta.KindNode) == 0 {
		return done, errors.New("the data directory is not a cluster member's")
	}
	// The metadata is rewritten first. If it has no members, an earlier run got that far.
	if state.Count(meta.KindNode) > 0 || state.Count(meta.KindVHost) == 0 {
		if err = applyWholeLog(state, store); err != nil {
			return done, err
		}
		if done, err = forgetOtherNodes(disk, state, store.Identity().ID); err != nil {
			return done, err
		}
	}
	if err = makeReplicasLocal(disk, state); err != nil {
		return done, err
	}
	for _, class := range []segment.Class{segment.Replicas, segment.Peers, segment.Cluster} {
		if err = disk.DeleteLog(class, segment.LogID{}); err != nil {
			return done, err
		}
	}
	return done, nil
}

// applyWholeLog applies the last entries too. Whether they were committed cannot be known, and keeping them loses less.
func applyWholeLog(state *meta.Store, store *consensus.Store) (err error) {
	m := newMetadata(newEnv(DefaultTickTime, slog.New(slog.DiscardHandler)), state, store.Identity().ID, func() {})
	store.Read(func(log *consensus.State) {
		if err = m.Restore(log.Snapshot.Data); err != nil {
			return
		}
		for _, entry := range log.Entries {
			if entry.Type == raftcore.EntryCommand {
				m.Apply(entry.Index, entry.Term, entry.Data)
			}
		}
		err = m.stopped
	})
	return err
}

// forgetOtherNodes rewrites the metadata as that of a node on its own. Self is empty if the node has lost its identity.
func forgetOtherNodes(disk *segment.Store, state *meta.Store, self string) (done Recovered, err error) {
	if self == "" {
		if self, err = ownerOfFiles(disk, state); err != nil {
			return done, err
		}
	}
	for _, entity := range state.List(meta.KindNode) {
		if member := entity.(*meta.Node); member.ID != self {
			done.Nodes = append(done.Nodes, member.Name)
		}
	}
	var alone meta.State
	alone.Apply(withoutCluster(&state.State, self, "")) // Applying drops the bindings of the queues that are left out.
	done.KeptQueues = alone.Count(meta.KindQueue)
	done.DroppedQueues = state.Count(meta.KindQueue) - done.KeptQueues
	state.State = alone
	return done, state.Rewrite()
}

// ownerOfFiles returns the only holder of some queue whose files are here, if there is such a queue.
func ownerOfFiles(disk *segment.Store, state *meta.Store) (string, error) {
	logs, err := disk.Logs(segment.Durable)
	if err != nil {
		return "", err
	}
	here := map[segment.LogID]bool{}
	for _, id := range logs {
		here[id] = true
	}
	for _, q := range state.List(meta.KindQueue) {
		if p := state.PlacementOf(q); here[p.Log] && len(p.Holders) == 1 {
			return p.Holders[0], nil
		}
	}
	return "", nil
}

// makeReplicasLocal makes the node's copies of replicated logs local ones.
func makeReplicasLocal(disk *segment.Store, state *meta.Store) error {
	queues := msglog.NewStore(disk, msglog.Options{})
	for _, entity := range slices.Concat(state.List(meta.KindQueue), state.List(meta.KindExchange)) {
		id, durable := meta.DurableLog(entity)
		if !durable {
			continue
		}
		log, err := queue.OpenOffline(queues, msglog.Spec{ID: id, Stored: true, Declaration: broker.StoredLog{Owner: entity}})
		if err != nil {
			continue // The boot reports it, and serves the others.
		}
		if log.Replicated() {
			err = errors.Join(log.MakeLocal(), log.Seal())
		}
		log.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", broker.StoredLog{Owner: entity}.Label(), err)
		}
	}
	return nil
}
