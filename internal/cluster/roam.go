package cluster

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// roamingHome is a durable log as this node's clients use it. It finds the node
// that serves it, and takes publishes and consumers along when that changes.
// It implements broker.Roamer.
type roamingHome struct {
	node    *Node
	log     segment.LogID
	label   string
	serving func()
	layout  atomic.Pointer[broker.Layout]
	// kept says that this node runs a replica for it.
	kept    atomic.Bool
	changed wake.Signal

	// sending keeps batches in order. It is held across calls to the queue, and mu never is.
	sending sync.Mutex

	mu     sync.Mutex
	route  *route
	routes uint32
	// seeker wakes the goroutine that looks for the leader, if one does. Doubted has it look once more.
	seeker  chan struct{}
	doubted bool
	// waiting counts the calls that wait for a route.
	waiting int
	ended   bool
	resends
	consumers map[*queue.Consumer]*roamingConsumer
	joined    uint64
}

// route is one stretch of one node's serving, over one link. A delivery is settled only by the route that it came by.
type route struct {
	broker.Home
	number            uint32
	node              string
	leaderEpoch, term uint64
	// peer is nil for this node.
	peer   *peer
	failed atomic.Bool
}

type roamingHomes struct {
	mu    sync.RWMutex
	byLog map[segment.LogID]*roamingHome
}

func (hs *roamingHomes) get(log segment.LogID) *roamingHome {
	hs.mu.RLock()
	defer hs.mu.RUnlock()
	return hs.byLog[log]
}

func (hs *roamingHomes) all() []*roamingHome {
	hs.mu.RLock()
	defer hs.mu.RUnlock()
	return slices.Collect(maps.Values(hs.byLog))
}

// Roam implements broker.Cluster.
func (n *Node) Roam(log segment.LogID, label string, serving func()) broker.Roamer {
	return &roamingHome{node: n, log: log, label: label, serving: serving}
}

// Bury implements broker.Cluster.
func (n *Node) Bury(log segment.LogID) { n.replicas.Forget(log) }

func (h *roamingHome) Update(layout broker.Layout) {
	if hs := &h.node.roaming; h.layout.Swap(&layout) == nil {
		hs.mu.Lock()
		if hs.byLog == nil {
			hs.byLog = map[segment.LogID]*roamingHome{}
		}
		hs.byLog[h.log] = h
		hs.mu.Unlock()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if layout.Copy == nil {
		h.drop()
	} else if layout.Version > 0 || layout.Wanted() || h.kept.Load() {
		h.keep()
	}
	h.nudge()
}

// keep and drop start and stop this node's replica. The caller holds the lock.
func (h *roamingHome) keep() {
	if slot := h.layout.Load().Copy; slot != nil && !h.ended {
		h.kept.Store(true)
		h.node.replicas.Start(h.log, slot, h)
	}
}

func (h *roamingHome) drop() {
	if h.kept.Swap(false) {
		h.node.replicas.Stop(h.log)
	}
}

// localLeaderEpoch is for a copy with no replica. One that does not serve turns out to need one.
func (h *roamingHome) localLeaderEpoch() uint64 {
	layout := h.layout.Load()
	if layout.Copy == nil || layout.Version > 0 || layout.Wanted() {
		return 0
	}
	leaderEpoch := layout.Copy.LeaderEpoch()
	if leaderEpoch == 0 {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.keep()
	}
	return leaderEpoch
}

func (h *roamingHome) End() {
	hs := &h.node.roaming
	hs.mu.Lock()
	delete(hs.byLog, h.log)
	hs.mu.Unlock()
	h.mu.Lock()
	h.ended = true
	h.drop()
	h.nudge()
	h.mu.Unlock()
	h.abandon(time.Now(), queue.ErrDeleted)
	h.cancelConsumers()
	h.changed.Raise()
}

// movable reports whether another node may come to serve the log.
func (h *roamingHome) movable() bool { return h.layout.Load().Version > 0 }

// stranded reports whether the only node with a copy is down.
func (h *roamingHome) stranded() bool {
	holders := h.layout.Load().Holders
	return len(holders) == 1 && holders[0] != h.node.id() && h.node.peers.get(holders[0]) == nil
}

func (h *roamingHome) Reachable() bool {
	holders, reached := h.layout.Load().Holders, 0
	for _, node := range holders {
		if node == h.node.id() || h.node.peers.get(node) != nil {
			reached++
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return 2*reached > len(holders) || h.route.works()
}

func (r *route) works() bool {
	if r == nil || r.failed.Load() {
		return false
	} else if r.peer == nil {
		return true
	}
	select {
	case <-r.peer.link.Done():
		return false
	default:
		return true
	}
}

func (r *route) sure() bool { return r.works() && (r.peer == nil || r.peer.contact.Load() != 0) }

// usable returns the route, if there is one, and starts to look for another if it is in doubt. The caller holds the lock.
func (h *roamingHome) usable() (*route, error) {
	switch {
	case h.ended:
		return nil, queue.ErrDeleted
	case h.route.sure() && !h.doubted:
		return h.route, nil
	case h.node.running.Err() != nil || h.node.isRemoved():
		return nil, queue.ErrClosed
	case h.stranded():
		return nil, broker.ErrNodeDown
	}
	if h.seek(); h.route.works() {
		return h.route, nil
	}
	return nil, nil
}

func (h *roamingHome) inDemand() bool { return h.waiting+len(h.flights)+len(h.consumers) > 0 }

// doubt hears that the leader may have changed.
func (h *roamingHome) doubt() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.doubted = true; h.inDemand() {
		h.seek()
		h.nudge()
	}
}

// checkRoute hears that some node's contact has changed.
func (h *roamingHome) checkRoute() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.inDemand() && !h.route.sure() {
		h.seek()
		h.nudge()
	}
}

// fail gives a route up, after an answer that says it has ended.
func (h *roamingHome) fail(r *route) {
	if !r.failed.Swap(true) {
		h.checkRoute()
	}
}

func isRouteFailure(err error) bool {
	return errors.Is(err, queue.ErrMoved) || errors.Is(err, broker.ErrNodeDown) || errors.Is(err, queue.ErrClosed)
}

func (h *roamingHome) nudge() {
	select {
	case h.seeker <- struct{}{}:
	default:
	}
}
