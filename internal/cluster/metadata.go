package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication/raftcore"
)

var errParted = errors.New("this node's metadata has parted from the cluster's")

// ErrNoSuchNode reports a name that no member has.
var ErrNoSuchNode = errors.New("the cluster has no such node")

// metadata applies committed commands to the node's meta.Store, and keeps a summary of it that
// can be read with no lock. It implements consensus.StateMachine. The store's lock guards it.
type metadata struct {
	env   *env
	store *meta.Store
	// self is this node's ID.
	self string
	// onMembersChanged must not block.
	onMembersChanged func()

	summary atomic.Pointer[summary]
	// stopped is why a command could not be applied. No later one is.
	stopped error
	// parted says that the state is not the cluster's. It takes no command and no snapshot until rejoin.
	parted atomic.Bool
	// settled is an index that all nodes in contact are known to have applied.
	settled highWater
}

// summary is the metadata at one moment.
type summary struct {
	members []*meta.Node
	level   uint64
	// applied is the index of the last command, and previous that of the one before, or zero after a snapshot.
	applied, previous uint64
	// changed is the index of the last command that was not empty.
	changed uint64
	// epochs are the terms of the commands, oldest first.
	epochs []raftcore.Epoch
}

func (s *summary) timeline() raftcore.Timeline {
	return raftcore.Timeline{Epochs: s.epochs, Last: s.applied}
}

// epochsOf starts with one of term zero for all that came before the first, unless that is forgotten.
func epochsOf(state *meta.State) (epochs []raftcore.Epoch) {
	if state.Count(meta.KindEpoch) < raftcore.MaxEpochs {
		epochs = append(epochs, raftcore.Epoch{})
	}
	for _, entity := range state.List(meta.KindEpoch) {
		epochs = append(epochs, raftcore.Epoch(*entity.(*meta.Epoch)))
	}
	return epochs
}

// progressTo returns the changes with which the command of an entry begins.
func progressTo(state *meta.State, index, term uint64) (changes []meta.Change) {
	epoch := &meta.Epoch{Term: term, After: state.Applied()}
	if raftcore.IsUnique(term) && state.Get(epoch.Key()) == nil {
		if state.Count(meta.KindEpoch) >= raftcore.MaxEpochs {
			changes = append(changes, meta.Change{Op: meta.Delete, Entity: state.List(meta.KindEpoch)[0]})
		}
		changes = append(changes, meta.Change{Op: meta.Put, Entity: epoch})
	}
	return append(changes, meta.Change{Op: meta.Put, Entity: &meta.Progress{Index: index}})
}

func newMetadata(e *env, store *meta.Store, self string, onMembersChanged func()) *metadata {
	m := &metadata{env: e, store: store, self: self, onMembersChanged: onMembersChanged}
	m.summary.Store(new(summary))
	return m
}

func (m *metadata) applied() uint64 { return m.summary.Load().applied }

func (m *metadata) level() uint64 { return m.summary.Load().level }

// members is in order of ID. The caller must not change it.
func (m *metadata) members() []*meta.Node { return m.summary.Load().members }

func (m *metadata) findMember(matches func(*meta.Node) bool) *meta.Node {
	members := m.members()
	if at := slices.IndexFunc(members, matches); at >= 0 {
		return members[at]
	}
	return nil
}

// member returns nil for an ID that none has.
func (m *metadata) member(id string) *meta.Node {
	return m.findMember(func(n *meta.Node) bool { return n.ID == id })
}

func (m *metadata) memberNamed(name string) (*meta.Node, error) {
	if member := m.findMember(func(n *meta.Node) bool { return n.Name == name }); member != nil {
		return member, nil
	}
	return nil, fmt.Errorf("%w: %q", ErrNoSuchNode, name)
}

// addresses returns where the members are, by ID.
func (m *metadata) addresses() map[string]string {
	addresses := map[string]string{}
	for _, member := range m.members() {
		addresses[member.ID] = member.Address
	}
	return addresses
}

func (m *metadata) get(key meta.Key) meta.Entity {
	m.store.Lock()
	defer m.store.Unlock()
	return m.store.Get(key)
}

// hasDeparted reports whether a node has been removed, and so may not come back.
func (m *metadata) hasDeparted(id string) bool { return m.get(meta.DepartedKey(id)) != nil }

// eachQueue visits every queue, with the nodes that hold it, under the store's lock.
func (m *metadata) eachQueue(visit func(q *meta.Queue, holders []string)) {
	m.store.Lock()
	defer m.store.Unlock()
	for _, q := range m.store.List(meta.KindQueue) {
		visit(q.(*meta.Queue), m.store.PlacementOf(q).Holders)
	}
}

// Apply takes a committed command, from Raft or from the leader's push, unless the other came first.
// One that it cannot read ends the node's membership, as its metadata would part from the others'.
func (m *metadata) Apply(index, term uint64, command []byte) {
	m.store.Lock()
	defer m.store.Unlock()
	previous := m.store.Applied()
	if index <= previous || m.stopped != nil || m.parted.Load() {
		return
	}
	progress := meta.EncodeChanges(progressTo(&m.store.State, index, term))
	if err := m.store.CommitEncoded(slices.Concat(progress, command)); err != nil {
		m.stopped = fmt.Errorf("entry %d of the cluster's log cannot be applied: %w", index, err)
		m.env.leave(m.stopped)
		m.env.progress.Raise()
		return
	}
	m.summarise(previous, term, len(command) > 0)
}

