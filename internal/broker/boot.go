package broker

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

const (
	// surveyParallelism is how many stored queues are looked at at once after a boot.
	surveyParallelism = 4

	// These are global parameters.
	clusterNameParameter = "cluster_name"
	clusterIDParameter   = "internal_cluster_id"
)

// boot reads the metadata and joins the cluster. It opens no queue: those are surveyed in the background.
func (b *Broker) boot() error {
	logs := msglog.NewStore(b.disk, b.options.Queues)
	stored, err := b.disk.Logs(segment.Durable)
	if err != nil {
		return errors.Join(err, b.cluster.Close())
	}
	store, recovery, err := openMetadata(b.disk, logs, b.options.Logger)
	if err != nil {
		return errors.Join(err, b.cluster.Close())
	}
	changes := b.assemble(store, logs, stored)
	seed := func() error {
		if err := checkMetadata(store, len(stored) > 0, b.options.Dir); err != nil {
			return err
		}
		return b.seed(store)
	}
	if err = b.cluster.Join(logs, store, recovery, seed); err != nil {
		return errors.Join(err, b.cluster.Close(), closeUnlessStopped(store))
	}
	toSurvey := changes.start()
	b.cluster.Serve(b)

	b.alarms.check()
	b.life.start(b.alarms.watch)
	history := &shedder{life: b.life, disk: b.disk, diskFreeLimit: b.options.DiskFreeLimit, copies: b.copies, logger: b.options.Logger}
	b.life.start(history.watch)
	b.life.start(func() {
		b.survey(toSurvey)
		b.protect(toSurvey)
	})
	b.life.start(func() { scrub(b.life, b.copies, b.options.ScrubEvery) })
	b.life.start(b.janitor.run)
	b.life.start(newRejoiner(b.life, logs, b.tables, b.cluster, b.options.Logger).run)
	b.janitor.wake() // After a crash the metadata is due a checkpoint.
	b.shareClusterName()
	if b.Events.Wanted() {
		_ = b.Events.declareExchange(b.Definitions) // This is for the first clients. The next try logs any error.
		b.life.start(func() { b.Events.keepExchange(b.life, b.Definitions, b.options.Logger) })
	}
	return nil
}

// assemble connects the parts, each of which knows only those made before it.
func (b *Broker) assemble(store *meta.Store, logs *msglog.Store, stored []segment.LogID) *applier {
	options, logger := &b.options, b.options.Logger
	b.Users = auth.NewDirectory(options.Logins)
	b.tables = newTables()
	b.reconciler = new(reconciler)
	b.exitLog = &exitLog{logger: logger}
	b.sessions = newSessionRegistry()
	b.replies = newReplyTable(b.cluster)
	b.metadata = newMetadata(store, b.cluster, logger)
	b.verifier = &routeVerifier{tables: b.tables, cluster: b.cluster, life: b.life}
	b.Events = &Events{vhost: options.EventVHost, node: options.NodeName, tables: b.tables, metadata: b.metadata, sender: newNoticeSender(b.life, b.tables, logger)}
	b.alarms = newAlarms(options, b.life, b.disk, b.cluster, b.sessions, b.Events)
	b.deleter = newQueueDeleter(b.life, b.metadata, b.Events, logger)
	b.copies = &localCopies{
		disk: b.disk, logs: logs, reconciler: b.reconciler, deleter: b.deleter, logger: logger,
		actions: &actionRunner{tables: b.tables, users: b.Users, verifier: b.verifier, nodeName: b.options.NodeName},
	}
	b.copies.init(stored)
	b.janitor = &janitor{
		life: b.life, metadata: b.metadata, copies: b.copies, reconciler: b.reconciler, deleter: b.deleter, logger: logger,
		woken: make(chan struct{}, 1),
	}
	b.Definitions = newDefinitions(options, b.metadata, b.tables, b.reconciler, b.Events)
	b.Inspector = &Inspector{tables: b.tables}
	b.Reporter = &Reporter{
		tables: b.tables, disk: b.disk, logs: logs, alarms: b.alarms, reconciler: b.reconciler, copies: b.copies,
		audit: &b.Events.Audit, surveyed: make(chan struct{}),
	}
	return &applier{
		life: b.life, metadata: b.metadata, cluster: b.cluster, tables: b.tables, users: b.Users, sessions: b.sessions,
		copies: b.copies, deleter: b.deleter, janitor: b.janitor, bodies: b.disk.Bodies(),
		forwarding:      &forwarding{tables: b.tables, metadata: b.metadata, replies: b.replies, exitLog: b.exitLog},
		consumerTimeout: options.ConsumerTimeout,
	}
}

