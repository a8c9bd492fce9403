package proxy

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/queue"
)

// subscriptions is one queue's consumers on this node. The zero value has none.
type subscriptions struct {
	mu sync.Mutex
	// byToken has them by tokens of the type that a local queue gives.
	byToken map[*queue.Consumer]*subscription
	added   uint64
}

func (ss *subscriptions) add(s *subscription) (token *queue.Consumer) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.byToken == nil {
		ss.byToken = map[*queue.Consumer]*subscription{}
	}
	ss.added++
	s.order = ss.added
	token = new(queue.Consumer)
	ss.byToken[token] = s
	return token
}

func (ss *subscriptions) get(token *queue.Consumer) *subscription {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.byToken[token]
}

func (ss *subscriptions) remove(token *queue.Consumer) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	delete(ss.byToken, token)
}

func (ss *subscriptions) count() int {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return len(ss.byToken)
}

// inOrder has the oldest first, which decides the single active consumer.
func (ss *subscriptions) inOrder() []*subscription {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.SortedFunc(maps.Values(ss.byToken), func(a, b *subscription) int { return cmp.Compare(a.order, b.order) })
}

func (ss *subscriptions) moveAll(next *route) {
	for _, s := range ss.inOrder() {
		s.move(next)
	}
}

func (ss *subscriptions) cancelAll() {
	for _, s := range ss.inOrder() {
		s.cancel()
	}
}

// subscription is a consumer that outlasts a leader.
type subscription struct {
	router  *router
	options queue.ConsumerOptions
	sink    queue.Sink
	// shared is the sink again, if it can share a limit with others.
	shared   queue.SharedSink
	order    uint64
	attached atomic.Pointer[attachment]
	// withdrawn says that it takes no more deliveries.
	withdrawn atomic.Bool

	// mu is held across calls to the queue.
	mu             sync.Mutex
	started, ended bool
	prefetch       int
}

// attach subscribes on a route. The caller holds the lock.
func (s *subscription) attach(r *route) (a *attachment, err error) {
	a = &attachment{subscription: s, route: r}
	if a.token, err = r.Consume(s.options, a); err != nil {
		return nil, err
	}
	s.attached.Store(a)
	if s.started {
		r.Start(a.token, s.prefetch)
	}
	return a, nil
}

func (s *subscription) start(prefetch int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.started, s.prefetch = true, prefetch
	a := s.attached.Load()
	a.route.Start(a.token, prefetch)
}

func (s *subscription) move(next *route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.attached.Load()
	if s.ended || old == nil || old.route.number >= next.number || s.withdrawn.Load() {
		return
	}
	old.detach()
	go old.route.Unsubscribe(old.token) // Its node may be silent.
	if s.options.CancelOnFailover || !s.router.movable() {
		s.cancel()
		return
	}
	if _, err := s.attach(next); isRouteFailure(err) {
		s.router.fail(next)
	} else if err != nil {
		s.cancel()
	}
}

// cancel tells the client, once.
func (s *subscription) cancel() {
	if !s.withdrawn.Swap(true) {
		s.sink.Cancelled()
	}
}

// end returns after the last delivery.
func (s *subscription) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	a := s.attached.Load()
	if a.route.works() {
		a.route.Unsubscribe(a.token)
	} else {
		go a.route.Unsubscribe(a.token)
	}
	a.detach()
}

// attachment is a subscription on one route. It implements queue.SharedSink.
type attachment struct {
	subscription *subscription
	route        *route
	token        *queue.Consumer
	// delivering keeps the last delivery from coming after detach.
	delivering sync.Mutex
	detached   bool
}

func (a *attachment) Ready() bool {
	return !a.subscription.withdrawn.Load() && a.subscription.sink.Ready()
}

func (a *attachment) Take() bool { return a.subscription.sink.Take() }

func (a *attachment) Shared() bool {
	return a.subscription.shared != nil && a.subscription.shared.Shared()
}

func (a *attachment) Claim(count int) {
	if a.subscription.shared != nil {
		a.subscription.shared.Claim(count)
	}
}

func (a *attachment) Deliver(deliveries []queue.Delivery) {
	a.delivering.Lock()
	defer a.delivering.Unlock()
	if a.detached {
		a.Claim(-len(deliveries)) // They are from a deposed leader, and the next one has them.
		return
	}
	for i := range deliveries {
		deliveries[i].Route = a.route.number
	}
	a.subscription.sink.Deliver(deliveries)
}

func (a *attachment) Cancelled() {
	a.delivering.Lock()
	detached := a.detached
	a.delivering.Unlock()
	switch s := a.subscription; {
	case detached:
	case s.router.movable():
		s.router.fail(a.route) // If the queue was deleted, subscribing again finds that out.
	default:
		s.cancel()
	}
}

func (a *attachment) detach() {
	a.delivering.Lock()
	defer a.delivering.Unlock()
	a.detached = true
}
