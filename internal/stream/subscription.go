package stream

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

const (
	// A subscription that finds no copy tries again after twice as long each time.
	minRetryPause, maxRetryPause = 2 * time.Millisecond, time.Second
	// localCheckInterval is how often one that the leader serves looks whether its own node could.
	localCheckInterval = time.Second
)

// Copy is one copy of a stream, on any node. Start says that the sink may have room.
type Copy interface {
	Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error)
	Start(c *queue.Consumer, prefetch int)
	Unsubscribe(c *queue.Consumer)
}

// Stream is a stream as one node reaches it. Its errors are queue.ErrDeleted and queue.ErrClosed if trying again is no use.
type Stream interface {
	// Local returns this node's copy, or nil if there is none that can be read now.
	Local() Copy
	Leader() Copy
	// Locate and StorePosition are calls to the leader.
	Locate(start Start, name string) (segment.MessageID, error)
	StorePosition(name string, next segment.MessageID) error
}

// Unlimited is the prefetch of a reader whose sink alone paces it. That may be given a whole round once it is ready, and settles nothing.
const Unlimited = math.MaxInt

// Request is what a reader asks for.
type Request struct {
	// Name tells an operator who it is. If Tracked is set, its position is stored under that name.
	Name    string
	Tracked bool
	Start   Start
	Filter  message.Filter
	// Bulk trades some megabytes for speed.
	Bulk bool
}

// Subscription is a client's reader. Each delivery uses a unit of its credit, which any settlement gives back.
type Subscription struct {
	stream Stream
	sink   queue.Sink
	// shared is the sink again, if it counts deliveries against a limit that others share. A reader does not obey that limit.
	shared queue.SharedSink
	// bookmark is nil unless it is tracked.
	bookmark *bookmark

	prefetch, used atomic.Int64
	// starved says that its copy waits for credit.
	starved  atomic.Bool
	attached atomic.Pointer[attachment]
	// cancelled closes when the client has gone.
	cancelled chan struct{}
	// pause is the last that came between two attachments.
	pause time.Duration

	// delivering keeps a delivery from coming after its attachment has been detached. It guards options.From and Resumes.
	delivering sync.Mutex
	options    queue.StreamOptions
}

// Subscribe finds a reader's start and a copy to serve it. It gets nothing until Start.
func Subscribe(stream Stream, request Request, sink queue.Sink) (*Subscription, error) {
	s := &Subscription{stream: stream, sink: sink, cancelled: make(chan struct{})}
	s.shared, _ = sink.(queue.SharedSink)
	s.options = queue.StreamOptions{Name: request.Name, From: request.Start.offset(), Filter: request.Filter, Bulk: request.Bulk}
	if err := s.locate(&request); err != nil {
		return nil, err
	}
	if err := s.attach(); err != nil {
		return nil, err
	}
	return s, nil
}

// locate asks the leader, unless the start is a plain offset.
func (s *Subscription) locate(request *Request) (err error) {
	name := ""
	if request.Tracked {
		name = request.Name
	} else if request.Start.Kind == AtOffset {
		return nil
	}
	if s.options.From, err = s.stream.Locate(request.Start, name); err != nil {
		return err
	}
	s.options.Resumes = true
	if request.Tracked {
		s.bookmark = newBookmark(s.options.From, func(next segment.MessageID) error { return s.stream.StorePosition(name, next) })
	}
	return nil
}

// Start lets it have so many unsettled deliveries. Zero changes nothing, as a reader always has a limit.
func (s *Subscription) Start(prefetch int) {
	if prefetch > 0 {
		s.prefetch.Store(int64(prefetch))
		s.Wake()
	}
}

// Wake says that its sink has room again.
func (s *Subscription) Wake() {
	if a := s.attached.Load(); a != nil {
		a.copy.Start(a.token, 0)
	}
}

// IsAtEnd asks the leader whether the reader has been given the last message.
func (s *Subscription) IsAtEnd() bool {
	end, err := s.stream.Locate(Start{Kind: AtNext}, "")
	s.delivering.Lock()
	defer s.delivering.Unlock()
	return err == nil && s.options.From >= end
}

// Settle ends deliveries. None comes again, but what is given back after Cancel still lies ahead of a stored position.
func (s *Subscription) Settle(held []queue.Held, outcome queue.Outcome) {
	s.used.Add(-int64(len(held)))
	if s.starved.Swap(false) {
		s.Wake()
	}
	isLeaving, givenBack := s.isCancelled(), outcome.IsReturn() || outcome == queue.Release
	if s.bookmark == nil || isLeaving && givenBack {
		return
	}
	s.bookmark.noteSettled(held)
	if isLeaving {
		s.bookmark.flush()
	}
}

// Cancel returns after the last delivery.
func (s *Subscription) Cancel() {
	s.delivering.Lock()
	if !s.isCancelled() {
		close(s.cancelled)
	}
	s.delivering.Unlock()
	if a := s.attached.Load(); a != nil {
		s.detach(a)
	}
	if s.bookmark != nil {
		s.bookmark.flush()
	}
}

