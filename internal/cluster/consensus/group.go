// Package consensus is a node's member of the Raft group that orders changes to the cluster's metadata.
//
// It runs on package raftcore as the queues' groups do, with no timers of its own.
// Each node tells the others its [Status] in its heartbeats. A voter stands for
// election when no node that the failure detector trusts says that it leads, and
// a leader steps down when it no longer has such a majority that can write.
//
// The log, the vote and the latest snapshot are in a [Store], beside the node's identity.
//
// Lock order: Group.lifecycle, and then the Store's lock or the StateMachine's.
package consensus

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/replication/raftcore"
)

const (
	// The log keeps this many entries behind its snapshot, and takes another once it has as many again.
	keptEntries     = 4096
	compactInterval = 5 * time.Second
	maxBatchEntries = 64
)

var errNotRunning = errors.New("the node's member of the metadata's group is not running")

// StateMachine is what the group's commands change.
type StateMachine interface {
	// Apply takes a committed command. It is given some again, as each start of Raft goes back to the snapshot.
	Apply(index, term uint64, command []byte)
	// Snapshot returns the state, which may be ahead of what Apply has been given.
	Snapshot() ([]byte, error)
	// CheckSnapshot refuses one that Restore could not read.
	CheckSnapshot(snapshot []byte) error
	// Restore takes a snapshot, unless the state is at least as new.
	Restore(snapshot []byte) error
}

// Network is the other nodes, by ID.
type Network interface {
	To(node string) mesh.Caller
	// Statuses has the last Status heard from each other node that is in contact.
	Statuses() map[string]Status
}

// Status is what a member tells the others of itself.
type Status struct {
	Term uint64
	// Role is Follower for a member whose disk hangs, whatever Raft last made it.
	Role raftcore.Role
	// Unwritable says that its disk hangs or fails.
	Unwritable bool
}

// Options configure a Group.
type Options struct {
	Store   *Store
	Machine StateMachine
	Network Network
	// Mux is given the handlers of the other members' calls.
	Mux *mesh.Mux
	// Admit is called before a leader's entries or snapshot are looked at, and refuses them with an error. It may call Restart.
	Admit func(leader string, term uint64) error
	// OnElected is called when the node has become the leader and has applied
	// all that earlier leaders committed, just before Leading says so.
	OnElected func()
	// OnChange is called when the node's role may have changed. It must not block.
	OnChange func()
	// Pace is how often the member looks at its group, and Tick how long it waits for a disk or a vote.
	Pace, Tick time.Duration
	Logger     *slog.Logger
}

// Group is this node's member of the group. It is safe for concurrent use.
type Group struct {
	options    Options
	self       string
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	// changed is raised when what is known of the other nodes has, or this member's role.
	changed wake.Signal
	// votedAt is when it was last asked for its vote.
	votedAt atomic.Pointer[time.Time]

	// lifecycle is held across a restart, during which current is the run that has stopped.
	lifecycle sync.Mutex
	current   atomic.Pointer[run]
	running   bool
}

// run is one run of Raft. Losing an election, stepping down, failing to write and installing a snapshot each start another.
type run struct {
	*raftcore.Node
	// ready says that it leads, and has applied all that earlier leaders committed.
	ready atomic.Bool
	// applied is the last entry that it has given the state machine.
	applied atomic.Uint64
	// refusals counts the votes that its campaign has not been given.
	refusals atomic.Int64
	// misinformed says that a write has failed. The store has the change all the same, and this run does not know of it.
	misinformed atomic.Bool
}

// runStorage is the store as one run uses it.
type runStorage struct {
	*Store
	run *run
}

func (s runStorage) Append(entries []raftcore.Entry, leading bool) error {
	return s.note(s.Store.Append(entries, leading))
}

func (s runStorage) SetVote(term uint64, candidate string) error {
	return s.note(s.Store.SetVote(term, candidate))
}

func (s runStorage) note(err error) error {
	if err != nil {
		s.run.misinformed.Store(true)
	}
	return err
}

// New returns a member that has yet to Start.
func New(options Options) *Group {
	g := &Group{options: options, self: options.Store.Identity().ID}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.register(options.Mux)
	return g
}

