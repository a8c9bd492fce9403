package stream

import (
	"sync"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

const (
	// storePause spaces out a reader's entries in the log. A crash repeats what it acked in that time.
	storePause = 200 * time.Millisecond
	// flushPatience bounds how long a reader that is leaving waits for a leader.
	flushPatience = 2 * time.Second
)

// bookmark has the leader store a named reader's position: its first message that is not settled.
type bookmark struct {
	store func(segment.MessageID) error
	// hurry cuts a pause short.
	hurry chan struct{}

	mu        sync.Mutex
	unsettled index.Set
	// next follows the last delivery.
	next, stored segment.MessageID
	// idle is nil unless a goroutine is storing, and closes when that ends.
	idle chan struct{}
	// leaving says that the reader has been cancelled.
	leaving bool
}

func newBookmark(stored segment.MessageID, store func(segment.MessageID) error) *bookmark {
	return &bookmark{store: store, hurry: make(chan struct{}, 1), next: stored, stored: stored}
}

func (b *bookmark) noteDelivered(deliveries []queue.Delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	eachRun(len(deliveries), func(i int) segment.MessageID { return deliveries[i].ID }, b.unsettled.Add)
	b.next = deliveries[len(deliveries)-1].ID + 1
}

func (b *bookmark) noteSettled(held []queue.Held) {
	b.mu.Lock()
	defer b.mu.Unlock()
	eachRun(len(held), func(i int) segment.MessageID { return held[i].ID }, func(run index.Run) { b.unsettled.Remove(run) })
	if b.idle == nil && b.position() != b.stored {
		b.idle = make(chan struct{})
		go b.keepStoring()
	}
}

// eachRun visits the consecutive ones among some offsets together.
func eachRun(count int, offsetAt func(int) segment.MessageID, visit func(index.Run)) {
	for i := 0; i < count; {
		run := index.One(offsetAt(i))
		for i++; i < count && offsetAt(i) == run.Next; i++ {
			run.Next++
		}
		visit(run)
	}
}

// position is called with the lock held.
func (b *bookmark) position() segment.MessageID {
	if first, found := b.unsettled.Seek(0); found {
		return first.First
	}
	return b.next
}

func (b *bookmark) keepStoring() {
	var err error
	for {
		position, leaving, due := b.due(err)
		if !due {
			return
		}
		if err = b.store(position); err == nil {
			b.mu.Lock()
			b.stored = position
			b.mu.Unlock()
		}
		if !leaving {
			select {
			case <-time.After(storePause):
			case <-b.hurry:
			}
		}
	}
}

// due returns the position to store, or ends the goroutine's turn. A reader that has left is not retried for.
func (b *bookmark) due(lastErr error) (position segment.MessageID, leaving, due bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.position() == b.stored || b.leaving && lastErr != nil {
		close(b.idle)
		b.idle = nil
		return 0, false, false
	}
	return b.position(), b.leaving, true
}

// flush waits a while for the position to be stored, so that a reader who comes straight back goes on from there.
func (b *bookmark) flush() {
	b.mu.Lock()
	b.leaving = true
	idle := b.idle
	b.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case b.hurry <- struct{}{}:
	default:
	}
	select {
	case <-idle:
	case <-time.After(flushPatience):
	}
}