func openMetadata(disk *segment.Store, logs *msglog.Store, logger *slog.Logger) (*meta.Store, statelog.Recovery, error) {
	store, recovery, err := meta.Open(disk)
	if err != nil {
		return nil, recovery, err
	}
	logs.ReportRecovery("the metadata", recovery.Recovery, !recovery.Lost)
	if recovery.Lost {
		return store, recovery, nil // A cluster's member fetches it again, and any other node does not boot.
	}
	// The sync starts a file of this release's format before any queue is
	// written to, so that an older release refuses the whole directory.
	store.Lock()
	defer store.Unlock()
	if err = store.Sync(); err != nil {
		// A node with a full disk must still start, to be drained. The janitor tries again.
		logger.Warn("starting a new file of the metadata failed", "error", err)
	}
	return store, recovery, nil
}

// checkMetadata refuses to serve from metadata with a hole in it, which may have been a revocation or a binding.
func checkMetadata(store *meta.Store, hasQueues bool, dir string) error {
	store.Lock()
	defer store.Unlock()
	err := store.Err()
	if err == nil && store.IsBlank() && hasQueues {
		err = errors.New("it is missing, though there are queues")
	}
	if err != nil {
		return fmt.Errorf("the metadata: %w. Put a copy of the data directory back, "+
			"or keep what is left with: warren store repair --data-dir %q", err, dir)
	}
	return nil
}

// closeUnlessStopped keeps a boot's error from being given twice.
func closeUnlessStopped(store *meta.Store) error {
	err := store.Close()
	if errors.Is(err, statelog.ErrLost) {
		return nil
	}
	return err
}

// NewClusterID returns the parameter that also marks metadata as having had its first boot.
func NewClusterID() *meta.Parameter {
	return &meta.Parameter{Name: clusterIDParameter, JSON: strconv.Quote("warren-cluster-id-" + rand.Text())}
}

// seed drops what does not outlive a restart, and defines what a first boot has.
// It is for a node that has no cluster yet, and so changes the metadata on its own.
func (b *Broker) seed(store *meta.Store) error {
	own := newMetadata(store, &standalone{store: store}, b.options.Logger)
	if err := own.submit(func() ([]meta.Change, error) { return dropTransient(&store.State), nil }, nil); err != nil {
		return err
	}
	id := NewClusterID()
	var seeded bool
	err := own.locked(func() error {
		seeded = store.Get(id.Key()) != nil && store.Count(meta.KindUser)+store.Count(meta.KindVHost) > 0
		return own.upgrade()
	})
	if err != nil || seeded {
		return err
	}
	definitions := newDefinitions(&b.options, own, b.tables, b.reconciler, new(Events))
	return definitions.Define(append([]meta.Entity{id}, b.options.FirstBoot...)...)
}

// dropTransient returns the deletions of what does not outlive a restart.
func dropTransient(state *meta.State) (changes []meta.Change) {
	for _, entity := range state.List(meta.KindQueue) {
		if !entity.(*meta.Queue).Survives() {
			changes = append(changes, meta.Change{Op: meta.Delete, Entity: entity})
		}
	}
	for _, entity := range state.List(meta.KindExchange) {
		if !entity.(*meta.Exchange).Durable {
			changes = append(changes, meta.Change{Op: meta.Delete, Entity: entity})
		}
	}
	return changes
}

// survey has the queues that were found on the disk learn their depth.
func (b *Broker) survey(copies []*localCopy) {
	defer close(b.Reporter.surveyed)
	var group errgroup.Group
	group.SetLimit(surveyParallelism)
	for _, c := range copies {
		if b.life.stopping.Load() {
			break
		}
		group.Go(func() error {
			c.current().Survey()
			return nil
		})
	}
	_ = group.Wait() // A queue reports its own failure.
}

// protect writes the parity that the last run had no time for, one queue after another.
func (b *Broker) protect(copies []*localCopy) {
	for _, c := range copies {
		if b.life.stopping.Load() {
			return
		}
		c.current().Protect()
	}
}

// shareClusterName stores a member's configured name, so that the nodes agree whatever their files say.
func (b *Broker) shareClusterName() {
	if !b.cluster.Self().isMember() || b.options.ClusterName == "" {
		return
	}
	quoted, _ := json.Marshal(b.options.ClusterName) // Any text can be written.
	if err := b.Definitions.Define(&meta.Parameter{Name: clusterNameParameter, JSON: string(quoted)}); err != nil {
		b.options.Logger.Warn("the configured cluster_name could not be given to the other nodes", "error", err)
	}
}