// Start restores the store's snapshot, and takes part in the group until Close.
func (g *Group) Start() error {
	g.lifecycle.Lock()
	defer g.lifecycle.Unlock()
	if err := errors.Join(g.ctx.Err(), g.restoreSnapshot()); err != nil {
		return err
	}
	if err := g.startRaft(); err != nil {
		return err
	}
	g.background.Go(elector{g}.run)
	g.background.Go(g.compactPeriodically)
	return nil
}

func (g *Group) restoreSnapshot() error {
	var data []byte
	g.options.Store.Read(func(s *State) { data = s.Snapshot.Data })
	return g.options.Machine.Restore(data)
}

// startRaft is called with lifecycle held.
func (g *Group) startRaft() (err error) {
	r := new(run)
	options := raftcore.Options{
		ID: g.self, Storage: runStorage{g.options.Store, r}, Transport: transport{g, r}, Logger: g.options.Logger,
		MaxBatch: maxBatchEntries, IdleInterval: g.options.Pace / 2,
		OnCommit: func(entries []raftcore.Entry) { g.apply(r, entries) },
	}
	g.options.Store.Read(func(s *State) {
		options.Start = s.Snapshot
		options.LastIndex, _ = s.lastEntry()
	})
	r.Node, err = raftcore.Start(g.ctx, options)
	if err != nil {
		return err
	}
	g.current.Store(r)
	g.running = true
	g.background.Go(func() { g.followLeadership(r) })
	return nil
}

// stopRaft is called with lifecycle held.
func (g *Group) stopRaft() {
	if g.running {
		g.running = false
		g.current.Load().Stop()
	}
}

// restart replaces a run with a follower, unless that has been done.
func (g *Group) restart(r *run) {
	g.lifecycle.Lock()
	defer g.lifecycle.Unlock()
	if g.current.Load() != r || g.ctx.Err() != nil {
		return
	}
	g.stopRaft()
	if err := g.startRaft(); err != nil {
		g.options.Logger.Error("restarting the metadata's Raft failed", "error", err)
	}
	g.roleChanged()
}

// Restart durably edits the state with Raft stopped, if edit is set. The state machine is then given the snapshot and the committed commands again.
func (g *Group) Restart(edit func(*State)) (err error) {
	g.lifecycle.Lock()
	defer g.lifecycle.Unlock()
	if !g.Started() || g.ctx.Err() != nil {
		return errNotRunning
	}
	g.stopRaft()
	if edit != nil {
		err = g.options.Store.Rewrite(edit)
	}
	defer g.roleChanged()
	return errors.Join(err, g.restoreSnapshot(), g.startRaft())
}

// campaign replaces a run with one that stands in a term of its own. Raft reads its term only when it starts.
func (g *Group) campaign(r *run) (*run, error) {
	g.lifecycle.Lock()
	defer g.lifecycle.Unlock()
	if g.current.Load() != r || g.ctx.Err() != nil {
		return nil, errNotRunning
	}
	g.stopRaft()
	g.options.Store.SetTerm(raftcore.NextTerm(g.options.Store.HardState().Term) - 1)
	if err := g.startRaft(); err != nil {
		return nil, err
	}
	candidate := g.current.Load()
	return candidate, candidate.Campaign()
}

// Close stops the member. The store is closed afterwards.
func (g *Group) Close() {
	g.cancel()
	g.lifecycle.Lock()
	g.stopRaft()
	g.lifecycle.Unlock()
	g.background.Wait()
}

func (g *Group) apply(r *run, entries []raftcore.Entry) {
	for _, entry := range entries {
		if entry.Type == raftcore.EntryCommand {
			g.options.Machine.Apply(entry.Index, entry.Term, entry.Data)
		}
		r.applied.Store(entry.Index)
	}
}

func (g *Group) roleChanged() {
	g.changed.Raise()
	g.options.OnChange()
}

func (g *Group) followLeadership(r *run) {
	for {
		select {
		case <-r.Done():
			return
		case leads := <-r.LeadershipChanges():
			r.ready.Store(false)
			g.roleChanged()
			if leads {
				g.takeOffice(r)
			}
		}
	}
}

func (g *Group) takeOffice(r *run) {
	// Until the barrier, the state may lack what an earlier leader committed.
	if _, err := r.Barrier().Wait(); err != nil {
		return
	}
	g.options.OnElected()
	r.ready.Store(true)
	g.options.Logger.Info("this node now leads the cluster's metadata")
	g.roleChanged()
}

