package queue

import (
	"runtime"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/dedup"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// transitPatience bounds how long a purge or a deletion waits for dead letters on their first try.
const transitPatience = time.Second

// Queue is one queue, until its leadership ends. It is safe for concurrent use, and opens its log on first use.
type Queue struct {
	log     *msglog.Log
	outlet  Outlet
	created time.Time
	cache   statusCache
	heads   headCache

	// The rest is guarded by the log's lock.
	config fsm.Config
	alarm  alarm
	keys   keyKeeper
	// warnedAt is when the log last said that there is no room for annotations.
	warnedAt time.Time
	// These are what the seal said of a stored queue that is not open yet.
	surveyed          *Status
	surveyedPositions []fsm.Position
	// driver is set once this node serves the log.
	driver *driver
}

func newQueue(log *msglog.Log, config fsm.Config, outlet Outlet) *Queue {
	q := &Queue{log: log, outlet: outlet, config: config, created: time.Now()}
	q.alarm.ring = q.ring
	q.keys = keyKeeper{log: log, expire: func(ids *index.Set) {
		if ids.Len() > 0 {
			q.apply(&fsm.KeysExpired{IDs: ids})
		}
	}}
	return q
}

// LeaderEpoch is new each time this node begins to serve the queue, and zero while it does not.
func (q *Queue) LeaderEpoch() uint64 { return q.log.LeaderEpoch() }

// isServing reports whether events should reach the machine.
func (q *Queue) isServing() bool { return q.driver != nil && q.log.Stopped() == nil }

// apply runs a turn for an event, unless the queue has stopped. It takes the lock.
func (q *Queue) apply(event fsm.Event) {
	q.log.Lock()
	defer q.log.Unlock()
	if q.isServing() {
		q.driver.run(event)
	}
}

// Publish appends a batch, which the caller may reuse afterwards. The receipt
// may be nil; it waits for a sync if the batch is persistent and the queue durable.
func (q *Queue) Publish(batch *segment.Batch, persistent bool, receipt Receipt) {
	waiting, err := q.publish(batch, persistent, receipt)
	if receipt != nil && !waiting {
		receipt.Synced(err)
	}
}

func (q *Queue) publish(batch *segment.Batch, persistent bool, receipt Receipt) (waiting bool, err error) {
	q.log.Lock()
	defer q.log.Unlock()
	if err = q.log.Serve(); err != nil {
		return false, err
	}
	published := fsm.Published{Batch: batch}
	var digests []dedup.Digest
	if q.config.Keys.Dedup.IsSet() {
		if digests, published.Repeats, err = q.findRepeats(batch); err != nil {
			return false, err
		}
	}
	if batch.Producer.Name != "" {
		if published.Repeats, err = findProduced(q.driver.state, &batch.Producer); err != nil {
			return false, err
		}
	}
	t := q.driver.beginTurn()
	defer t.end()
	return t.publish(published, digests, persistent, receipt)
}

// Consume adds a consumer, which gets nothing until Start.
func (q *Queue) Consume(options ConsumerOptions, sink Sink) (*Consumer, error) {
	q.log.Lock()
	defer q.log.Unlock()
	if err := q.log.Serve(); err != nil {
		return nil, err
	}
	if !q.driver.machine.CanSubscribe(options.Exclusive) {
		return nil, ErrExclusive
	}
	c := &Consumer{ConsumerOptions: options, sink: sink}
	c.inner = fsm.Consumer{Priority: options.Priority, NoAck: options.NoAck, Exclusive: options.Exclusive}
	q.driver.consumers[&c.inner] = c
	q.driver.run(&fsm.Subscribed{Consumer: &c.inner})
	return c, nil
}

// Start lets a consumer receive messages, or changes its prefetch.
func (q *Queue) Start(c *Consumer, prefetch int) {
	q.apply(&fsm.Started{Consumer: &c.inner, Prefetch: prefetch})
}

// Cancel removes a consumer, and returns how many are left. It gets nothing
// more, and what it holds stays held until Settle.
func (q *Queue) Cancel(c *Consumer) int {
	q.log.Lock()
	defer q.log.Unlock()
	if q.driver == nil {
		return 0
	}
	if q.isServing() {
		q.driver.run(&fsm.Cancelled{Consumer: &c.inner})
	}
	delete(q.driver.consumers, &c.inner)
	if len(q.driver.consumers) == 0 {
		q.driver.utilisation = utilisation{}
	}
	return len(q.driver.consumers)
}

// Settle ends deliveries, each of which the caller settles once. The consumer is nil for those from Get.
func (q *Queue) Settle(c *Consumer, held []Held, outcome Outcome) {
	q.log.Lock()
	defer q.log.Unlock()
	if !q.isServing() || len(held) == 0 {
		return
	}
	t := q.driver.beginTurn()
	defer t.end()
	t.settled = fsm.Settled{Held: held, Outcome: outcome}
	if c != nil {
		t.settled.Consumer = &c.inner
	}
	q.log.Touch()
	t.run(&t.settled)
}

// Wake runs a turn. It is for a sink that has room again.
func (q *Queue) Wake() { q.apply(new(fsm.Woken)) }

// Get delivers one message, with the number left, or reports that there is none. It waits for
// a cold page or a peer's copy, though the queue does not. The function is called as Sink.Deliver is.
func (q *Queue) Get(noAck bool, deliver func(d *Delivery, left int)) (bool, error) {
	q.log.Lock()
	defer q.log.Unlock()
	for {
		if err := q.log.Serve(); err != nil {
			return false, err
		}
		result := q.driver.get(noAck, deliver)
		switch {
		case result.delivered:
			return true, nil
		case result.err != nil:
			return false, result.err
		case q.log.Stopped() != nil:
		case !q.driver.machine.HasReady():
			return false, nil
		case result.roundWasFull:
			q.log.Unlocked(runtime.Gosched)
		default:
			q.log.AwaitProgress()
		}
	}
}

// Purge durably drops the messages that are ready, retrying, delayed, or held up on their
// way to another queue, and returns how many there were.
func (q *Queue) Purge() (int, error) {
	q.log.Lock()
	defer q.log.Unlock()
	q.awaitForwarding()
	if err := q.log.Serve(); err != nil {
		return 0, err
	}
	t := q.driver.beginTurn()
	t.run(new(fsm.Purged))
	count := int(t.exits[stats.Purged])
	t.end()
	if count == 0 {
		return 0, nil
	}
	return count, q.driver.writer.AwaitRemoval()
}

// AwaitDurable returns once every settlement so far is durable.
func (q *Queue) AwaitDurable() error {
	q.log.Lock()
	defer q.log.Unlock()
	if err := q.log.Serve(); err != nil {
		return err
	}
	return q.driver.writer.AwaitCommit()
}

// AwaitForwarding waits a while for the dead letters that are on their first try, so
// that a deletion does not take what a client has just rejected.
func (q *Queue) AwaitForwarding() {
	q.log.Lock()
	defer q.log.Unlock()
	q.awaitForwarding()
}

func (q *Queue) awaitForwarding() {
	if q.isServing() {
		q.log.AwaitWhile(transitPatience, q.driver.machine.HasLettersInTransit)
	}
}
