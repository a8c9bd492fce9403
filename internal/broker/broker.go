package broker

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// RabbitMQVersion is the release whose behaviour clients and tools may expect.
const RabbitMQVersion = "4.2.0"

// closingParallelism is how many logs are sealed at once.
const closingParallelism = 32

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
	Logins    auth.Options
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
	// Cluster is by default one that has only this node.
	Cluster Cluster
	// QueueLocator places the queues that name no way themselves: one of policy.Locators, client-local by default.
	QueueLocator string
	// ClusterName applies until one is stored. A cluster's member stores it as it boots.
	ClusterName string
	// EventVHost, unless it is empty, has the event exchange. Events and traces name the node as NodeName.
	EventVHost, NodeName string
}

// Broker is one node. It starts and stops the parts, and opens sessions on them.
type Broker struct {
	Definitions *Definitions
	Users       *auth.Directory
	Inspector   *Inspector
	Reporter    *Reporter
	Events      *Events

	options    Options
	life       *lifetime
	disk       *segment.Store
	cluster    Cluster
	metadata   *metadata
	tables     *tables
	sessions   *sessionRegistry
	copies     *localCopies
	reconciler *reconciler
	deleter    *queueDeleter
	janitor    *janitor
	replies    *replyTable
	alarms     *alarms
	exitLog    *exitLog
	verifier   *routeVerifier
}

// Open starts a broker on a data directory.
func Open(options Options) (*Broker, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Store.Logger, options.Queues.Logger = options.Logger, options.Logger
	options.DefaultQueueType = cmp.Or(options.DefaultQueueType, policy.Classic)
	if options.FS == nil {
		options.FS = vfs.OS{}
	}
	options.Store.BodyBudget = cmp.Or(options.Store.BodyBudget, bodyBudget(options.MemoryLimit))
	disk, err := segment.OpenStore(options.FS, options.Dir, options.Store)
	if err != nil {
		return nil, err
	}
	b := &Broker{options: options, disk: disk, life: newLifetime(), cluster: options.Cluster}
	if b.cluster == nil {
		b.cluster = &standalone{localQueue: b.LocalQueue}
	}
	if err = b.boot(); err != nil {
		return nil, errors.Join(err, disk.Close())
	}
	return b, nil
}

// As returns the same broker, whose events say that a user has made its changes to the definitions.
func (b *Broker) As(user string) *Broker {
	view, definitions := *b, *b.Definitions
	view.Definitions, definitions.user = &definitions, user
	return &view
}

// BeginStop tells the broker that its clients are about to be disconnected, so
// that losing its consumers does not delete an auto-delete queue.
func (b *Broker) BeginStop() { b.life.stopping.Store(true) }

// Close seals every log and releases the data directory. Sessions are closed first.
func (b *Broker) Close() error {
	defer b.exitLog.close()
	isMember := b.cluster.Self().isMember()
	b.BeginStop()
	b.life.end()
	failures := b.cluster.Close()
	b.life.wait()
	b.reconciler.drain()
	failures = errors.Join(failures, b.copies.closeAll())
	if !isMember {
		// A member has left its cluster by now, and so can change the metadata no more.
		failures = errors.Join(failures, b.janitor.sweep())
		b.reconciler.drain()
	}
	return errors.Join(failures, b.copies.destroyTransient(), b.metadata.store.Close(), b.disk.Close())
}

// Serving returns why the node takes no clients now, or nil.
func (b *Broker) Serving() error {
	switch {
	case b.life.stopping.Load():
		return ErrStopping
	case b.cluster.Paused():
		return errPaused
	}
	return nil
}

// ErrDrained is why a node that is in maintenance takes no clients.
var ErrDrained = Errorf(Disconnected, "Node was put into maintenance mode")

// SetDrained begins or ends maintenance.
func (b *Broker) SetDrained(drained bool) { b.life.drained.Store(drained) }

// InService is Serving that also fails during maintenance, when operators and links are still served.
func (b *Broker) InService() error {
	if b.life.drained.Load() {
		return ErrDrained
	}
	return b.Serving()
}

// Alarm returns why publishers are blocked, in RabbitMQ's words, or nothing.
func (b *Broker) Alarm() string { return *b.alarms.anywhere.Load() }

// OwnAlarm is Alarm without the other nodes' alarms.
func (b *Broker) OwnAlarm() string { return *b.alarms.own.Load() }

// ClusterName is what clients are told, and what federation knows the broker by: the
// stored name, or the configured one, or else one made from the cluster's random ID.
// A node's name would not do, as brokers on one host share it and a cluster's nodes do not.
func (b *Broker) ClusterName() string {
	b.tables.mu.RLock()
	defer b.tables.mu.RUnlock()
	return cmp.Or(b.tables.storedClusterName, b.options.ClusterName, b.tables.derivedClusterName)
}

// The methods below are for the cluster, which calls them on behalf of other nodes.

// LocalQueue returns this node's copy of a log, with its queue.Queue.LeaderEpoch, or nil.
func (b *Broker) LocalQueue(log segment.LogID) (QueueHandle, uint64) {
	c := b.copies.find(log)
	if c == nil {
		return nil, 0
	}
	return b.copies.handleOf(c)
}

// Usage returns this node's own counts.
func (b *Broker) Usage(vhost, user string) Usage { return b.sessions.usage(vhost, user) }

// Reply delivers a direct reply, and reports whether it may have a taker.
func (b *Broker) Reply(vhost, address string, m *message.Message) bool {
	return b.replies.send(vhost, address, m)
}

// Listening reports whether a direct reply-to address has its consumer.
func (b *Broker) Listening(vhost, address string) bool { return b.replies.hasConsumer(vhost, address) }