// PeersChanged says that Network.Statuses may give another answer.
func (g *Group) PeersChanged() { g.changed.Raise() }

// Started reports whether Start has been called.
func (g *Group) Started() bool { return g.current.Load() != nil }

// Stalled reports that Raft has waited a whole tick for the disk. It can then neither commit nor step down.
func (g *Group) Stalled() bool { return g.options.Store.stalledFor() > g.options.Tick }

// Status takes no lock.
func (g *Group) Status() Status {
	// The term is read first, so that a deposed leader never claims its successor's.
	status := Status{Term: g.options.Store.HardState().Term}
	stalled := g.Stalled()
	if r := g.current.Load(); r != nil && !stalled {
		status.Role = r.Role()
	}
	status.Unwritable = stalled || g.options.Store.failing.Load()
	return status
}

// Leading reports whether this node leads, and has applied all that earlier leaders committed.
// Another may have been elected meanwhile.
func (g *Group) Leading() bool {
	r := g.current.Load()
	return r != nil && r.ready.Load() && r.Role() == raftcore.Leader
}

// Leader returns the node in contact that leads in the latest term, which may be this one, or nothing.
func (g *Group) Leader() (leader string) {
	own := g.Status()
	if own.Role == raftcore.Leader {
		leader = g.self
	}
	term := own.Term
	for node, status := range g.options.Network.Statuses() {
		if status.Role == raftcore.Leader && status.Term >= term {
			leader, term = node, status.Term
		}
	}
	return leader
}

// Configuration returns the group's latest members, committed or not.
func (g *Group) Configuration() raftcore.Configuration {
	if r := g.current.Load(); r != nil {
		return r.Configuration()
	}
	return nil
}

// Propose has the leader commit a command, and returns its index once this node has applied it.
// After an error, it may or may not be committed later.
func (g *Group) Propose(command []byte) (uint64, error) {
	return g.current.Load().Propose(command).Wait()
}

// SetServer has the leader add a member, or change whether it votes.
func (g *Group) SetServer(server raftcore.Server) error {
	_, err := g.current.Load().SetServer(server).Wait()
	return err
}

// RemoveServer has the leader remove a member.
func (g *Group) RemoveServer(id string) error {
	_, err := g.current.Load().RemoveServer(id).Wait()
	return err
}

func (g *Group) compactPeriodically() {
	for wake.Pause(g.ctx, compactInterval) {
		if err := g.compact(keptEntries); err != nil {
			g.options.Logger.Debug("taking a snapshot of the metadata failed, and will be tried again", "error", err)
		}
	}
}

// compact takes a snapshot if more than keep entries have been applied since the last, and keeps that many behind it.
func (g *Group) compact(keep uint64) error {
	// A new run reads the log again from its snapshot, so none may start meanwhile.
	g.lifecycle.Lock()
	defer g.lifecycle.Unlock()
	var last uint64
	g.options.Store.Read(func(s *State) { last = s.Snapshot.Index })
	applied := g.current.Load().applied.Load()
	if applied <= last+keep {
		return nil
	}
	data, err := g.options.Machine.Snapshot()
	if err != nil {
		return err
	}
	return g.options.Store.compact(applied, data, keep)
}

// installSnapshot goes on from a leader's snapshot, with Raft stopped.
func (g *Group) installSnapshot(request *raftcore.SnapshotRequest) (response raftcore.AppendResponse, err error) {
	if err := g.options.Machine.CheckSnapshot(request.Snapshot.Data); err != nil {
		return response, err
	}
	g.lifecycle.Lock()
	defer g.lifecycle.Unlock()
	if !g.Started() || g.ctx.Err() != nil {
		return response, errNotRunning
	}
	if term := g.options.Store.HardState().Term; request.Term < term {
		return raftcore.AppendResponse{Term: term}, nil // A deposed leader restarts nothing.
	}
	g.stopRaft()
	g.options.Logger.Info("catching up from a snapshot of the metadata")
	response, err = g.options.Store.install(request)
	return response, errors.Join(err, g.restoreSnapshot(), g.startRaft())
}
