package broker

import (
	"crypto/rand"
	"slices"
	"strconv"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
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
		b.node.Report(queue.Damage{Queue: "the metadata", File: d.File.Path(), Offset: d.Offset, End: d.End})
	}
	for _, id := range logs {
		b.stored[id] = true
	}
	b.meta.Lock()
	b.dropTransient()
	b.meta.Observe((*view)(b))
	stored := slices.DeleteFunc(b.allQueues(), func(q *Queue) bool { return !q.stored })
	for id := range b.stored {
		b.node.Report(queue.Damage{Queue: "no declared queue (warren store repair recovers it)", File: b.store.LogDir(segment.Durable, id)})
	}
	b.stored, b.repoliced = nil, nil
	fresh := b.meta.Get(clusterID().Key()) == nil || b.meta.Count(meta.KindUser)+b.meta.Count(meta.KindVHost) == 0
	b.meta.Unlock()
	if fresh {
		if err = b.Define(append([]meta.Entity{clusterID()}, b.options.FirstBoot...)...); err != nil {
			return err
		}
	}
	b.checkAlarms()
	b.background.Go(func() {
		eachInParallel(stored, 4, func(q *Queue) {
			if !b.stopping.Load() {
				q.Survey()
			}
		})
	})
	b.background.Go(b.watchAlarms)
	b.requestChores() // After a crash the metadata is due a checkpoint.
	b.background.Go(b.doChores)
	b.background.Go(b.scrub)
	return nil
}

// clusterID also marks metadata that has had its first boot.
func clusterID() *meta.Parameter {
	return &meta.Parameter{Name: "internal_cluster_id", JSON: strconv.Quote("warren-cluster-id-" + rand.Text())}
}

// dropTransient deletes what does not outlive a restart.
func (b *Broker) dropTransient() {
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
	if len(changes) > 0 {
		b.meta.Commit(changes...)
	}
}
