// Package proxy gives this node's clients a durable queue wherever its leader is, and takes them along when that changes.
//
// A [Queue] passes each operation to the leader by a route: this node's own copy, or package
// remote's client for another node. When the route fails, it looks for the next leader and then:
//
//   - sends again, in order, the batches that have no answer yet. Each has a source and a
//     sequence number, by which the new leader drops those that its log has;
//   - subscribes each consumer again. The new leader redelivers what they held, so a settlement
//     of a delivery that came by an earlier route is dropped.
//
// Lock order: subscription.mu, Queue.sending, the leader's queue or link, attachment.delivering,
// router.mu, and then resendBuffer.mu or subscriptions.mu.
package proxy

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// Leader is a node that leads a log.
type Leader struct {
	Node string
	Term uint64
	// Epoch is its leader epoch, or zero if it has yet to serve.
	Epoch uint64
}

// Link is the state of the link to another node. Two are equal only if they are the same link.
type Link interface {
	// Linked is false once the link has ended, and InContact while the failure detector suspects the node.
	Linked() bool
	InContact() bool
}

// Cluster is how a Queue finds and reaches a leader.
type Cluster interface {
	// FindLeader asks a log's holders, and holds an election if need be. It may find none.
	FindLeader(ctx context.Context, log segment.LogID, holders []string) Leader
	// Connect returns the log as a leader serves it, or nil if that cannot be reached. The link is nil for this node.
	Connect(log segment.LogID, leader Leader) (broker.QueueHandle, Link)
	// IsUp reports whether a node is this one, or has a link to it.
	IsUp(node string) bool
	// HasLeft reports whether this node is no longer a member, and so will find no leader.
	HasLeft() bool
}

// Options are the same for all of a node's queues.
type Options struct {
	Cluster Cluster
	// Running ends when the node stops.
	Running context.Context
	// Patience is how long an operation waits for a leader.
	Patience time.Duration
}

// Queue is a durable log as this node's clients use it. It implements broker.QueueHandle, and needs SetPlacement first.
type Queue struct {
	router        router
	resends       resendBuffer
	subscriptions subscriptions
	// sending keeps batches in order across a change of route.
	sending sync.Mutex
}

// New returns a queue with no route. It looks for a leader only while a client needs one.
func New(options *Options, log segment.LogID) *Queue {
	q := new(Queue)
	q.router = router{options: options, log: log, user: q}
	return q
}

// SetPlacement says which nodes have a copy. Movable says that the log has ever been placed anew, so another node may come to serve it.
func (q *Queue) SetPlacement(holders []string, movable bool) {
	q.router.setPlacement(placement{holders, movable})
}

// LeaderChanged says that some node has begun or ceased to serve the log. It does not block.
func (q *Queue) LeaderChanged() { q.router.doubt() }

// NodesChanged says that the contact with some node has changed. It does not block.
func (q *Queue) NodesChanged() { q.router.check() }

// End fails all that waits, and cancels the consumers, as the log has been deleted.
func (q *Queue) End() {
	q.router.end()
	q.resends.abandon(time.Now(), queue.ErrDeleted)
	q.subscriptions.cancelAll()
}

// Reachable implements broker.QueueHandle.
func (q *Queue) Reachable() bool { return q.router.reachable() }

// needsRoute implements routeUser.
func (q *Queue) needsRoute() bool { return q.resends.isWaiting() || q.subscriptions.count() > 0 }

// switchTo implements routeUser.
func (q *Queue) switchTo(next *route) {
	q.sending.Lock()
	adopted := q.router.adopt(next)
	if adopted {
		for _, b := range q.resends.holdAll() {
			q.send(b, next)
		}
	}
	q.sending.Unlock()
	if adopted {
		go q.subscriptions.moveAll(next)
	}
}

// giveUp implements routeUser.
func (q *Queue) giveUp(sentBy time.Time, err error, cancelConsumers bool) {
	q.resends.abandon(sentBy, err)
	if cancelConsumers {
		q.subscriptions.cancelAll()
	}
}

func isRouteFailure(err error) bool {
	return errors.Is(err, queue.ErrMoved) || errors.Is(err, broker.ErrNodeDown) || errors.Is(err, queue.ErrClosed)
}

// routeAfterResends returns the route, if there is one, once all earlier batches have been sent on it.
func (q *Queue) routeAfterResends() (*route, error) {
	q.sending.Lock()
	defer q.sending.Unlock()
	return q.router.current()
}

// retry makes a call, and again on the next route if this one has ended.
func retry[T any](q *Queue, call func(*route) (T, error)) (result T, err error) {
	deadline := time.Now().Add(q.router.options.Patience)
	for time.Now().Before(deadline) {
		r, err := q.router.await(deadline, q.routeAfterResends)
		if err != nil {
			return result, err
		}
		if answer, err := call(r); !isRouteFailure(err) {
			return answer, err
		}
		q.router.fail(r)
	}
	return result, broker.ErrNodeDown
}

// Status implements broker.QueueHandle.
func (q *Queue) Status() (queue.Status, error) { return retry(q, (*route).Status) }

// Purge implements broker.QueueHandle.
func (q *Queue) Purge() (int, error) { return retry(q, (*route).Purge) }

// Delete implements broker.QueueHandle.
func (q *Queue) Delete(ifUnused, ifEmpty bool) (int, error) {
	return retry(q, func(r *route) (int, error) { return r.Delete(ifUnused, ifEmpty) })
}

// Inspect implements broker.QueueHandle.
func (q *Queue) Inspect(inspection broker.Inspection) (broker.Findings, error) {
	return retry(q, func(r *route) (broker.Findings, error) { return r.Inspect(inspection) })
}

// Get implements broker.QueueHandle.
func (q *Queue) Get(noAck bool, deliver func(*queue.Delivery, int)) (bool, error) {
	return retry(q, func(r *route) (bool, error) {
		return r.Get(noAck, func(d *queue.Delivery, left int) {
			d.Route = r.number
			deliver(d, left)
		})
	})
}

// Wake implements broker.QueueHandle.
func (q *Queue) Wake() {
	if r, _ := q.router.last(); r != nil {
		r.Wake()
	}
}
