package replication

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// maxHandOvers is how many leaderships a node that stops passes on at once.
const maxHandOvers = 64

// Options configure a Manager.
type Options struct {
	Store   *segment.Store
	Network Network
	Bodies  *bodytransfer.Service
	// Mux is given the handlers of the other nodes' calls.
	Mux *mesh.Mux
	// LocalEpoch is Storage.LeaderEpoch for a log that has no replica here, or zero if there is no such log.
	LocalEpoch func(segment.LogID) uint64
	// OnLeaderChange is called when some node has begun or ceased to serve a log. It must not block.
	OnLeaderChange func(segment.LogID)
	// StallTime is how long a leader waits for its disk before it steps down.
	StallTime time.Duration
	// SleepAfter is how long a group is idle before it stops Raft: 2 s by default.
	SleepAfter time.Duration
	// SyncRate bounds the bytes per second that the node fetches, unless it is zero.
	SyncRate int64
	Logger   *slog.Logger
}

// Manager runs one node's replicas.
type Manager struct {
	options Options
	tasks   *tasks
	peers   *peers
	votes   *voteLog
	limits  limits
	health  health

	mu       sync.RWMutex
	replicas map[segment.LogID]*replica
}

// NewManager opens the node's votes. It has no replica until Start is called.
func NewManager(options Options) (*Manager, error) {
	votes, err := openVoteLog(options.Store)
	if err != nil {
		return nil, err
	}
	if votes.recovery.Lost {
		options.Logger.Error("the replicas' votes are damaged: each replica on this node joins its group anew")
	}
	m := &Manager{options: options, tasks: newTasks(), votes: votes, replicas: map[segment.LogID]*replica{}}
	self := options.Network.Self()
	m.peers = &peers{
		self: self, network: options.Network, bodies: options.Bodies, loopback: options.Mux.Loopback(self), tasks: m.tasks,
		onLeaderChange: options.OnLeaderChange, largeAppends: make(slots, maxLargeAppends), started: time.Now(),
	}
	m.limits = limits{
		routine: make(slots, maxRoutineSteps), changes: make(slots, maxChanges), fetches: make(slots, maxFetches),
		fileBytes: options.Store.SegmentBytes(), sleepAfter: cmp.Or(options.SleepAfter, 2*time.Second),
	}
	if options.SyncRate > 0 {
		m.limits.fetchRate = rate.NewLimiter(rate.Limit(options.SyncRate), int(min(options.SyncRate/4+1, maxFetchBytes)))
	}
	m.register(options.Mux)
	m.tasks.start(m.watchDisk)
	return m, nil
}

// VoteRecovery says what opening the votes found.
func (m *Manager) VoteRecovery() statelog.Recovery { return m.votes.recovery }

// Start runs a log's replica, or tells the one that runs that its plan has changed. It does not block.
func (m *Manager) Start(id segment.LogID, storage Storage, placement Placement) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tasks.ctx.Err() != nil {
		return
	}
	if m.replicas[id] == nil {
		m.replicas[id] = m.newReplica(id, storage, placement)
	}
	m.replicas[id].core.env.worker.wake()
}

// Stop stops a log's replica, if it has one. It does not block.
func (m *Manager) Stop(id segment.LogID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.replicas[id]
	if r == nil || m.tasks.ctx.Err() != nil {
		return // If the manager is closing, it stops them all.
	}
	delete(m.replicas, id)
	r.cancel()
	m.tasks.start(r.core.close)
}

// Forget drops the vote of a log that has been deleted from this node.
func (m *Manager) Forget(id segment.LogID) { m.votes.put(id, vote{}) }

func (m *Manager) replica(id segment.LogID) *replica {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.replicas[id]
}

func (m *Manager) all() []*replica {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(maps.Values(m.replicas))
}

// NodesChanged says that the contact with some node has changed, or the cluster's members have.
func (m *Manager) NodesChanged() {
	m.peers.noteMeetings()
	m.peers.contactChanged.Raise()
	for _, r := range m.all() {
		if l := r.core.leader.Load(); l != nil {
			l.resignIfCutOff()
		}
		r.core.env.worker.wake()
	}
}

// Doubt durably gives every replica on this node some doubts.
func (m *Manager) Doubt(doubts Doubts) error {
	m.votes.doubtAll(doubts)
	for _, r := range m.all() {
		r.core.vote.addDoubts(doubts)
		r.core.statusChanged()
	}
	return m.votes.sync()
}

// Probe returns the statuses of some nodes' replicas of a log. It leaves out the nodes that do not answer.
func (m *Manager) Probe(ctx context.Context, id segment.LogID, nodes []string) map[string]Status {
	return m.peers.probeAll(ctx, id, nodes)
}

// LocalStatus returns that of this node's replica of a log. Unlike Probe it opens no log
// and changes nothing, so it is empty for a log that is closed, local or empty.
func (m *Manager) LocalStatus(id segment.LogID) (status Status) {
	if r := m.replica(id); r != nil {
		status, _ = r.reporter.status()
	}
	return status
}

// FindLeader returns a log's leader among its holders, with its status. If there is
// none, it holds an election where one can be won. It may return none all the same.
func (m *Manager) FindLeader(ctx context.Context, id segment.LogID, holders []string) (node string, status Status) {
	return m.peers.findLeader(ctx, id, holders)
}

// Command has a node's replica carry out a command, for as long as ctx lasts. Target is the node to hand over to.
func (m *Manager) Command(ctx context.Context, id segment.LogID, node string, command Command, target string) error {
	_, err := commandCall.Call(ctx, m.peers.to(node), forLog[commandRequest]{id, commandRequest{command, target}})
	return err
}

// watchDisk deposes the leaders whose disk hangs. Their node would go on answering for them.
func (m *Manager) watchDisk() {
	limit := m.options.StallTime
	for wake.Pause(m.tasks.ctx, min(limit/4, 2*stepInterval)) {
		stalled := m.votes.Stalled() > limit
		for _, r := range m.all() {
			v := r.core.view()
			if v.state == nil || v.state.log.Stalled() < limit {
				continue
			}
			stalled = true
			// With two voters or fewer, no other could be elected.
			if v.leader != nil && v.state.Membership().Voters() > 2 {
				m.health.diskStalled.Store(true)
				m.options.Logger.Error("the disk does not answer, so this node gives up leading a queue", "queue", r.core.env.placement.Label())
				v.state.Close()
			}
		}
		m.health.diskStalled.Store(stalled)
	}
}

// HandOver passes the node's leaderships on before it stops, the busy ones first, for as long as ctx lasts.
func (m *Manager) HandOver(ctx context.Context) {
	m.health.stopping.Store(true)
	var busy, idle []*leader
	for _, r := range m.all() {
		switch v := r.core.view(); {
		case v.leader != nil && v.awake:
			busy = append(busy, v.leader)
		case v.leader != nil:
			idle = append(idle, v.leader)
		}
	}
	var group errgroup.Group
	group.SetLimit(maxHandOvers)
	for _, l := range append(busy, idle...) {
		if ctx.Err() == nil && l.state.Err() == nil {
			group.Go(func() error { return l.handOver(ctx, "") })
		}
	}
	_ = group.Wait() // The others hold an election for what is left.
}

// Close stops every replica. Their storage is closed afterwards.
func (m *Manager) Close() error {
	m.mu.Lock()
	m.tasks.stop()
	m.mu.Unlock()
	for _, r := range m.all() {
		r.core.close()
	}
	m.tasks.running.Wait()
	return m.votes.Close()
}
