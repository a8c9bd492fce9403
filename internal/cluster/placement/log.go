package placement

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/proxy"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// ErrChanged reports that another change to a placement came first.
var ErrChanged = fmt.Errorf("the placement has changed meanwhile: %w", replication.ErrMoved)

// Log is one durable log. It implements broker.LeaderProxy for the broker, and replication.Placement for its replica.
type Log struct {
	*proxy.Queue
	logs          *Logs
	id            segment.LogID
	label         string
	onLeaderReady func()
	layout        atomic.Pointer[broker.Layout]

	mu sync.Mutex
	// hasReplica says that this node runs one. A log that has only ever been local needs none.
	hasReplica, ended bool
}

// ID names the log's files and its group.
func (l *Log) ID() segment.LogID { return l.id }

// Layout is the latest that Update was given. The caller must not change it.
func (l *Log) Layout() *broker.Layout { return l.layout.Load() }

// Label implements replication.Placement.
func (l *Log) Label() string { return l.label }

// OnLeaderReady implements replication.Placement.
func (l *Log) OnLeaderReady() { l.onLeaderReady() }

// needsReplica reports whether a log is replicated, has been, or is meant to be.
func needsReplica(layout *broker.Layout) bool { return layout.Version > 0 || layout.Wanted() }

// Update implements broker.LeaderProxy.
func (l *Log) Update(layout broker.Layout) {
	first := l.layout.Swap(&layout) == nil
	l.SetPlacement(layout.Holders, layout.Version > 0)
	if first {
		l.logs.add(l)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if layout.Copy == nil {
		l.stopReplica()
	} else if needsReplica(&layout) || l.hasReplica {
		l.startReplica()
	}
}

// startReplica and stopReplica are called with the lock held.
func (l *Log) startReplica() {
	if storage := l.Layout().Copy; storage != nil && !l.ended {
		l.hasReplica = true
		l.logs.Replicas.Start(l.id, storage, l)
	}
}

func (l *Log) stopReplica() {
	if l.hasReplica {
		l.hasReplica = false
		l.logs.Replicas.Stop(l.id)
	}
}

// localEpoch is the leader epoch of a copy that has no replica. One that does not serve turns out to need one.
func (l *Log) localEpoch() uint64 {
	layout := l.Layout()
	if layout.Copy == nil || needsReplica(layout) {
		return 0
	}
	epoch := layout.Copy.LeaderEpoch()
	if epoch == 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.startReplica()
	}
	return epoch
}

// End implements broker.LeaderProxy.
func (l *Log) End() {
	l.logs.remove(l)
	l.mu.Lock()
	l.ended = true
	l.stopReplica()
	l.mu.Unlock()
	l.Queue.End()
}

// Delete implements broker.QueueHandle. A replicated queue needs no leader for it, unless it has a condition to check.
func (l *Log) Delete(ifUnused, ifEmpty bool) (int, error) {
	layout := l.Layout()
	if len(layout.Holders) == 1 || ifUnused || ifEmpty {
		return l.Queue.Delete(ifUnused, ifEmpty)
	}
	if l.Reachable() {
		if count, err := l.Queue.Delete(false, false); !errors.Is(err, broker.ErrNodeDown) {
			return count, err
		}
	}
	declaration := &meta.Queue{VHost: layout.VHost, Name: layout.Name, Log: l.id}
	return 0, l.logs.metadata.Propose([]meta.Change{{Op: meta.Delete, Entity: declaration}}, nil)
}

// Plan implements replication.Placement.
func (l *Log) Plan(preferred []string) replication.Plan {
	layout := l.Layout()
	isMoved := len(layout.Pinned) > 0 && !layout.Wanted() // An operator has asked for that, and it needs its messages.
	plan := replication.Plan{
		Holders: layout.Holders, Version: layout.Version, NeedsMajority: layout.Quorum,
		Manual: layout.Manual && !isMoved, BatchSize: layout.BatchSize, Current: l.logs.metadata.Fresh(),
	}
	plan.Wanted, plan.Size = choose(layout, l.logs.metadata.Members(), preferred, l.logs.peers.InContact)
	return plan
}

// SetHolders implements replication.Placement.
func (l *Log) SetHolders(version uint64, holders []string) error {
	next := l.Layout().Placement
	if next.Version != version {
		return ErrChanged
	}
	next.Holders = holders
	return l.Store(next)
}

// Store records a changed copy of the placement, unless another change has come first.
func (l *Log) Store(next meta.Placement) error {
	next.Version++
	if err := l.logs.metadata.Propose([]meta.Change{{Op: meta.Advance, Entity: &next}}, nil); err != nil {
		return err
	}
	now := l.Layout()
	if now.Version != next.Version || !slices.Equal(now.Holders, next.Holders) || !slices.Equal(now.Pinned, next.Pinned) {
		return ErrChanged
	}
	return nil
}
