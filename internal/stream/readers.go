package stream

import (
	"sync"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// Readers is those that one node's copy of a stream serves, for clients of any node. It is safe for concurrent use.
type Readers struct {
	// Overtaken hears of the messages that a reader has missed, and Failed of why one has ended. Neither blocks.
	Overtaken func(messages uint64)
	Failed    func(error)

	// Groups is for the copy that leads.
	Groups Groups

	mu sync.RWMutex
	// byToken has them by tokens of the type that a queue gives its consumers.
	byToken map[*queue.Consumer]*reader
}

// Add starts a reader. Its sink has no room until it is ready for messages, and nothing is settled with the reader.
func (rs *Readers) Add(from queue.Stream, options *queue.StreamOptions, sink queue.Sink) (*queue.Consumer, error) {
	view, err := from.OpenView()
	if err != nil {
		return nil, err
	}
	r := &reader{
		name: options.Name, view: view, sink: sink, filter: options.Filter.Compile(), overtaken: rs.Overtaken, resumes: options.Resumes, bulk: options.Bulk,
		woken: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
	}
	r.next.Store(uint64(options.From))
	token := new(queue.Consumer)
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.byToken == nil {
		rs.byToken = map[*queue.Consumer]*reader{}
	}
	rs.byToken[token] = r
	go func() {
		if err := r.run(); err != nil {
			rs.Failed(err)
		}
	}()
	return token, nil
}

// Remove stops a reader. It returns a channel that closes after the last delivery.
func (rs *Readers) Remove(token *queue.Consumer) <-chan struct{} {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.byToken[token]
	if r == nil {
		done := make(chan struct{})
		close(done)
		return done
	}
	delete(rs.byToken, token)
	close(r.stop)
	return r.done
}

// Wake says that a reader's sink may have room.
func (rs *Readers) Wake(token *queue.Consumer) {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	if r := rs.byToken[token]; r != nil {
		r.wake()
	}
}

// Progress is how far a reader has got.
type Progress struct {
	Name string
	Next segment.MessageID
	// Lag counts the committed messages from there on.
	Lag uint64
}

// Progress returns that of each reader, in no order. It does without the queue's lock.
func (rs *Readers) Progress() (all []Progress) {
	rs.mu.RLock()
	defer rs.mu.RUnlock()
	for _, r := range rs.byToken {
		next := segment.MessageID(r.next.Load())
		all = append(all, Progress{r.name, next, uint64(max(r.view.End(), next) - next)})
	}
	return all
}
