package proxy

import (
	"time"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// Publish implements broker.QueueHandle.
func (q *Queue) Publish(batch *segment.Batch, persistent bool, receipt queue.Receipt) {
	if !q.router.movable() {
		// No other leader could take the batch, so it is copied only to wait for the first route.
		r, err := q.routeAfterResends()
		if err != nil {
			report(receipt, nil, err)
			return
		}
		if r != nil {
			r.Publish(batch, persistent, receipt)
			return
		}
	}
	if batch.Filed() {
		q.stage(batch)
	}
	q.sending.Lock()
	// The batch is listed first, so that any later doubt about the route finds it waiting.
	b, full := q.resends.add(batch, persistent, receipt)
	r, err := q.router.current()
	if r != nil {
		b.hold()
		q.send(b, r)
	}
	q.sending.Unlock()
	if err != nil {
		q.resends.finish(b, nil, err)
	}
	b.release()
	if full {
		q.resends.awaitRoom(q.router.options.Running)
	}
}

// Stager is a leader's handle to which a filed body has to travel ahead of its batch.
type Stager interface {
	// Stage returns once it has, or has failed to. Publishing the batch is then quick.
	Stage(batch *segment.Batch)
}

// stage holds no lock, so that the queue's other publishers go on meanwhile.
func (q *Queue) stage(batch *segment.Batch) {
	r, err := q.router.await(time.Now().Add(q.router.options.Patience), q.router.current)
	if err != nil {
		return
	}
	if stager, ok := r.QueueHandle.(Stager); ok {
		stager.Stage(batch)
	}
}

// send passes one of the batch's holds to a new attempt. The caller holds sending.
func (q *Queue) send(b *keptBatch, r *route) {
	// The attempt may end before Publish has finished with the batch.
	b.hold()
	defer b.release()
	r.Publish(&b.batch, b.persistent, &attempt{queue: q, batch: b, route: r})
}

// attempt is one sending of a batch by one route. It implements queue.Receipt.
type attempt struct {
	queue   *Queue
	batch   *keptBatch
	route   *route
	refused []int
}

func (a *attempt) Refused(position int) { a.refused = append(a.refused, position) }

func (a *attempt) Synced(err error) {
	defer a.batch.release()
	if isRouteFailure(err) {
		a.queue.router.fail(a.route)
	} else {
		a.queue.resends.finish(a.batch, a.refused, err)
	}
}

func report(receipt queue.Receipt, refused []int, err error) {
	if receipt == nil {
		return
	}
	for _, position := range refused {
		receipt.Refused(position)
	}
	receipt.Synced(err)
}
