package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// Raft keeps this many entries behind its snapshot, and takes another once it has as many again.
const keptEntries = 4096

// group is the node's member of the metadata's Raft group.
type group struct {
	// mu is held across a restart, during which current is the halted member.
	mu      sync.Mutex
	current atomic.Pointer[member]
	closed  bool
}

// member is one run of the Raft library. Installing a snapshot starts another.
type member struct {
	*raft.Raft
	transport *transport
	cancel    context.CancelFunc
}

func (g *group) get() *member { return g.current.Load() }

func (m *member) halt() {
	m.cancel()
	_ = m.Shutdown().Error() // It only waits.
}

func (g *group) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed = true; g.get() != nil {
		g.get().halt()
	}
}

// wait returns a future's outcome. One that is still queued when Raft stops never has any.
func (m *member) wait(future raft.Future) error {
	outcome := make(chan error, 1)
	go func() { outcome <- future.Error() }()
	select {
	case err := <-outcome:
		return err
	case <-m.transport.ctx.Done():
		return raft.ErrRaftShutdown
	}
}

// raftLog passes the library's lines on at debug level: the node logs what an operator needs itself.
type raftLog struct{ node *Node }

func (l raftLog) Write(line []byte) (int, error) {
	l.node.logger.Debug("raft", "says", strings.TrimSpace(string(line)))
	return len(line), nil
}

// startRaft runs the library on the store. The caller holds the group's lock.
func (n *Node) startRaft() error {
	config, timeout := raft.DefaultConfig(), n.electionTimeout()

	config.LocalID, config.ShutdownOnRemove = raft.ServerID(n.id()), false
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = timeout, timeout, n.options.TickTime/5
	config.CommitTimeout = n.pace() / 2
	config.TrailingLogs, config.SnapshotThreshold, config.SnapshotInterval = keptEntries, keptEntries, 5*time.Second
	config.Logger = hclog.New(&hclog.LoggerOptions{Output: raftLog{n}, Level: hclog.Info, DisableTime: true})
	ctx, cancel := context.WithCancel(n.running)
	t := &transport{node: n, ctx: ctx, inbox: make(chan raft.RPC)}
	r, err := raft.NewRaft(config, machine{n}, n.store, n.store, snapshots{n.store}, t)
	if err != nil {
		cancel()
		return fmt.Errorf("starting Raft: %w", err)
	}
	m := &member{r, t, cancel}
	n.group.current.Store(m)
	n.background.Go(func() { n.followLeadership(m) })
	if timeout != never {
		m.campaign()
	}
	return nil
}

const never = 24 * 365 * time.Hour

// electionTimeout keeps a node that has lost its Raft state from standing. As it catches up it
// passes through old configurations, and in one where it was the only voter it would elect itself.
func (n *Node) electionTimeout() time.Duration {
	if who := n.store.whoami(); who.Amnesiac || who.RAM {
		return never
	}
	return n.options.TickTime / 5
}

// allowElections ends that, for a node that has caught up.
func (n *Node) allowElections() error {
	m, timeout := n.group.get(), n.electionTimeout()
	config := m.ReloadableConfig()
	if config.HeartbeatTimeout <= timeout {
		return nil
	}
	config.HeartbeatTimeout, config.ElectionTimeout = timeout, timeout
	return m.ReloadConfig(config)
}

// campaign has a follower with no recent contact stand now, with a pre-vote, and
// not after its timer: lowering the timeout wakes the library's follower loop.
func (m *member) campaign() {
	usual := m.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout, longer.ElectionTimeout = 2*usual.HeartbeatTimeout, 2*usual.ElectionTimeout
	_, _ = m.ReloadConfig(longer), m.ReloadConfig(usual) // Both are valid, as the lease is no longer than either.
}

func (n *Node) followLeadership(m *member) {
	defer n.leading.Store(false)
	for {
		select {
		case <-m.transport.ctx.Done():
			return
		case leads := <-m.LeaderCh():
			n.leading.Store(false)
			// Until the barrier, its state may lack what an earlier leader committed.
			if leads && m.wait(m.Barrier(0)) == nil {
				n.inheritLeases()
				n.leading.Store(true)

				n.logger.Info("this node now leads the cluster's metadata")
				n.pingAll()
			}
			n.progress.Raise()
		}
	}
}

