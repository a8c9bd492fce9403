package broker

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/queue"
)

// maxOpenGroups bounds a publisher's unconfirmed flushes, and so its memory when the disk hangs.
const maxOpenGroups = 1024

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

// confirmTracker puts the outcomes from many queues back in order, so that a
// cumulative ack never passes a message that is still unsynced or refused.
type confirmTracker struct {
	report Confirmer

	mu       sync.Mutex
	reported sync.Cond
	// groups are those that have yet to be reported, in order of tag.
	groups []*confirmGroup
}

// confirmGroup is the tags of one flush. Its tracker's lock guards it.
type confirmGroup struct {
	tracker *confirmTracker
	lastTag uint64
	// pending counts its receipts and doubts that have no answer yet, and one more until it is closed.
	pending int
	nacks   []Nack
}

// receipt is the tags of a group that went to one queue in one batch. It implements queue.Receipt.
type receipt struct {
	group *confirmGroup
	// declaration is the queue's, for a client's publishes. Those are confirmed if the queue is deleted for good.
	declaration *declaration
	tags        []tagRun
	refused     []Nack
	// Refused has got as far as tags[run], which starts at this position in the batch.
	run, runPosition int
}

// tagRun is consecutive tags.
type tagRun struct {
	first uint64
	count int
}

func (run tagRun) appendNacks(nacks []Nack, reason error) []Nack {
	for i := range uint64(run.count) {
		nacks = append(nacks, Nack{Tag: run.first + i, Err: reason})
	}
	return nacks
}

var (
	confirmGroups = sync.Pool{New: func() any { return new(confirmGroup) }}
	receipts      = sync.Pool{New: func() any { return new(receipt) }}
)

func newConfirmTracker(report Confirmer) *confirmTracker {
	t := &confirmTracker{report: report}
	t.reported.L = &t.mu
	return t
}

// open begins the next group.
func (t *confirmTracker) open() *confirmGroup {
	g := confirmGroups.Get().(*confirmGroup)
	*g = confirmGroup{tracker: t, pending: 1}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups = append(t.groups, g)
	return g
}

// close says that a group gets no more receipts. It waits if too many are unreported.
func (t *confirmTracker) close(g *confirmGroup, lastTag uint64) {
	t.mu.Lock()
	g.lastTag = lastTag
	t.finishPart(g)
	t.mu.Unlock()
	t.awaitFewerThan(maxOpenGroups)
}

func (t *confirmTracker) awaitFewerThan(groups int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.groups) >= groups {
		t.reported.Wait()
	}
}

// finishPart ends one of a group's pending parts, and reports the oldest groups if they are then complete. The caller holds the lock.
func (t *confirmTracker) finishPart(g *confirmGroup) {
	g.pending--
	var nacks []Nack
	var through uint64
	complete := 0
	for _, oldest := range t.groups {
		if oldest.pending > 0 {
			break
		}
		complete++
		through = oldest.lastTag
		nacks = append(nacks, oldest.nacks...)
		confirmGroups.Put(oldest)
	}
	if complete == 0 {
		return
	}
	t.groups = slices.Delete(t.groups, 0, complete)
	slices.SortFunc(nacks, compareNacks)
	nacks = slices.CompactFunc(nacks, func(a, b Nack) bool { return a.Tag == b.Tag })
	t.report.Confirmed(through, nacks)
	t.reported.Broadcast()
}

// compareNacks orders by tag, with a failure before a refusal of the same message.
func compareNacks(a, b Nack) int {
	switch {
	case a.Tag != b.Tag:
		return cmp.Compare(a.Tag, b.Tag)
	case a.Err != nil && b.Err == nil:
		return -1
	case a.Err == nil && b.Err != nil:
		return 1
	}
	return 0
}

func (g *confirmGroup) newReceipt() *receipt {
	r := receipts.Get().(*receipt)
	*r = receipt{group: g, tags: r.tags[:0]}
	g.addPart()
	return r
}

// addPart has the group wait for one more finishPart.
func (g *confirmGroup) addPart() {
	g.tracker.mu.Lock()
	defer g.tracker.mu.Unlock()
	g.pending++
}

func (g *confirmGroup) finishPart(nacks []Nack) {
	t := g.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	g.nacks = append(g.nacks, nacks...)
	t.finishPart(g)
}

// add notes the tag of the batch's next message.
func (r *receipt) add(tag uint64) {
	last := len(r.tags) - 1
	if last >= 0 && r.tags[last].first+uint64(r.tags[last].count) == tag {
		r.tags[last].count++
	} else {
		r.tags = append(r.tags, tagRun{first: tag, count: 1})
	}
}

// Refused relies on positions coming in order.
func (r *receipt) Refused(position int) {
	for position >= r.runPosition+r.tags[r.run].count {
		r.runPosition += r.tags[r.run].count
		r.run++
	}
	r.refused = append(r.refused, Nack{Tag: r.tags[r.run].first + uint64(position-r.runPosition)})
}

// Synced may be called under the queue's lock, so it waits for a deletion elsewhere.
func (r *receipt) Synced(err error) {
	if d := r.declaration; d != nil && errors.Is(err, queue.ErrDeleted) {
		go func() { r.finish(d.awaitRemoved()) }()
		return
	}
	r.finish(err)
}

// finish gives the outcome to the group. An error nacks every tag.
func (r *receipt) finish(err error) {
	g, nacks := r.group, r.refused
	if err != nil {
		for _, run := range r.tags {
			nacks = run.appendNacks(nacks, err)
		}
	}
	r.group, r.declaration = nil, nil
	receipts.Put(r)
	g.finishPart(nacks)
}
