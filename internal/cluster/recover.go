package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs"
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
	n := &Node{removed: make(chan struct{})}
	if n.meta, _, err = meta.Open(disk); err != nil {
		return done, err
	}
	defer n.meta.Rest()
	if n.store, _, err = openRaftStore(disk); err != nil {
		return done, err
	}
	defer n.store.Rest()
	if len(n.store.Files()) == 0 && n.meta.Count(meta.KindNode) == 0 {
		return done, errors.New("the data directory is not a cluster member's")
	}
	// The metadata is rewritten first. If it has no members, an earlier run got that far.
	if n.meta.Count(meta.KindNode) > 0 || n.meta.Count(meta.KindVHost) == 0 {
		if done, err = n.secede(disk); err != nil {
			return done, err
		}
	}
	n.store.Rest()
	if err = n.dissolveReplicas(disk); err != nil {
		return done, err
	}
	return done, errors.Join(disk.DeleteLog(segment.Replicas, segment.LogID{}), disk.DeleteLog(segment.Cluster, segment.LogID{}))
}

func (n *Node) secede(disk *segment.Store) (done Recovered, err error) {
	n.greeting.Store(&greeting{ID: n.store.identity.ID})
	if err = n.restore(n.store.snapshotData); err != nil {
		return done, err
	}
	// Whether the last entries were committed cannot be known, and keeping them loses less.
	for _, entry := range n.store.entries {
		if entry.Type == raft.LogCommand {
			n.apply(entry.Index, entry.Data)
		}
	}
	self, err := n.ownID(disk)
	for _, member := range n.meta.List(meta.KindNode) {
		if member := member.(*meta.Node); member.ID != self {
			done.Nodes = append(done.Nodes, member.Name)
		}
	}
	before := n.meta.Count(meta.KindQueue)
	var alone meta.State
	alone.Apply(rehome(&n.meta.State, self, "")) // Applying drops the bindings of the queues that are left out.
	n.meta.State = alone
	done.KeptQueues, done.DroppedQueues = alone.Count(meta.KindQueue), before-alone.Count(meta.KindQueue)
	if err != nil {
		return done, err
	}
	return done, n.meta.Rewrite()
}

// ownID is the node's identity or, if that is lost, the node of a queue whose files are here.
func (n *Node) ownID(disk *segment.Store) (string, error) {
	logs, err := disk.Logs(segment.Durable)
	here := map[segment.LogID]bool{}
	for _, id := range logs {
		here[id] = true
	}
	for _, entity := range n.meta.List(meta.KindQueue) {
		if q := entity.(*meta.Queue); n.id() == "" && here[q.Log] {
			if holders := n.meta.PlacementOf(q).Holders; len(holders) == 1 {
				return holders[0], err
			}
		}
	}
	return n.id(), err
}

// storedLog is a log's owner, with no broker.
type storedLog struct{ meta.Entity }

func (s storedLog) Label() string      { return broker.Describe(s.Key()) }
func (s storedLog) Descriptor() []byte { return meta.Encode(s.Entity) }

// dissolveReplicas makes the node's copies of replicated logs local ones.
func (n *Node) dissolveReplicas(disk *segment.Store) error {
	queues := msglog.NewStore(disk, msglog.Options{})
	for _, entity := range slices.Concat(n.meta.List(meta.KindQueue), n.meta.List(meta.KindExchange)) {
		id, durable := meta.DurableLog(entity)
		if !durable {
			continue
		}
		log, err := queue.OpenOffline(queues, msglog.Spec{ID: id, Stored: true, Declaration: storedLog{entity}})
		if err != nil {
			continue // The boot reports it, and serves the others.
		}
		if log.Replicated() {
			err = errors.Join(log.MakeLocal(), log.Seal())
		}
		if log.Close(); err != nil {
			return fmt.Errorf("%s: %w", storedLog{entity}.Label(), err)
		}
	}
	return nil
}
