package broker

import (
	"errors"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/queue"
)

// maxFlights bounds a publisher's unconfirmed flushes, and so its memory when the disk hangs.
const maxFlights = 1024

// Confirmer learns the outcome of a publisher's messages, in order of tag. It must not block.
type Confirmer interface {
	// Confirmed settles every tag after the last call's, through the given one.
	// All are safe but the nacks, which are in order.
	Confirmed(through uint64, nacks []Nack)
}

// Nack is a message that a queue did not take.
type Nack struct {
	Tag uint64
	// Err is nil if a length limit refused it.
	Err error
}

// confirms puts the outcomes from many queues back in order, so that a
// cumulative ack never passes a message that is still unsynced or refused.
type confirms struct {
	report Confirmer

	mu      sync.Mutex
	landed  sync.Cond
	flights []*flight
}

// flight is the messages of one flush. Its fields are guarded by its confirms' lock.
type flight struct {
	confirms *confirms
	lastTag  uint64
	// pending counts its open receipts, and one more until it is launched.
	pending int
	nacks   []Nack
}

// receipt is the part of a flight that went to one queue in one batch.
type receipt struct {
	flight *flight
	// queue is set for a client's publishes, which are confirmed if it is deleted for good.
	queue *Queue
	tags  []tagRun
	// The tags before run, which are the first skipped positions, are past.
	run, skipped int
	refused      []Nack
}

type tagRun struct {
	first uint64
	count int
}

var (
	flightPool  = sync.Pool{New: func() any { return new(flight) }}
	receiptPool = sync.Pool{New: func() any { return new(receipt) }}
)

func newConfirms(report Confirmer) *confirms {
	c := &confirms{report: report}
	c.landed.L = &c.mu
	return c
}

func (c *confirms) begin() *flight {
	f := flightPool.Get().(*flight)
	*f = flight{confirms: c, pending: 1}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flights = append(c.flights, f)
	return f
}

func (c *confirms) launch(f *flight, lastTag uint64) {
	c.mu.Lock()
	f.lastTag = lastTag
	c.finish(f)
	c.mu.Unlock()
	c.awaitBelow(maxFlights)
}

func (c *confirms) awaitBelow(flights int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.flights) >= flights {
		c.landed.Wait()
	}
}

// finish ends one of a flight's pending parts, and reports the flights that are then complete.
func (c *confirms) finish(f *flight) {
	f.pending--
	var nacks []Nack
	var through uint64
	landed := 0
	for ; landed < len(c.flights) && c.flights[landed].pending == 0; landed++ {
		through, nacks = c.flights[landed].lastTag, append(nacks, c.flights[landed].nacks...)
		flightPool.Put(c.flights[landed])
	}
	if landed == 0 {
		return
	}
	c.flights = slices.Delete(c.flights, 0, landed)
	slices.SortFunc(nacks, compareNacks)
	c.report.Confirmed(through, slices.CompactFunc(nacks, func(a, b Nack) bool { return a.Tag == b.Tag }))
	c.landed.Broadcast()
}

// compareNacks orders by tag, with a failure before a refusal of the same message.
func compareNacks(a, b Nack) int {
	switch {
	case a.Tag != b.Tag:
		return int(a.Tag - b.Tag)
	case a.Err != nil && b.Err == nil:
		return -1
	case a.Err == nil && b.Err != nil:
		return 1
	}
	return 0
}

func (f *flight) newReceipt() *receipt {
	r := receiptPool.Get().(*receipt)
	*r = receipt{flight: f, tags: r.tags[:0]}
	f.confirms.mu.Lock()
	defer f.confirms.mu.Unlock()
	f.pending++
	return r
}

func (r *receipt) add(tag uint64) {
	if last := len(r.tags) - 1; last >= 0 && r.tags[last].first+uint64(r.tags[last].count) == tag {
		r.tags[last].count++
	} else {
		r.tags = append(r.tags, tagRun{tag, 1})
	}
}

// Refused implements queue.Receipt. Positions come in order.
func (r *receipt) Refused(position int) {
	for ; position >= r.skipped+r.tags[r.run].count; r.run++ {
		r.skipped += r.tags[r.run].count
	}
	r.refused = append(r.refused, Nack{Tag: r.tags[r.run].first + uint64(position-r.skipped)})
}

// Synced implements queue.Receipt.
func (r *receipt) Synced(err error) {
	if q := r.queue; q != nil && errors.Is(err, queue.ErrDeleted) {
		go func() { r.land(q.awaitDeletion()) }()
		return
	}
	r.land(err)
}

func (r *receipt) land(err error) {
	f, c := r.flight, r.flight.confirms
	c.mu.Lock()
	defer c.mu.Unlock()
	f.nacks = append(f.nacks, r.refused...)
	if err != nil {
		for _, run := range r.tags {
			for i := range uint64(run.count) {
				f.nacks = append(f.nacks, Nack{run.first + i, err})
			}
		}
	}
	r.flight, r.queue = nil, nil
	receiptPool.Put(r)
	c.finish(f)
}
