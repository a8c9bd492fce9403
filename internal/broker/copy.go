package broker

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/segment"
)

// localCopy is this node's copy of a queue's log, with the steps that it has yet to
// take to match the metadata. The reconciler runs those soon after each change. So does
// whoever uses the copy first, so that nobody finds it behind a change that has been answered.
type localCopy struct {
	queue *Queue
	slot  *queue.Slot
	// readers is nil unless it is a stream's.
	readers *stream.Readers
	// stored says that it had files when the node started.
	stored bool

	// behind says that there are steps.
	behind atomic.Bool
	// running is held while steps are taken, which may be for as long as the disk hangs.
	running sync.Mutex

	mu sync.Mutex
	// steps are in order. Each stays in the list until it has been taken.
	steps []func()
}

// addStep reports whether the step is the only one, so that nobody is about to take it.
func (c *localCopy) addStep(step func()) (only bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steps = append(c.steps, step)
	c.behind.Store(true)
	return len(c.steps) == 1
}

// catchUp returns once every step so far has been taken.
func (c *localCopy) catchUp() {
	if c.behind.Load() {
		c.takeSteps()
	}
}

func (c *localCopy) takeSteps() {
	c.running.Lock()
	defer c.running.Unlock()
	for step := c.nextStep(0); step != nil; step = c.nextStep(1) {
		step()
	}
}

// nextStep drops the steps that have just been taken, and returns the next or nil.
func (c *localCopy) nextStep(taken int) func() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.steps = slices.Delete(c.steps, 0, taken)
	if len(c.steps) == 0 {
		c.behind.Store(false)
		return nil
	}
	return c.steps[0]
}

// current returns the queue that has the log now, once that has caught up.
func (c *localCopy) current() *queue.Queue {
	c.catchUp()
	return c.slot.Current()
}

// localQueue is the QueueHandle of a copy, for one stretch of serving.
type localQueue struct {
	copy    *localCopy
	served  *queue.Queue
	deleter *queueDeleter
	actions *actionRunner
}

// use returns the served queue, once that has caught up with the metadata.
func (l *localQueue) use() *queue.Queue {
	l.copy.catchUp()
	return l.served
}

func (l *localQueue) Publish(batch *segment.Batch, persistent bool, receipt queue.Receipt) {
	l.use().Publish(batch, persistent, receipt)
}

func (l *localQueue) Status() (queue.Status, error) {
	l.copy.queue.renew()
	return l.use().Status()
}

func (l *localQueue) Get(noAck bool, deliver func(*queue.Delivery, int)) (bool, error) {
	l.copy.queue.renew()
	return l.use().Get(noAck, deliver)
}

func (l *localQueue) Consume(options queue.ConsumerOptions, sink queue.Sink) (*queue.Consumer, error) {
	return l.use().Consume(options, sink)
}

func (l *localQueue) Unsubscribe(c *queue.Consumer) {
	q := l.copy.queue
	q.renew()
	left := l.use().Cancel(c)
	if left == 0 && !q.holdsDelayed() && q.definition.AutoDelete {
		l.deleter.autoDelete(q, l.served)
	}
}

func (l *localQueue) Settle(c *queue.Consumer, held []queue.Held, outcome queue.Outcome) {
	l.use().Settle(c, held, outcome)
}

func (l *localQueue) Annotate(held queue.Held, annotations []byte) {
	l.use().Annotate(held, annotations)
}

func (l *localQueue) Inspect(call Inspection) (found Findings, err error) {
	switch served := l.use(); {
	case call.PinStep != 0:
		found.Total, err = served.Pin(call.Query.Pin, call.PinStep)
	case call.Whereabouts:
		found.Leader = l.actions.nodeName
	case call.Stream.Verb == AwaitTurn:
		found.Done, err = awaitTurn(l.copy.readers, served, call.Stream.Member)
	case call.Stream.Verb != 0:
		found, err = call.Stream.run(served)
	case call.Shed != 0:
		err = served.History().Shed(call.Shed)
	case len(call.Departed) > 0:
		err = served.History().Restore(call.Departed)
	case call.Census != 0:
		found.Census, err = served.Census(call.Census)
	case call.Action.Verb == Release:
		found.Done, err = served.Release(call.Query.IDs)
		found.Skipped = max(len(call.Query.IDs)-found.Done, 0)
	case call.Action.Verb == Replay || call.Action.Verb == Erase:
		found, err = l.actions.runOnHistory(l.copy.queue, served, &call)
	case call.Action.Verb != 0:
		found, err = l.actions.run(l.copy.queue, served, &call)
	default:
		found.Page, err = served.Browse(call.Query)
	}
	if refusal, refused := errors.AsType[*Error](err); refused {
		found.Refusal, err = refusal, nil
	}
	return found, err
}

func (l *localQueue) Delete(ifUnused, ifEmpty bool) (int, error) {
	return l.deleter.deleteOnRequest(l.copy.queue, l.use(), queue.Conditions{Unused: ifUnused, Empty: ifEmpty})
}

func (l *localQueue) Start(c *queue.Consumer, prefetch int) { l.use().Start(c, prefetch) }
func (l *localQueue) Purge() (int, error)                   { return l.use().Purge() }
func (l *localQueue) Commit([]queue.Held) error             { return l.use().AwaitDurable() }
func (l *localQueue) Wake()                                 { l.use().Wake() }
func (*localQueue) Reachable() bool                         { return true }
