package broker

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// verifyInterval is how often a node that holds confirms looks whether it is current again.
	verifyInterval = 10 * time.Millisecond
	// maxKeptRouteBytes bounds the node's kept routes. A message without one is nacked if the tables have changed at all.
	maxKeptRouteBytes = 32 << 20
)

// routeVerifier holds the confirms of what the node routed while it was Unsure. Once the node is
// current it lets out those whose routes were right. The others are nacked, as are all that wait too long.
type routeVerifier struct {
	tables  *tables
	cluster Cluster
	life    *lifetime

	keptBytes atomic.Int64

	mu sync.Mutex
	// waiting is in order of deadline. While it has any, one goroutine runs.
	waiting []heldDoubts
}

type heldDoubts struct {
	*doubts
	deadline time.Time
}

// reserve takes memory for a kept route, if there is any left.
func (v *routeVerifier) reserve(bytes int64) bool {
	if v.keptBytes.Add(bytes) <= maxKeptRouteBytes {
		return true
	}
	v.keptBytes.Add(-bytes)
	return false
}

// hold takes over a flush's doubts.
func (v *routeVerifier) hold(d *doubts) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.waiting = append(v.waiting, heldDoubts{d, time.Now().Add(v.cluster.HoldTime())})
	if len(v.waiting) == 1 {
		go v.run()
	}
}

func (v *routeVerifier) run() {
	// Each list is taken before the node is asked, so that the answer is later than all of its messages.
	for waiting := v.dropSettled(0); len(waiting) > 0; {
		settled := v.settleDue(waiting)
		if settled == 0 {
			time.Sleep(verifyInterval)
		}
		waiting = v.dropSettled(settled)
	}
}

// dropSettled forgets the oldest, and returns the rest.
func (v *routeVerifier) dropSettled(count int) []heldDoubts {
	v.mu.Lock()
	defer v.mu.Unlock()
	clear(v.waiting[:count])
	v.waiting = v.waiting[count:]
	return v.waiting
}

// settleDue returns how many of the oldest it has settled.
func (v *routeVerifier) settleDue(waiting []heldDoubts) int {
	isCurrent := v.cluster.Certainty() == Current
	// A client that is being disconnected is first sent all its confirms.
	disconnects := v.life.stopping.Load() || v.cluster.Paused()
	finder, now := &routeFinder{tables: v.tables}, time.Now()
	for i, held := range waiting {
		if !isCurrent && !disconnects && now.Before(held.deadline) {
			return i
		}
		finder.vhost = held.vhost
		v.keptBytes.Add(-held.keptBytes())
		held.settle(func(run *doubtfulRun) bool { return isCurrent && run.agreesWith(finder) })
	}
	return len(waiting)
}

// awaitCertainty waits as a confirm would, for a caller that has yet to route. It fails if the node stays Unsure.
func (v *routeVerifier) awaitCertainty() error {
	deadline := time.Now().Add(v.cluster.HoldTime())
	for v.cluster.Certainty() == Unsure {
		if v.life.stopping.Load() || time.Now().After(deadline) {
			return errNotCurrent
		}
		time.Sleep(verifyInterval)
	}
	return nil
}
