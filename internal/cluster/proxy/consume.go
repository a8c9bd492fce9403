package proxy

import (
	"slices"

	"github.com/warrenmq/warren/internal/queue"
)

// Consume implements broker.QueueHandle.
func (q *Queue) Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error) {
	s := &subscription{router: &q.router, options: options, sink: sink}
	s.shared, _ = sink.(queue.SharedSink)
	// It is listed first, so that a new route moves it as soon as it is attached.
	s.mu.Lock()
	defer s.mu.Unlock()
	token := q.subscriptions.add(s)
	if _, err := retry(q, s.attach); err != nil {
		s.ended = true
		q.subscriptions.remove(token)
		return nil, err
	}
	return token, nil
}

// Start implements broker.QueueHandle.
func (q *Queue) Start(token *queue.Consumer, prefetch int) {
	if s := q.subscriptions.get(token); s != nil {
		s.start(prefetch)
	}
}

// Unsubscribe implements broker.QueueHandle.
func (q *Queue) Unsubscribe(token *queue.Consumer) {
	if s := q.subscriptions.get(token); s != nil {
		s.end()
		q.subscriptions.remove(token)
	}
}

// Settle implements broker.QueueHandle. It passes over the deliveries of an earlier leader.
func (q *Queue) Settle(token *queue.Consumer, held []queue.Held, outcome queue.Outcome) {
	r, _ := q.router.last()
	if r == nil {
		return
	}
	if slices.ContainsFunc(held, r.isFromAnother) {
		held = slices.DeleteFunc(slices.Clone(held), r.isFromAnother)
	}
	if len(held) == 0 {
		return
	}
	var tokenOnRoute *queue.Consumer
	if s := q.subscriptions.get(token); s != nil {
		if a := s.attached.Load(); a.route == r {
			tokenOnRoute = a.token
		}
	}
	r.Settle(tokenOnRoute, held, outcome)
}

// Annotate implements broker.QueueHandle. It passes over a delivery of an earlier leader.
func (q *Queue) Annotate(held queue.Held, annotations []byte) {
	if r, _ := q.router.last(); r != nil && !r.isFromAnother(held) {
		r.Annotate(held, annotations)
	}
}

func (r *route) isFromAnother(held queue.Held) bool { return held.Route != r.number }

// Commit implements broker.QueueHandle. It fails for a delivery from an earlier leader, as the next one delivers it again.
func (q *Queue) Commit(held []queue.Held) error {
	switch r, ended := q.router.last(); {
	case ended:
		return queue.ErrDeleted
	case r == nil || slices.ContainsFunc(held, r.isFromAnother):
		return queue.ErrMoved
	default:
		return r.Commit(held)
	}
}
