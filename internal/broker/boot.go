package broker

import (
	"crypto/rand"
	"errors"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/segment"
)

// boot reads the metadata. It opens no queue: those are surveyed in the background.
func (b *Broker) boot() error {
	logs, err := b.store.Logs(segment.Durable)
	if err != nil {
		return err
	}
	store, recovery, err := meta.Open(b.store)
	if err != nil {
		return err
	}
	b.meta = store
	for _, d := range recovery.Damage {
		b.node.Report(msglog.Damage{Queue: "the metadata", File: d.File.Path(), Offset: d.Offset, End: d.End})
	}
	if len(recovery.Damage) == 0 {
		b.claimFormat() // A damaged log gets a new file anyway, once the damage has been seen to.
	}
	for _, id := range logs {
		b.stored[id] = true
	}
	if err = b.join(recovery); err != nil {
		return err
	}
	b.meta.Lock()
	b.meta.Observe((*view)(b))
	b.meta.AfterCommit, b.repoliced = b.committed, nil
	stored := slices.DeleteFunc(b.allQueues(), func(q *Queue) bool { return !q.stored })
	if b.booted = true; b.cluster == nil {
		b.reportUndeclared()
	}
	b.meta.Unlock()
	if b.cluster != nil {
		b.cluster.Serve(b)
	}
	b.checkAlarms()
	b.background.Go(func() {
		defer close(b.surveyed)
		eachInParallel(stored, 4, func(q *Queue) {
			if slot := q.local.Load(); slot != nil && !b.stopping.Load() {
				slot.Current().Survey()
			}
		})
	})
	b.background.Go(b.watchAlarms)
	b.requestChores() // After a crash the metadata is due a checkpoint.
	b.background.Go(b.doChores)
	b.background.Go(b.scrub)
	return nil
}

// claimFormat makes the metadata's log one of this release's format before any queue
// is written to, so that an older release refuses the whole directory.
func (b *Broker) claimFormat() {
	b.meta.Lock()
	defer b.meta.Unlock()
	if err := b.meta.Sync(); err != nil {
		// A node with a full disk must still start, to be drained. The chores try again.
		b.logger.Warn("starting a new file of the metadata failed", "error", err)
	}
}

// join readies the metadata, which in a cluster the other nodes may have changed meanwhile.
func (b *Broker) join(recovery segment.Recovery) error {
	if cluster := b.options.Cluster; cluster != nil {
		err := cluster.Join(b.store, b.meta, recovery, b.seed)
		if err == nil {
			b.cluster, b.self = cluster, cluster.Self()
		}
		return err
	}
	if err := CheckStandalone(b.store); err != nil {
		return err
	}
	return b.seed()
}

// CheckStandalone refuses a store whose metadata only its cluster may change.
func CheckStandalone(store *segment.Store) error {
	files, err := store.Files(segment.Cluster, segment.LogID{})
	if err == nil && len(files) > 0 {
		return errors.New("the data directory is a cluster member's: serve it with --cluster-listen, " +
			"or take it out of a cluster that is lost for good with warren cluster recover")
	}
	return err
}

// seed drops what does not outlive a restart, and defines what a first boot has.
func (b *Broker) seed() error {
	b.meta.Lock()
	defer b.meta.Unlock()
	if err := b.dropTransient(); err != nil {
		return err
	}
	if err := b.upgrade(); err != nil {
		return err
	}
	if b.meta.Get(clusterID().Key()) != nil && b.meta.Count(meta.KindUser)+b.meta.Count(meta.KindVHost) > 0 {
		return nil
	}
	return b.define(append([]meta.Entity{clusterID()}, b.options.FirstBoot...))
}

// reportUndeclared tells of the logs that the metadata, now that it is current, does not know.
func (b *Broker) reportUndeclared() {
	for id := range b.stored {
		b.node.Report(msglog.Damage{Queue: "no declared queue (warren store repair recovers it)", File: b.store.LogDir(segment.Durable, id)})
	}
	b.stored = nil
}

// clusterID also marks metadata that has had its first boot.
func clusterID() *meta.Parameter {
	return &meta.Parameter{Name: "internal_cluster_id", JSON: strconv.Quote("warren-cluster-id-" + rand.Text())}
}

// dropTransient deletes what does not outlive a restart.
func (b *Broker) dropTransient() error {
	var changes []meta.Change
	for _, entity := range b.meta.List(meta.KindQueue) {
		if !entity.(*meta.Queue).Survives() {
			changes = append(changes, meta.Change{Op: meta.Delete, Entity: entity})
		}
	}
	for _, entity := range b.meta.List(meta.KindExchange) {
		if !entity.(*meta.Exchange).Durable {
			changes = append(changes, meta.Change{Op: meta.Delete, Entity: entity})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return b.meta.Commit(changes...)
}
