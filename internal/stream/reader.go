package stream

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

const (
	// These bound what a round reads before it hands its deliveries over. A connection has room for two, so one is read while the other is sent.
	roundBytes, roundMessages = 160 << 10, 2048
	// bulkFactor is how many times more bytes a bulk reader's round has.
	bulkFactor = 6
	// restAfter is how long a reader waits before it gives up its buffers.
	restAfter = 2 * time.Second
)

var (
	errStopped    = errors.New("the reader has been stopped")
	deliveryLists = sync.Pool{New: func() any { return new([]queue.Delivery) }}
)

// reader delivers one copy's committed messages to a sink, in order. Only its goroutine changes it.
type reader struct {
	name   string
	view   queue.View
	sink   queue.Sink
	filter *message.Matcher
	bulk   bool
	// overtaken hears of the messages that retention drops before the reader gets to them.
	overtaken func(messages uint64)

	// next is the first offset that it has neither delivered nor passed over. Resumes says that this was once in the stream.
	next    atomic.Uint64
	resumes bool

	woken chan struct{}
	// stop closes to end it, and done once it has made its last delivery.
	stop, done chan struct{}
}

// wake says that its sink may have room.
func (r *reader) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// run tells the sink if it ends of its own accord. Its subscription then tries again, here or elsewhere.
func (r *reader) run() error {
	defer close(r.done)
	defer r.view.Close()
	err := r.view.Read(r.follow)
	if errors.Is(err, errStopped) {
		return nil
	}
	r.sink.Cancelled()
	return err
}

func (r *reader) follow(pages *pager.Reader) error {
	rest := time.NewTimer(restAfter)
	defer rest.Stop()
	for {
		moved := r.view.Moved()
		for r.next.Load() < uint64(r.view.End()) {
			if !r.sink.Ready() {
				moved = nil
				break
			}
			progressed, err := r.round(pages)
			if err != nil {
				return err
			}
			if !progressed {
				break
			}
		}
		rest.Reset(restAfter)
		if err := r.await(moved, rest.C, pages); err != nil {
			return err
		}
	}
}

// await returns when there may be more to do.
func (r *reader) await(moved <-chan struct{}, rest <-chan time.Time, pages *pager.Reader) error {
	for {
		select {
		case <-moved:
			return nil
		case <-r.woken:
			return nil
		case <-rest:
			pages.Rest()
		case <-r.view.Stopped():
			return queue.ErrMoved
		case <-r.stop:
			return errStopped
		}
	}
}

// round goes through some messages, and reports false if there were none.
func (r *reader) round(pages *pager.Reader) (progressed bool, err error) {
	select {
	case <-r.stop:
		return false, errStopped
	default:
	}
	run, dropped, err := r.view.From(segment.MessageID(r.next.Load()))
	if err != nil || run.Len() == 0 {
		return false, err
	}
	if r.resumes && dropped > 0 {
		r.overtaken(dropped)
	}
	r.resumes = true
	if r.filter != nil {
		if run, err = pages.Skip(run, index.Search{Filter: r.filter}); err != nil {
			return false, err
		}
	}
	next, err := r.deliver(pages, run)
	r.next.Store(uint64(next))
	unreadable, err := msglog.AsLost(err)
	if unreadable.Len() > 0 {
		err = r.view.Recover(index.Run{First: next, Next: min(unreadable.Next, run.Next)})
	}
	return true, err
}

// deliver hands over what the sink has room for of a run, and returns the offset at which it stopped.
func (r *reader) deliver(pages *pager.Reader, run index.Run) (next segment.MessageID, err error) {
	list := deliveryLists.Get().(*[]queue.Delivery)
	deliveries, bytes, mostBytes, mostMessages := *list, 0, roundBytes, roundMessages
	if r.bulk {
		mostBytes, mostMessages = bulkFactor*roundBytes, 2*roundMessages
	}
	for next = run.First; next < run.Next && len(deliveries) < mostMessages && bytes < mostBytes && !pages.Laden(); next++ {
		var m *message.Message
		if m, err = r.read(pages, next); err != nil {
			break
		}
		if m == nil {
			continue
		}
		if !r.sink.Take() {
			break
		}
		// The list's spare room is zero, and filling it in place saves a copy of a large struct.
		deliveries = slices.Grow(deliveries, 1)[:len(deliveries)+1]
		d := &deliveries[len(deliveries)-1]
		d.Message = *m
		d.ID, d.Redelivered = next, m.Rejoined
		bytes += m.BodySize() + len(m.Properties)
	}
	if len(deliveries) > 0 {
		r.sink.Deliver(deliveries)
	}
	pages.Release()
	clear(deliveries)
	*list = deliveries[:0]
	deliveryLists.Put(list)
	return next, err
}

// read returns nil for a message that the filter leaves out.
func (r *reader) read(pages *pager.Reader, id segment.MessageID) (*message.Message, error) {
	if r.filter == nil {
		return pages.Read(id)
	}
	m, err := pages.ReadEnvelope(id)
	switch {
	case err != nil || !r.filter.Matches(m):
		return nil, err
	case m.Large != nil:
		return pages.Read(id)
	}
	return m, nil
}
