package cluster

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/queue"
)

// roamingConsumer is a subscription that outlasts a leader. What it held then is
// redelivered by the next, and its verdicts on those deliveries are dropped.
type roamingConsumer struct {
	home    *roamingHome
	options queue.ConsumerOptions
	sink    queue.Sink
	// shared is the sink again, if it can have a limit that it shares.
	shared    queue.SharedSink
	order     uint64
	attached  atomic.Pointer[attachment]
	withdrawn atomic.Bool

	// mu is held across calls to the queue.
	mu             sync.Mutex
	started, ended bool
	prefetch       int
}

// attachment is a consumer on one route, and implements queue.SharedSink.
type attachment struct {
	*roamingConsumer
	route *route
	token *queue.Consumer
	// delivering keeps the last delivery from coming after detach.
	delivering sync.Mutex
	detached   bool
}

func (a *attachment) Ready() bool  { return !a.withdrawn.Load() && a.sink.Ready() }
func (a *attachment) Take() bool   { return a.sink.Take() }
func (a *attachment) Shared() bool { return a.shared != nil && a.shared.Shared() }

func (a *attachment) Claim(count int) {
	if a.shared != nil {
		a.shared.Claim(count)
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
	a.sink.Deliver(deliveries)
}

func (a *attachment) Cancelled() {
	a.delivering.Lock()
	detached := a.detached
	if a.delivering.Unlock(); detached {
		return
	} else if !a.home.movable() {
		a.cancel()
	} else {
		a.home.fail(a.route) // If the queue was deleted, subscribing again finds that out.
	}
}

func (a *attachment) detach() {
	a.delivering.Lock()
	defer a.delivering.Unlock()
	a.detached = true
}

// cancel tells the client, once.
func (c *roamingConsumer) cancel() {
	if !c.withdrawn.Swap(true) {
		c.sink.Cancelled()
	}
}

// attach subscribes on a route. The caller holds the lock.
func (c *roamingConsumer) attach(r *route) (err error) {
	a := &attachment{roamingConsumer: c, route: r}
	if a.token, err = r.Consume(c.options, a); err != nil {
		return err
	}
	if c.attached.Store(a); c.started {
		r.Start(a.token, c.prefetch)
	}
	return nil
}

func (c *roamingConsumer) move(next *route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.attached.Load()
	if c.ended || old == nil || old.route.number >= next.number || c.withdrawn.Load() {
		return
	}
	old.detach()
	go old.route.Unsubscribe(old.token) // Its node may be silent.
	if c.options.CancelOnFailover || !c.home.movable() {
		c.cancel()
	} else if err := c.attach(next); isRouteFailure(err) {
		c.home.fail(next)
	} else if err != nil {
		c.cancel()
	}
}

func (h *roamingHome) Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error) {
	c, token := &roamingConsumer{home: h, options: options, sink: sink}, new(queue.Consumer)
	c.shared, _ = sink.(queue.SharedSink)
	// It is listed first, so that a new route moves it as soon as it is attached.
	c.mu.Lock()
	defer c.mu.Unlock()
	h.mu.Lock()
	if h.joined++; h.consumers == nil {
		h.consumers = map[*queue.Consumer]*roamingConsumer{}
	}
	h.consumers[token], c.order = c, h.joined
	h.mu.Unlock()
	if err := h.use(c.attach); err != nil {
		c.ended = true
		h.unlist(token)
		return nil, err
	}
	return token, nil
}

func (h *roamingHome) consumer(token *queue.Consumer) *roamingConsumer {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.consumers[token]
}

func (h *roamingHome) unlist(token *queue.Consumer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.consumers, token)
}

func (h *roamingHome) Start(token *queue.Consumer, prefetch int) {
	if c := h.consumer(token); c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.started, c.prefetch = true, prefetch
		a := c.attached.Load()
		a.route.Start(a.token, prefetch)
	}
}

func (h *roamingHome) Withdraw(token *queue.Consumer) {
	if c := h.consumer(token); c != nil {
		c.withdrawn.Store(true)
	}
}

func (h *roamingHome) Unsubscribe(token *queue.Consumer) {
	c := h.consumer(token)
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	a := c.attached.Load()
	if a.route.works() {
		a.route.Unsubscribe(a.token)
	} else {
		go a.route.Unsubscribe(a.token)
	}
	a.detach()
	h.unlist(token)
}

func (h *roamingHome) cancelConsumers() {
	h.mu.Lock()
	consumers := slices.Collect(maps.Values(h.consumers))
	h.mu.Unlock()
	for _, c := range consumers {
		c.cancel()
	}
}

func (h *roamingHome) Settle(token *queue.Consumer, held []queue.Held, outcome queue.Outcome) {
	h.mu.Lock()
	r, c := h.route, h.consumers[token]
	if h.mu.Unlock(); r == nil {
		return
	}
	if stale := func(one queue.Held) bool { return one.Route != r.number }; slices.ContainsFunc(held, stale) {
		held = slices.DeleteFunc(slices.Clone(held), stale)
	}
	var inner *queue.Consumer
	if c != nil {
		if a := c.attached.Load(); a.route == r {
			inner = a.token
		}
	}
	if len(held) > 0 {
		r.Settle(inner, held, outcome)
	}
}

// Commit fails for a delivery from an earlier leader, as the next one delivers it again.
func (h *roamingHome) Commit(held []queue.Held) error {
	h.mu.Lock()
	r, ended := h.route, h.ended
	h.mu.Unlock()
	switch {
	case ended:
		return queue.ErrDeleted
	case r == nil, slices.ContainsFunc(held, func(one queue.Held) bool { return one.Route != r.number }):
		return queue.ErrMoved
	}
	return r.Commit(held)
}

func (h *roamingHome) Wake() {
	h.mu.Lock()
	r := h.route
	if h.mu.Unlock(); r != nil {
		r.Wake()
	}
}
