package cluster

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
)

// peer is what this node has heard from another, over one link.
type peer struct {
	*mesh.Link
	// heard is its last heartbeat, which is empty until the first.
	heard atomic.Pointer[heartbeat]
	// applied is an index that it is known to have, and missed the last that it failed to take in time.
	applied, missed highWater
	// lagging says that the leader does not wait for it, until it has caught up.
	lagging atomic.Bool
	// answered is its answer to this node's last heartbeat.
	answered atomic.Pointer[termReport]
	// beatNow has the next heartbeat sent at once.
	beatNow trigger
}

// peerTable has a peer for each link. It implements consensus.Network.
type peerTable struct {
	mu   sync.RWMutex
	byID map[string]*peer
}

func newPeerTable() *peerTable { return &peerTable{byID: map[string]*peer{}} }

func (t *peerTable) add(link *mesh.Link) *peer {
	p := &peer{Link: link, beatNow: newTrigger()}
	p.heard.Store(new(heartbeat))
	p.lagging.Store(true)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byID[link.ID] = p
	return p
}

func (t *peerTable) remove(p *peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[p.ID] == p {
		delete(t.byID, p.ID)
	}
}

// get returns nil for a node that is down.
func (t *peerTable) get(id string) *peer {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byID[id]
}

func (t *peerTable) all() []*peer {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.byID))
}

// beatAll has every peer sent a heartbeat now.
func (t *peerTable) beatAll() {
	for _, p := range t.all() {
		p.beatNow.pull()
	}
}

// alarm is another node's, if any has one.
func (t *peerTable) alarm() (alarm string) {
	for _, p := range t.all() {
		alarm = max(alarm, p.heard.Load().Alarm)
	}
	return alarm
}

// To implements consensus.Network.
func (t *peerTable) To(id string) mesh.Caller {
	if p := t.get(id); p != nil {
		return p.Link
	}
	return mesh.Unreachable{}
}

// Statuses implements consensus.Network.
func (t *peerTable) Statuses() map[string]consensus.Status {
	t.mu.RLock()
	defer t.mu.RUnlock()
	statuses := make(map[string]consensus.Status, len(t.byID))
	for id, p := range t.byID {
		if p.Contact() != 0 {
			statuses[id] = p.heard.Load().Raft
		}
	}
	return statuses
}
