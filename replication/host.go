package replication

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

// Network is the other nodes, by ID.
type Network interface {
	Self() string
	Peers() []string
	// Contact is zero for a node that is down or silent. Otherwise it changes whenever a call may have been lost.
	Contact(node string) uint64
	// Call has the node's Host.Handle answer the request that encode appends. A bulk call delays no other.
	Call(ctx context.Context, node string, bulk bool, encode func(dst []byte) []byte) ([]byte, error)
}

// Options configure a Host.
type Options struct {
	Store   *segment.Store
	Network Network
	// LeaderEpoch is Storage.LeaderEpoch for a log that has no replica here, or zero if there is no such log.
	LeaderEpoch func(segment.LogID) uint64
	// LeaderChanged hears that a node has begun or ceased to serve a log. It must not block.
	LeaderChanged func(segment.LogID)
	// StallTime is how long a leader waits for its disk before it steps down.
	StallTime time.Duration
	// SleepAfter is how long a group is idle before it stops Raft: 2 s.
	SleepAfter time.Duration
	// SyncRate bounds the bytes per second that the node fetches, unless it is zero.
	SyncRate int64
	Logger   *slog.Logger
}

const (
	tendInterval = 250 * time.Millisecond
	// A node's death or return gives thousands of groups something to do, and none of it is urgent.
	maxChores  = 8
	maxFetches = 2
	// maxChanges is enough to keep the disk busy. More groups changing at once would only hold more memory.
	maxChanges = 32
)

// Host is one node's replicas.
type Host struct {
	Options
	self       string
	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	votes      votes
	contacts   wake.Signal
	chores     chan struct{}
	changes    chan struct{}
	fetches    chan struct{}
	limiter    *rate.Limiter
	// A node that is stopping, or whose disk hangs, stands in no election.
	stopping, stalled atomic.Bool

	mu       sync.RWMutex
	replicas map[segment.LogID]*Replica
}

// NewHost opens the node's votes.
func NewHost(options Options) (*Host, error) {
	options.SleepAfter = cmp.Or(options.SleepAfter, 2*time.Second)
	h := &Host{
		Options: options, self: options.Network.Self(), replicas: map[segment.LogID]*Replica{},
		chores: make(chan struct{}, maxChores), changes: make(chan struct{}, maxChanges), fetches: make(chan struct{}, maxFetches),
	}
	if options.SyncRate > 0 {
		h.limiter = rate.NewLimiter(rate.Limit(options.SyncRate), int(min(options.SyncRate/4+1, maxFetchBytes)))
	}
	damaged, err := h.votes.open(options.Store)
	if err != nil {
		return nil, err
	} else if damaged {
		h.Logger.Error("the replicas' votes are damaged: each replica on this node joins its group anew")
	}
	h.running, h.stop = context.WithCancel(context.Background())
	h.background.Go(h.watchDisk)
	return h, nil
}

// Keep runs a log's replica, or tells the one that runs that its plan has changed. It does not block.
func (h *Host) Keep(id segment.LogID, machine Storage, steward Steward) {
	h.mu.Lock()
	r := h.replicas[id]
	if r == nil && h.running.Err() == nil {
		r = &Replica{host: h, id: id, machine: machine, steward: steward, kicks: make(chan struct{}, 1)}
		r.ctx, r.cancel = context.WithCancel(h.running)
		h.replicas[id] = r
	}
	if h.mu.Unlock(); r != nil {
		r.kick()
	}
}

// Drop stops a log's replica, if it has one. It does not block.
func (h *Host) Drop(id segment.LogID) {
	h.mu.Lock()
	r := h.replicas[id]
	if delete(h.replicas, id); r != nil {
		r.cancel()
		h.background.Go(r.close)
	}
	h.mu.Unlock()
}

// Forget drops the vote of a log that has been deleted from this node.
func (h *Host) Forget(id segment.LogID) { h.votes.put(id, vote{}) }

func (h *Host) replica(id segment.LogID) *Replica {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.replicas[id]
}

func (h *Host) all() []*Replica {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.Collect(maps.Values(h.replicas))
}

// spawn runs work that Close waits for, unless it has been called.
func (h *Host) spawn(work func()) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.running.Err() == nil {
		h.background.Go(work)
	}
}

func (h *Host) contact(node string) uint64 {
	if node == h.self {
		return 1
	}
	return h.Network.Contact(node)
}

func (h *Host) reaches(m Member) bool { return h.contact(m.Node) != 0 }

func (h *Host) countReached(nodes []string) (count int) {
	for _, node := range nodes {
		if h.contact(node) != 0 {
			count++
		}
	}
	return count
}

// NodesChanged says that some node's contact has, or the cluster's members have.
func (h *Host) NodesChanged() {
	h.contacts.Raise()
	for _, r := range h.all() {
		r.resignIfCutOff()
		r.kick()
	}
}

// watchDisk deposes the leaders whose disk hangs. Their node would go on answering for them.
func (h *Host) watchDisk() {
	for wake.Pause(h.running, min(h.StallTime/4, 2*tendInterval)) {
		stalled := h.votes.Stalled() > h.StallTime
		for _, r := range h.all() {
			stalled = r.resignIfStalled() || stalled
		}
		h.stalled.Store(stalled)
	}
}

// HandOver passes the node's leaderships on before it stops, the busy ones first, for as long as ctx lasts.
func (h *Host) HandOver(ctx context.Context) {
	h.stopping.Store(true)
	var busy, idle []*Replica
	for _, r := range h.all() {
		if leads, awake := r.activity(); leads && awake {
			busy = append(busy, r)
		} else if leads {
			idle = append(idle, r)
		}
	}
	var group errgroup.Group
	group.SetLimit(64)
	for _, r := range append(busy, idle...) {
		if ctx.Err() == nil {
			group.Go(func() error { return r.handOver(ctx, "") })
		}
	}
	_ = group.Wait() // The others hold an election for what is left.
}

// Close stops every replica. Their machines are closed afterwards.
func (h *Host) Close() error {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	for _, r := range h.all() {
		r.close()
	}
	h.background.Wait()
	return h.votes.Close()
}
