package cluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/replication"
)

const (
	minSeekPause = 2 * time.Millisecond
	maxSeekPause = 500 * time.Millisecond
)

// seek starts the search for the leader, unless it is under way. The caller holds the lock.
func (h *roamingHome) seek() {
	if h.seeker == nil && !h.ended {
		h.seeker = make(chan struct{}, 1)
		go h.seekUntilFound(h.seeker)
	}
}

func (h *roamingHome) seekUntilFound(wake chan struct{}) {
	n := h.node
	for wait := minSeekPause; ; wait = min(wait+wait/4, maxSeekPause) {
		h.mu.Lock()
		h.doubted = false
		h.mu.Unlock()
		if leader, standing := n.replicas.FindLeader(n.running, h.log, h.layout.Load().Holders); standing.LeaderEpoch != 0 {
			h.connect(leader, standing)
		} else if leader != "" {
			h.mu.Lock()
			h.doubted = h.doubted || h.route.works() && h.route.node != leader // It is about to serve.
			h.mu.Unlock()
		}
		if h.giveUpOverdue(); h.stopSeeking() {
			return
		}
		if !n.pause(wait, wake) {
			wait = 0
		}
	}
}

// giveUpOverdue nacks what has waited too long for a leader, and cancels the consumers of a queue that can have none.
func (h *roamingHome) giveUpOverdue() {
	h.mu.Lock()
	works := h.route.works()
	h.mu.Unlock()
	switch {
	case h.node.running.Err() != nil, !works && h.node.isRemoved():
		h.abandon(time.Now(), queue.ErrClosed)
	case h.stranded():
		h.abandon(time.Now(), broker.ErrNodeDown)
		h.cancelConsumers()
	case !works:
		h.abandon(time.Now().Add(-h.node.patience()), broker.ErrNodeDown)
	}
	h.changed.Raise()
}

func (h *roamingHome) stopSeeking() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended || h.node.running.Err() != nil || h.route.sure() && !h.doubted || !h.inDemand() {
		h.seeker = nil
	}
	return h.seeker == nil
}

func (h *roamingHome) newRoute(node string, standing replication.Status) *route {
	r := &route{node: node, leaderEpoch: standing.LeaderEpoch, term: standing.Term}
	if node != h.node.id() {
		if r.peer = h.node.peers.get(node); r.peer != nil {
			r.Home = &remoteHome{target: target{h.log, r.leaderEpoch}, link: func() *remoteQueues { return r.peer.remote }}
		}
	} else if b := h.node.broker.Load(); b != nil {
		if home, leaderEpoch := b.Home(h.log); leaderEpoch == r.leaderEpoch {
			r.Home = home
		}
	}
	return r
}

// connect turns to a leader, unless the route goes there already or to a later one.
func (h *roamingHome) connect(node string, standing replication.Status) {
	next := h.newRoute(node, standing)
	if next.Home == nil {
		return
	}
	h.sending.Lock()
	h.mu.Lock()
	old := h.route
	if old.works() && (old.leaderEpoch == next.leaderEpoch && old.peer == next.peer || old.node != node && next.term < old.term && old.sure()) {
		old.term = max(old.term, next.term)
		h.mu.Unlock()
		h.sending.Unlock()
		return
	} else if old != nil {
		old.failed.Store(true)
	}
	h.routes++
	h.route, next.number = next, h.routes
	flights, consumers := h.holdFlights(), slices.Collect(maps.Values(h.consumers))
	h.mu.Unlock()
	for _, f := range flights {
		h.send(f, next)
	}
	h.sending.Unlock()
	h.changed.Raise()
	// Their order decides which is the single active one.
	slices.SortFunc(consumers, func(a, b *roamingConsumer) int { return cmp.Compare(a.order, b.order) })
	go func() {
		for _, c := range consumers {
			c.move(next)
		}
	}()
}
