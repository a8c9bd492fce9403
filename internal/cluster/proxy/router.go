package proxy

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

const (
	minSearchPause = 2 * time.Millisecond
	maxSearchPause = 500 * time.Millisecond
	// imminentPause is for a leader that is about to serve, and will say so.
	imminentPause = 100 * time.Millisecond
)

// route is one leader epoch of a log, over one link.
type route struct {
	broker.QueueHandle
	// number rises with each of a queue's routes. Deliveries are marked with it.
	number uint32
	// leader's term is guarded by the router's lock.
	leader Leader
	// link is nil for this node.
	link   Link
	failed atomic.Bool
}

// works reports whether a route may still be used. It may be nil.
func (r *route) works() bool {
	return r != nil && !r.failed.Load() && (r.link == nil || r.link.Linked())
}

// trusted reports whether a route works, and its node is not suspected.
func (r *route) trusted() bool { return r.works() && (r.link == nil || r.link.InContact()) }

type placement struct {
	holders []string
	movable bool
}

// routeUser is what a router finds routes for.
type routeUser interface {
	// needsRoute reports whether anything waits for one. It is called under the router's lock.
	needsRoute() bool
	// switchTo offers a route, which the user has the router adopt.
	switchTo(next *route)
	// giveUp fails the batches that were published by a time.
	giveUp(sentBy time.Time, err error, cancelConsumers bool)
}

// router keeps the route to one log's leader, and searches for another while that is in doubt and in demand.
type router struct {
	options   *Options
	log       segment.LogID
	user      routeUser
	placement atomic.Pointer[placement]
	// searched is raised after each round of a search.
	searched wake.Signal
	// waiting counts the calls that wait for a route.
	waiting atomic.Int32

	mu    sync.Mutex
	route *route
	// hurry cuts the search's pause short. It is nil while there is no search.
	hurry chan struct{}
	// doubted has the leader looked for once more, even if the route is trusted.
	doubted, ended bool
}

func (t *router) setPlacement(p placement) {
	t.placement.Store(&p)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hurrySearch()
}

func (t *router) movable() bool { return t.placement.Load().movable }

// stranded reports whether the only node with a copy is down.
func (t *router) stranded() bool {
	holders := t.placement.Load().holders
	return len(holders) == 1 && !t.options.Cluster.IsUp(holders[0])
}

// reachable reports whether there is a route, or enough holders are up to elect a leader.
func (t *router) reachable() bool {
	holders, up := t.placement.Load().holders, 0
	for _, node := range holders {
		if t.options.Cluster.IsUp(node) {
			up++
		}
	}
	r, _ := t.last()
	return 2*up > len(holders) || r.works()
}

// last returns the latest route, whatever its state, and whether the log has been deleted.
func (t *router) last() (r *route, ended bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.route, t.ended
}

// current returns a route that works, or nil, or why there will be none. It starts a search if the route is in doubt.
func (t *router) current() (*route, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.ended:
		return nil, queue.ErrDeleted
	case t.route.trusted() && !t.doubted:
		return t.route, nil
	case t.options.Running.Err() != nil || t.options.Cluster.HasLeft():
		return nil, queue.ErrClosed
	case t.stranded():
		return nil, broker.ErrNodeDown
	}
	t.startSearch()
	if t.route.works() {
		return t.route, nil
	}
	return nil, nil
}

// await repeats get, which ends in a call to current, until it has a route or an error.
func (t *router) await(deadline time.Time, get func() (*route, error)) (r *route, err error) {
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	found := t.searched.Await(t.options.Running, time.Until(deadline), func() bool {
		r, err = get()
		return r != nil || err != nil
	})
	switch {
	case found:
		return r, err
	case t.options.Running.Err() != nil:
		return nil, queue.ErrClosed
	}
	return nil, broker.ErrNodeDown
}

// doubt is called when the leader may have changed.
func (t *router) doubt() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.doubted = true
	if t.inDemand() {
		t.startSearch()
		t.hurrySearch()
	}
}

// check is called when the route may no longer be trusted.
func (t *router) check() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.route.trusted() && t.inDemand() {
		t.startSearch()
		t.hurrySearch()
	}
}

// fail gives a route up, after an answer that says it has ended.
func (t *router) fail(r *route) {
	if !r.failed.Swap(true) {
		t.check()
	}
}

func (t *router) end() {
	t.mu.Lock()
	t.ended = true
	t.hurrySearch()
	t.mu.Unlock()
	t.searched.Raise()
}

// adopt takes a route, unless the present one goes there already or to a later leader.
func (t *router) adopt(next *route) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.route
	if old.works() {
		same := old.leader.Epoch == next.leader.Epoch && old.link == next.link
		outdated := old.leader.Node != next.leader.Node && next.leader.Term < old.leader.Term && old.trusted()
		if same || outdated {
			old.leader.Term = max(old.leader.Term, next.leader.Term)
			return false
		}
	}
	next.number = 1
	if old != nil {
		old.failed.Store(true)
		next.number = old.number + 1
	}
	t.route = next
	return true
}

// inDemand, startSearch and hurrySearch are called with the lock held.
func (t *router) inDemand() bool { return t.waiting.Load() > 0 || t.user.needsRoute() }

func (t *router) startSearch() {
	if t.hurry == nil && !t.ended {
		t.hurry = make(chan struct{}, 1)
		go t.search(t.hurry)
	}
}

func (t *router) hurrySearch() {
	select {
	case t.hurry <- struct{}{}:
	default:
	}
}

func (t *router) search(hurry <-chan struct{}) {
	for pause := minSearchPause; ; pause = min(pause+pause/4, maxSearchPause) {
		if imminent := t.searchOnce(); imminent {
			pause = max(pause, imminentPause)
		}
		t.giveUpOverdue()
		over := t.endSearch()
		t.searched.Raise()
		if over {
			return
		}
		select {
		case <-time.After(pause):
		case <-hurry:
		case <-t.options.Running.Done():
		}
	}
}

// searchOnce reports whether some node leads, and has yet to serve.
func (t *router) searchOnce() (imminent bool) {
	t.mu.Lock()
	t.doubted = false
	t.mu.Unlock()
	cluster := t.options.Cluster
	leader := cluster.FindLeader(t.options.Running, t.log, t.placement.Load().holders)
	if leader.Epoch != 0 {
		if handle, link := cluster.Connect(t.log, leader); handle != nil {
			t.user.switchTo(&route{QueueHandle: handle, leader: leader, link: link})
		}
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if leader.Node != "" && t.route.works() && t.route.leader.Node != leader.Node {
		t.doubted = true // Another node is about to serve.
	}
	return leader.Node != ""
}

// giveUpOverdue nacks what has waited too long for a leader, and cancels the consumers of a queue that can have none.
func (t *router) giveUpOverdue() {
	r, _ := t.last()
	now, works := time.Now(), r.works()
	switch {
	case t.options.Running.Err() != nil, !works && t.options.Cluster.HasLeft():
		t.user.giveUp(now, queue.ErrClosed, false)
	case t.stranded():
		t.user.giveUp(now, broker.ErrNodeDown, true)
	case !works:
		t.user.giveUp(now.Add(-t.options.Patience), broker.ErrNodeDown, false)
	}
}

// endSearch reports whether the search is over.
func (t *router) endSearch() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.route.trusted() && !t.doubted
	if found || t.ended || t.options.Running.Err() != nil || !t.inDemand() {
		t.hurry = nil
	}
	return t.hurry == nil
}
