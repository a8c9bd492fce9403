package broker

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

// maxBatchedBytes bounds what one batcher holds before it flushes by itself.
const maxBatchedBytes = 1 << 20

// batcher gathers routed messages in a batch for each queue, and gives each message its confirm tag.
type batcher struct {
	// forwards says that the messages are safe in another queue, so a target that is deleted has not taken them.
	forwards bool
	// These go to each segment.Batch.
	mustFit, lostIfRefused, skipsDedup bool

	batches []*queueBatch
	byQueue map[*Queue]*queueBatch
	bytes   int

	// tracker is nil unless the messages are confirmed.
	tracker *confirmTracker
	lastTag uint64
	// group has the tags since the last flush.
	group *confirmGroup
	// held has those of them whose confirms wait for heldFor too.
	held    *receipt
	heldFor func() error
	// doubts has those whose confirms wait for the verifier, which only a publisher's batcher has.
	doubts   *doubts
	verifier *routeVerifier
	// A publisher's batcher counts each queue's copies in its meter, for the exchange that it is publishing to.
	meter    *Meter
	exchange *exchange
	// marker is nil unless the messages are a named producer's.
	marker *marker
}

// queueBatch is the messages for one queue.
type queueBatch struct {
	queue      *Queue
	batch      segment.Batch
	persistent bool
	receipt    *receipt
	// The last uncounted of its messages came from this exchange.
	exchange  *exchange
	uncounted int
}

var queueBatches = sync.Pool{New: func() any { return new(queueBatch) }}

func (b *batcher) confirms() bool { return b.tracker != nil }

// confirmTo has every later message's outcome reported.
func (b *batcher) confirmTo(report Confirmer) {
	b.flush()
	b.tracker = newConfirmTracker(report)
}

// add gives a message the next tag, and adds it to the batches of its queues.
func (b *batcher) add(m *message.Message, queues []*Queue, how *storage) {
	if isLarge(m) && len(queues) > 0 {
		b.addLarge(m, queues, how)
	} else {
		b.addToAll(m, queues, how)
	}
}

func (b *batcher) addLarge(m *message.Message, queues []*Queue, how *storage) {
	filed, err := fileBody(queues[0].bodies, m, len(queues))
	defer filed.Large.Release()
	if err == nil {
		b.addToAll(&filed, queues, how)
	} else if b.confirms() {
		b.nack(err)
	}
}

func (b *batcher) addToAll(m *message.Message, queues []*Queue, how *storage) {
	if b.confirms() {
		b.takeTag()
	}
	for _, q := range queues {
		if b.bytes >= maxBatchedBytes {
			b.sendAll() // The group stays open, as the message has more queues to reach.
		}
		b.addTo(q, m, how)
	}
	b.flushIfFull()
}

// addTo adds the copy of a message that one queue is to store.
func (b *batcher) addTo(q *Queue, m *message.Message, how *storage) {
	if q.holdsDelayed() {
		// There its time to live is its delay, and it keeps what it takes to be routed again.
		delayed := *m
		delayed.TTL, delayed.HasTTL = how.delay, true
		if q.deduplicates() {
			delayed.TTL = 0
		}
		delayed.Properties, delayed.Hidden = how.delayedProperties, nil
		delayed.Mandatory, delayed.RecentDeaths = how.mandatory, 0
		b.append(q, &delayed, how.persistent)
		return
	}
	persistent := how.persistent || q.definition.Type != policy.Classic
	if settings := q.settings.Load(); settings.MessageTTL.Set || settings.Queue.Keys.Group.IsSet() || m.Group != 0 {
		own := *m
		if settings.MessageTTL.Set {
			settings.MessageTTL.Bound(&own)
		}
		settings.Queue.Stamp(&own)
		b.append(q, &own, persistent)
		return
	}
	b.append(q, m, persistent)
}

// append adds a message as it is, under the last tag.
func (b *batcher) append(q *Queue, m *message.Message, persistent bool) {
	qb := b.batchFor(q)
	before := qb.batch.Size()
	if !qb.batch.Add(m) {
		b.send(qb)
		before = 0
		qb.batch.Add(m) // Its envelope has been checked, so an empty batch takes it.
	}
	if b.marker != nil {
		b.marker.note(&qb.batch.Producer)
	}
	b.bytes += qb.batch.Size() - before
	qb.persistent = qb.persistent || persistent
	if qb.exchange != b.exchange {
		b.countCopies(qb)
		qb.exchange = b.exchange
	}
	qb.uncounted++
	if b.confirms() {
		b.receiptFor(qb).add(b.lastTag)
	}
	if qb.batch.Large() != nil {
		b.send(qb) // It only points to the caller's body.
	}
}

func (b *batcher) countCopies(qb *queueBatch) {
	if qb.exchange != nil && !qb.queue.holdsDelayed() {
		b.meter.countFlow(flowKey{qb.exchange, qb.queue}, stats.Publish, qb.uncounted)
	}
	qb.exchange, qb.uncounted = nil, 0
}

func (b *batcher) batchFor(q *Queue) *queueBatch {
	if last := len(b.batches) - 1; last >= 0 && b.batches[last].queue == q {
		return b.batches[last]
	}
	if qb := b.byQueue[q]; qb != nil {
		return qb
	}
	if b.byQueue == nil {
		b.byQueue = map[*Queue]*queueBatch{}
	}
	qb := queueBatches.Get().(*queueBatch)
	qb.queue = q
	b.byQueue[q] = qb
	b.batches = append(b.batches, qb)
	return qb
}