// Snapshot implements consensus.StateMachine.
func (m *metadata) Snapshot() ([]byte, error) {
	m.store.Lock()
	defer m.store.Unlock()
	if m.parted.Load() {
		return nil, errParted
	}
	return m.store.Snapshot(), m.stopped
}

// CheckSnapshot implements consensus.StateMachine.
func (*metadata) CheckSnapshot(snapshot []byte) error {
	_, err := decodeSnapshot(snapshot)
	return err
}

func decodeSnapshot(snapshot []byte) ([]meta.Change, error) {
	changes, err := meta.DecodeChanges(snapshot)
	if err != nil {
		return nil, fmt.Errorf("a snapshot of the metadata: %w", err)
	}
	return changes, nil
}

// Restore implements consensus.StateMachine.
func (m *metadata) Restore(snapshot []byte) error {
	changes, err := decodeSnapshot(snapshot)
	if err != nil {
		return err
	}
	m.store.Lock()
	defer m.store.Unlock()
	isNewer := slices.ContainsFunc(changes, func(c meta.Change) bool {
		progress, is := c.Entity.(*meta.Progress)
		return is && progress.Index > m.store.Applied()
	})
	if isNewer && m.stopped == nil && !m.parted.Load() {
		m.store.Replace(append(changes, m.missedTombstones(snapshot)...))
		m.summarise(0, 0, true)
	}
	return nil
}

// missedTombstones has a node that was restored from an older copy delete the files of the queues that
// have been deleted since. It did that once before, so the cluster no longer has their tombstones.
func (m *metadata) missedTombstones(snapshot []byte) (tombstones []meta.Change) {
	next, _ := meta.Load(snapshot) // It has been decoded already.
	own := raftcore.Timeline{Epochs: epochsOf(&m.store.State), Last: m.store.Applied()}
	shared, known := own.SharedWith(raftcore.Timeline{Epochs: epochsOf(&next), Last: next.Applied()}, own.Last)
	if !known || shared < own.Last || next.Count(meta.KindEpoch) == 0 {
		return nil
	}
	for _, entity := range slices.Concat(m.store.List(meta.KindQueue), m.store.List(meta.KindExchange)) {
		log, durable := meta.DurableLog(entity)
		nextLog, _ := meta.DurableLog(next.Get(entity.Key()))
		if durable && log != nextLog && slices.Contains(m.store.PlacementOf(entity).Holders, m.self) {
			tombstones = append(tombstones, meta.Change{Op: meta.Put, Entity: &meta.Tombstone{Log: log, Node: m.self}})
		}
	}
	return tombstones
}

// part stops the state from changing, and returns it.
func (m *metadata) part() (meta.State, error) {
	m.store.Lock()
	defer m.store.Unlock()
	m.parted.Store(true)
	return meta.Load(m.store.Snapshot())
}

// rejoin durably takes the leader's state in place of one that has parted from it, even if that is the older.
func (m *metadata) rejoin(snapshot []byte) error {
	changes, err := decodeSnapshot(snapshot)
	if err != nil {
		return err
	}
	m.store.Lock()
	defer m.store.Unlock()
	m.store.Replace(changes)
	m.settled.reset()
	m.summarise(0, 0, true)
	if err = m.store.Sync(); err != nil {
		return err
	}
	m.parted.Store(false)
	return nil
}

// begin takes the store's state as the cluster's, once the node is sure which cluster that is.
func (m *metadata) begin(volatile bool, afterProposal func(*meta.Proposal)) {
	m.store.Lock()
	defer m.store.Unlock()
	m.store.SetVolatile(volatile)
	m.store.AfterProposal = afterProposal
	m.summarise(0, 0, false)
}

// setVolatile says whether the metadata is held in memory alone, and returns once the disk agrees.
func (m *metadata) setVolatile(volatile bool) error {
	m.store.Lock()
	defer m.store.Unlock()
	m.store.SetVolatile(volatile)
	return m.store.Sync()
}

// summarise follows each change to the store. Previous and term are zero unless that was a command. The caller holds its lock.
func (m *metadata) summarise(previous, term uint64, changed bool) {
	before := m.summary.Load()
	next := &summary{level: m.store.FeatureLevel(), applied: m.store.Applied(), previous: previous, changed: before.changed}
	next.epochs = before.epochs
	if previous == 0 || term != before.timeline().LastTerm() {
		next.epochs = epochsOf(&m.store.State)
	}
	if changed {
		next.changed = next.applied
	}
	for _, entity := range m.store.List(meta.KindNode) {
		next.members = append(next.members, entity.(*meta.Node))
	}
	m.summary.Store(next)
	if !slices.Equal(before.members, next.members) {
		m.onMembersChanged()
	}
	if m.store.Get(meta.DepartedKey(m.self)) != nil {
		m.env.leave(ErrRemoved)
	}
	m.env.progress.Raise()
}