// stalled reports that Raft has waited a whole tick for the disk. Its main loop
// can then neither commit nor step down, though its heartbeats would go on.
func (n *Node) stalled() bool {
	since := n.store.storingSince.Load()
	return since != nil && time.Since(*since) > n.options.TickTime
}

// surelyLeads does not take Raft's word alone, which is old after a stall or a freeze of the process.
func (n *Node) surelyLeads() bool {
	if !n.leading.Load() || n.stalled() {
		return false
	} else if n.clock() < n.answeredUntil.Load() {
		return true
	}
	total, _ := n.discNodes()
	return total == 1
}

// leader returns the ID of the node that leads, as far as this one knows.
func (n *Node) leader() string {
	m := n.group.get()
	if m == nil {
		return ""
	}
	_, id := m.LeaderWithID()
	return string(id)
}

// voters returns the members of Raft's configuration, with whether each votes.
func (n *Node) voters() map[string]bool {
	voters, m := map[string]bool{}, n.group.get()
	if m == nil {
		return voters
	}
	for _, server := range m.GetConfiguration().Configuration().Servers {
		voters[string(server.ID)] = server.Suffrage == raft.Voter
	}
	return voters
}

// handOver passes the leadership on before a stop, so that the others need not wait for a timer.
func (n *Node) handOver() {
	if !n.leading.Load() {
		return
	}
	m := n.group.get()
	for id, votes := range n.voters() {
		if p := n.peers.get(id); votes && p != nil && !p.lagging.Load() {
			_ = m.wait(m.LeadershipTransferToServer(raft.ServerID(id), raft.ServerAddress(id))) // An election is the fallback.
			return
		}
	}
}

// installSnapshot restarts Raft on a rewritten store. The library's own install
// keeps its idea of the last entry, so a follower whose log conflicts with the
// snapshot would reject the next append, and be sent the snapshot for ever.
func (n *Node) installSnapshot(request *raft.InstallSnapshotRequest, data []byte) (*raft.InstallSnapshotResponse, error) {
	g, s := &n.group, n.store
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || g.get() == nil {
		return nil, raft.ErrRaftShutdown
	}
	if term := g.get().CurrentTerm(); request.Term < term {
		return &raft.InstallSnapshotResponse{RPCHeader: request.RPCHeader, Term: term}, nil // A deposed leader restarts nothing.
	}
	g.get().halt()
	n.logger.Info("catching up from a snapshot of the metadata")
	s.Lock()
	response := &raft.InstallSnapshotResponse{RPCHeader: request.RPCHeader, Term: max(s.term, request.Term), Success: request.Term >= s.term}
	held, found := s.entry(request.LastLogIndex)
	needed := response.Success && request.LastLogIndex > s.snapshot.Index && (!found || held.Term != request.LastLogTerm)
	command := appendVote(nil, response.Term, s.voteTerm, s.vote)
	if needed {
		command = appendSnapshot(appendDelete(command, 0, ^uint64(0)), &raft.SnapshotMeta{
			Index: request.LastLogIndex, Term: request.LastLogTerm,
			Configuration: raft.DecodeConfiguration(request.Configuration), ConfigurationIndex: request.ConfigurationIndex,
		}, data)
	}
	err := s.change(command)
	s.Unlock()
	return response, errors.Join(err, n.startRaft())
}

// machine is the metadata as Raft's state machine.
type machine struct{ node *Node }

// Apply returns the index of the command before, which the leader pushes with this one.
func (m machine) Apply(log *raft.Log) any { return m.node.apply(log.Index, log.Data) }

// StoreConfiguration exists so that Raft can take a snapshot after a change of members.
func (machine) StoreConfiguration(uint64, raft.Configuration) {}

func (m machine) Snapshot() (raft.FSMSnapshot, error) {
	m.node.meta.Lock()
	defer m.node.meta.Unlock()
	return encodedState{bytes.NewReader(m.node.meta.Snapshot())}, nil
}

func (m machine) Restore(snapshot io.ReadCloser) error {
	raw, err := io.ReadAll(snapshot)
	if err != nil {
		return err
	}
	return m.node.restore(raw)
}

type encodedState struct{ *bytes.Reader }

func (s encodedState) Persist(sink raft.SnapshotSink) error {
	_, err := s.WriteTo(sink)
	return errors.Join(err, sink.Close())
}

func (encodedState) Release() {}