func (b *batcher) receiptFor(qb *queueBatch) *receipt {
	if qb.receipt == nil {
		qb.receipt = b.group.newReceipt()
		if !b.forwards {
			qb.receipt.declaration = &qb.queue.declaration
		}
	}
	return qb.receipt
}

func (b *batcher) openGroup() {
	if b.group == nil {
		b.group = b.tracker.open()
	}
}

// takeTag takes the next one. It is confirmed with its group, unless a receipt says otherwise.
func (b *batcher) takeTag() {
	b.openGroup()
	b.lastTag++
}

// nack takes the next tag for a message that goes nowhere, and has it nacked.
func (b *batcher) nack(reason error) {
	b.takeTag()
	r := b.group.newReceipt()
	r.add(b.lastTag)
	r.Synced(reason)
}

// holdNextConfirm has the next tag's confirm wait for a step, and become a nack if that fails.
func (b *batcher) holdNextConfirm(step func() error) {
	b.openGroup()
	if b.held == nil {
		b.held, b.heldFor = b.group.newReceipt(), step
	}
	b.held.add(b.lastTag + 1)
}

// doubtNextRoute has the next tag's confirm wait until its route, found at a version of the tables, is known to be right.
func (b *batcher) doubtNextRoute(v *vhost, version uint64, m *message.Message, r *route) {
	b.openGroup()
	if b.doubts == nil {
		b.group.addPart()
		b.doubts = &doubts{vhost: v, group: b.group}
	}
	b.doubts.add(b.lastTag+1, version, m, r, b.verifier.reserve)
}

// send hands one batch to its queue, and leaves it empty.
func (b *batcher) send(qb *queueBatch) {
	if qb.batch.Len() > 0 {
		b.bytes -= qb.batch.Size()
		b.handOver(qb)
	}
}

// handOver changes nothing but the batch, so several may run at once.
func (b *batcher) handOver(qb *queueBatch) {
	if qb.batch.Len() == 0 {
		return
	}
	qb.batch.MustFit, qb.batch.LostIfRefused = b.mustFit, b.lostIfRefused
	qb.batch.SkipsDedup = b.skipsDedup
	b.countCopies(qb)
	qb.publish()
	qb.batch.Reset()
	qb.persistent, qb.receipt = false, nil
}

func (qb *queueBatch) publish() {
	q := qb.queue
	q.counts.events.Add(stats.Publish, qb.batch.Len())
	if qb.receipt == nil {
		q.handle.Publish(&qb.batch, qb.persistent, nil)
		return
	}
	// Nothing is confirmed into a queue that a crash could take away.
	if err := q.declaration.awaitSynced(); err != nil {
		qb.receipt.Synced(err)
		return
	}
	q.handle.Publish(&qb.batch, qb.persistent, qb.receipt)
}

func (b *batcher) sendAll() {
	b.handOverAll()
	for _, qb := range b.batches {
		qb.queue = nil
		queueBatches.Put(qb)
	}
	clear(b.batches)
	clear(b.byQueue)
	b.batches, b.bytes = b.batches[:0], 0
}

// handOverAll shares many batches among a few goroutines, so that one client's messages to many queues are not bound to one core.
func (b *batcher) handOverAll() {
	const batchesForHelper, maxHelpers = 64, 3
	helpers := min(len(b.batches)/batchesForHelper, maxHelpers)
	if helpers == 0 {
		for _, qb := range b.batches {
			b.handOver(qb)
		}
		return
	}
	var taken atomic.Int64
	work := func() {
		for next := taken.Add(1); next <= int64(len(b.batches)); next = taken.Add(1) {
			b.handOver(b.batches[next-1])
		}
	}
	inParallel(min(helpers, runtime.GOMAXPROCS(0)-1), work)
}

// inParallel runs work on the caller's goroutine, and on some more. A panic in any reaches the caller.
func inParallel(helpers int, work func()) {
	var running sync.WaitGroup
	bugs := make(chan string, helpers)
	for range helpers {
		running.Go(func() {
			defer func() {
				if bug := recover(); bug != nil {
					bugs <- fmt.Sprintf("%v\n%s", bug, debug.Stack())
				}
			}()
			work()
		})
	}
	work()
	running.Wait()
	if len(bugs) > 0 {
		panic(<-bugs)
	}
}

func (b *batcher) flushIfFull() {
	if b.bytes >= maxBatchedBytes {
		b.flush()
	}
}

// flush hands every batch to its queue, and closes the group of their tags.
func (b *batcher) flush() {
	b.sendAll()
	if held, step := b.held, b.heldFor; held != nil {
		b.held = nil
		go func() { held.Synced(step()) }()
	}
	if b.doubts != nil {
		b.verifier.hold(b.doubts)
		b.doubts = nil
	}
	if group := b.group; group != nil {
		b.group = nil
		b.tracker.close(group, b.lastTag)
	}
}

// await flushes, and waits until every message so far has been reported.
func (b *batcher) await() {
	b.flush()
	b.tracker.awaitFewerThan(1)
}