func (s *Subscription) isCancelled() bool {
	select {
	case <-s.cancelled:
		return true
	default:
		return false
	}
}

// attach has the nearest copy go on from the last delivery. There is no other attachment.
func (s *Subscription) attach() error {
	if local := s.stream.Local(); local != nil && s.attachTo(local, true) == nil {
		return nil
	}
	return s.attachTo(s.stream.Leader(), false)
}

func (s *Subscription) attachTo(copy Copy, isLocal bool) (err error) {
	s.delivering.Lock()
	options := queue.ConsumerOptions{NoAck: true, CancelOnFailover: true, Stream: new(s.options)}
	s.delivering.Unlock()
	a := &attachment{subscription: s, copy: copy, isLocal: isLocal, ready: make(chan struct{})}
	defer close(a.ready)
	if a.token, err = copy.Consume(options, a); err != nil {
		a.detached = true
		return err
	}
	s.attached.Store(a)
	if s.isCancelled() {
		s.detach(a)
		return nil
	}
	s.Wake()
	if !isLocal {
		time.AfterFunc(localCheckInterval, func() { s.preferLocal(a) })
	}
	return nil
}

// detach reports whether it was the one to end an attachment.
func (s *Subscription) detach(a *attachment) bool {
	s.delivering.Lock()
	was := a.detached
	a.detached = true
	s.delivering.Unlock()
	if was {
		return false
	}
	s.attached.CompareAndSwap(a, nil)
	if a.isLocal {
		a.copy.Unsubscribe(a.token)
	} else {
		go a.copy.Unsubscribe(a.token) // Its node may be silent.
	}
	return true
}

func (s *Subscription) preferLocal(a *attachment) {
	switch {
	case s.attached.Load() != a:
	case s.stream.Local() != nil:
		s.replace(a)
	default:
		time.AfterFunc(localCheckInterval, func() { s.preferLocal(a) })
	}
}

// replace ends an attachment, and looks for the next until the stream or the client has gone.
func (s *Subscription) replace(a *attachment) {
	if !s.detach(a) {
		return
	}
	for pause := s.pauseAfter(a); ; pause = min(2*pause, maxRetryPause) {
		select {
		case <-s.cancelled:
			return
		case <-time.After(pause):
		}
		switch err := s.attach(); {
		case err == nil, errors.Is(err, queue.ErrClosed):
			return
		case errors.Is(err, queue.ErrDeleted):
			s.sink.Cancelled()
			return
		}
	}
}

// pauseAfter keeps a copy whose disk fails at every read from being tried at full speed. Only the goroutine that replaces calls it.
func (s *Subscription) pauseAfter(a *attachment) time.Duration {
	if a.delivered {
		s.pause = 0
	}
	s.pause = min(max(2*s.pause, minRetryPause), maxRetryPause)
	return s.pause
}

// attachment is a subscription on one copy. It implements queue.SharedSink, by which another node reserves the credit ahead.
type attachment struct {
	subscription *Subscription
	copy         Copy
	isLocal      bool
	token        *queue.Consumer
	// ready closes once the token is set, or there will be none.
	ready chan struct{}
	// The subscription's lock guards these.
	detached, delivered bool
}

func (s *Subscription) hasCredit() bool { return s.used.Load() < s.prefetch.Load() }

func (a *attachment) Ready() bool {
	s := a.subscription
	if !s.hasCredit() {
		s.starved.Store(true)
	}
	return s.hasCredit() && s.sink.Ready()
}

func (a *attachment) Take() bool {
	s := a.subscription
	if prefetch := s.prefetch.Load(); prefetch != Unlimited && s.used.Add(1) > prefetch {
		s.used.Add(-1)
		return false
	}
	return true
}

func (a *attachment) Shared() bool { return a.subscription.prefetch.Load() != Unlimited }

func (a *attachment) Claim(count int) {
	s := a.subscription
	s.used.Add(int64(count))
	if count < 0 && s.starved.Swap(false) {
		go s.Wake() // The caller may hold a lock of the copy's.
	}
}

func (a *attachment) Deliver(deliveries []queue.Delivery) {
	s := a.subscription
	s.delivering.Lock()
	defer s.delivering.Unlock()
	if a.detached || s.isCancelled() {
		a.Claim(-len(deliveries))
		return
	}
	a.delivered = true
	s.options.From, s.options.Resumes = deliveries[len(deliveries)-1].ID+1, true
	if s.bookmark != nil {
		s.bookmark.noteDelivered(deliveries)
	}
	if s.shared != nil {
		s.shared.Claim(len(deliveries))
	}
	s.sink.Deliver(deliveries)
}

func (a *attachment) Cancelled() {
	go func() {
		<-a.ready
		a.subscription.replace(a)
	}()
}
