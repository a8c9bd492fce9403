// Package broker is Warren's virtual hosts, exchanges, routing, users, policies
// and alarms. It speaks no socket: a Session is one client's view of it.
//
// Every declaration is a change to the metadata state machine, and the broker's
// own structures (view.go) follow what that applies.
//
// Lock order: the metadata store's lock, which orders changes and may be held
// across calls to queues; then Broker.mu, which guards the view and is held briefly.
package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// Options configure a broker.
type Options struct {
	// FS is the real file system by default.
	FS     vfs.FS
	Dir    string
	Logger *slog.Logger
	Store  segment.Options
	Queues msglog.Options

	// FirstBoot is defined when the data directory has no metadata yet.
	FirstBoot []meta.Entity
	// LoopbackUsers may log in only from this machine.
	LoopbackUsers []string
	// LoopbackLogin is one more user who may, for as long as they have this password.
	LoopbackLogin Credentials
	// VHostDefaults, if set, returns the users, permissions and parameters that a new virtual host starts with.
	VHostDefaults func(vhost string) []meta.Entity
	Quotas        Quotas
	// DefaultQueueType applies where neither a queue nor its virtual host names one: classic.
	DefaultQueueType string
	// ConsumerTimeout is how long a delivery may stay unacked. Zero is for ever.
	ConsumerTimeout time.Duration
	// Publishers are blocked above MemoryLimit bytes, or below DiskFreeLimit. Zero is no limit.
	MemoryLimit, DiskFreeLimit int64
	// ScrubEvery is the pause between background checks of all stored bytes. Zero is never.
	ScrubEvery time.Duration

	// CheckParameter, if set, may refuse a parameter that the broker does not act on itself. It must not call the broker.
	CheckParameter func(p *meta.Parameter, byAdministrator bool) error
	// Cluster is nil for a node on its own.
	Cluster Cluster
	// QueueLocator places the queues that name no way themselves: one of QueueLocators, client-local by default.
	QueueLocator string
	// ClusterName applies until one is stored. A cluster's member stores it as it boots.
	ClusterName string
}

// Broker is one node.
type Broker struct {
	options Options
	logger  *slog.Logger
	store   *segment.Store
	node    *msglog.Store
	meta    *meta.Store
	// cluster is set once the node is a member.
	cluster Cluster
	self    Incarnation

	// version changes whenever a route or a permission may have.
	version atomic.Uint64
	// commits counts the metadata's commands.
	commits  atomic.Uint64
	stopping atomic.Bool
	// alarm is any node's, and ownAlarm this one's.
	alarm, ownAlarm atomic.Pointer[string]

	// Changed under the metadata lock and mu together, so either is enough to read them.
	mu          sync.RWMutex
	vhosts      map[string]*vhost
	users       map[string]*user
	names       clusterNames
	localQueues map[segment.LogID]*Queue
	// departed has the counters of deleted virtual hosts, so that the totals never fall.
	departed stats.VHost

	// Guarded by the metadata lock.
	sessions map[string]*Session
	// queueCounts has each node's number of queues.
	queueCounts map[string]int
	// defunct has the queues that are shut, but still declared.
	defunct map[*Queue]struct{}
	// stored has the logs found at boot that no declaration has claimed.
	stored map[segment.LogID]bool
	booted bool
	// condemned has the shut queues whose tombstones are not durable yet.
	condemned map[segment.LogID]*queue.Slot
	// repoliced has the virtual hosts whose policies the present command changed.
	repoliced  map[*vhost]struct{}
	nextSerial uint64

	replies  replies
	removals removals
	exitLog  exitLog
	// changed is raised by each change of the metadata.
	changed wake.Signal
	churn   queueChurn

	chores chan struct{}
	done   chan struct{}
	// surveyed closes once the queues found at boot know their depth.
	surveyed   chan struct{}
	background sync.WaitGroup
}

// Open starts a broker on a data directory.
func Open(options Options) (*Broker, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Store.Logger, options.Queues.Logger = options.Logger, options.Logger
	options.DefaultQueueType = cmp.Or(options.DefaultQueueType, classic)
	if options.FS == nil {
		options.FS = vfs.OS{}
	}
	store, err := segment.OpenStore(options.FS, options.Dir, options.Store)
	if err != nil {
		return nil, err
	}
	b := &Broker{
		options: options, logger: options.Logger, store: store, node: msglog.NewStore(store, options.Queues),
		vhosts: map[string]*vhost{}, users: map[string]*user{}, sessions: map[string]*Session{},
		localQueues: map[segment.LogID]*Queue{}, queueCounts: map[string]int{}, defunct: map[*Queue]struct{}{},
		stored: map[segment.LogID]bool{}, condemned: map[segment.LogID]*queue.Slot{},
		chores: make(chan struct{}, 1), done: make(chan struct{}), surveyed: make(chan struct{}),
	}

	b.exitLog.logger = b.logger
	if err = b.boot(); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.shareClusterName()
	return b, nil
}

// BeginStop tells the broker that its clients are about to be disconnected, so
// that losing its consumers does not delete an auto-delete queue.
func (b *Broker) BeginStop() { b.stopping.Store(true) }

// Close seals every log and releases the data directory. Sessions are closed first.
func (b *Broker) Close() error {
	b.BeginStop()
	close(b.done)
	defer b.exitLog.close()
	var failures error
	if b.options.Cluster != nil {
		failures = b.options.Cluster.Close()
	}
	if b.meta == nil {
		return errors.Join(failures, b.store.Close())
	}
	b.meta.Lock()
	queues := b.allQueues()
	b.meta.Unlock()
	b.background.Wait()
	var mu sync.Mutex
	eachInParallel(queues, 32, func(q *Queue) {
		q.stopExpiry()
		if err := q.local.Load().Close(); err != nil {
			mu.Lock()
			defer mu.Unlock()
			failures = errors.Join(failures, err)
		}
	})
	if b.options.Cluster == nil && b.meta.AfterCommit != nil {
		failures = errors.Join(failures, b.bury())
	}
	for _, q := range queues {
		if q.class == segment.Transient {
			failures = errors.Join(failures, q.local.Load().Destroy())
		}
	}
	return errors.Join(failures, b.meta.Close(), b.store.Close())
}

// allQueues returns this node's queues, and includes those of delaying exchanges. The caller holds a lock on the view.
func (b *Broker) allQueues() []*Queue { return slices.Collect(maps.Values(b.localQueues)) }

func eachInParallel(queues []*Queue, workers int, action func(*Queue)) {
	var next atomic.Int64
	var group sync.WaitGroup
	for range min(workers, len(queues)) {
		group.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(queues)); i = next.Add(1) - 1 {
				action(queues[i])
			}
		})
	}
	group.Wait()
}

// Damage returns what has been found damaged or lost since the node started.
func (b *Broker) Damage() []msglog.Damage { return b.node.Damage() }
