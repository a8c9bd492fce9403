package queue

import (
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// Head is a queue's oldest message, ready or not.
type Head struct {
	// Arrived is when it did, or fell due.
	Arrived fsm.Time
	// Timestamp is its publisher's, or zero.
	Timestamp uint64
}

// headCache remembers the head for as long as no lane has a new first message.
type headCache struct {
	mu     sync.Mutex
	firsts []segment.MessageID
	head   Head
	// reading is set while the disk is being asked, so that one which hangs gathers no goroutines.
	reading bool
}

// Head opens the queue if need be, which does not count as using it. Once giveUp has closed, it waits for neither the lock nor the disk.
func (q *Queue) Head(giveUp <-chan struct{}) (head Head, found bool) {
	head, found = q.knownHead()
	if !found && q.heads.beginRead(giveUp) {
		read := make(chan Head, 1)
		go func() { read <- q.readHead() }()
		select {
		case head = <-read:
		case <-giveUp:
		}
	}
	return head, head.Arrived != 0 && head.Arrived <= time.Now().UnixMilli()
}

func (q *Queue) knownHead() (head Head, known bool) {
	locked := q.log.TryLock()
	if !locked {
		return head, false
	}
	firsts := q.firstOfEachLane()
	q.log.Unlock()
	q.heads.mu.Lock()
	defer q.heads.mu.Unlock()
	if len(firsts) == 0 || !slices.Equal(firsts, q.heads.firsts) {
		return head, false
	}
	return q.heads.head, true
}

// firstOfEachLane is called under the lock.
func (q *Queue) firstOfEachLane() (firsts []segment.MessageID) {
	if !q.isServing() {
		return nil
	}
	for _, lane := range lanesOf(q.driver.state.Unsettled()) {
		firsts = append(firsts, lane.First)
	}
	return firsts
}

// lanesOf returns the IDs from each lane's first message in a set to the lane's end.
func lanesOf(set *index.Set) (lanes []index.Run) {
	for run, found := set.Seek(0); found; {
		limit := run.First.Lane().Limit()
		lanes = append(lanes, index.Run{First: run.First, Next: limit})
		run, found = set.Seek(max(limit, limit+1)) // The last lane has none after it.
	}
	return lanes
}

func (c *headCache) beginRead(giveUp <-chan struct{}) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-giveUp:
		return false
	default:
	}
	wasReading := c.reading
	c.reading = true
	return !wasReading
}

// readHead returns the zero Head if it cannot be read. The queue's consumers meet and report the cause.
func (q *Queue) readHead() (head Head) {
	q.log.Lock()
	err := q.log.Serve()
	firsts := q.firstOfEachLane()
	q.log.Unlock()
	if err == nil {
		err = q.log.Scan(func(scanner *msglog.Scanner) (err error) {
			head, err = oldestOf(scanner, firsts)
			return err
		})
	}
	if err != nil {
		head, firsts = Head{}, nil
	}
	q.heads.mu.Lock()
	defer q.heads.mu.Unlock()
	q.heads.firsts, q.heads.head, q.heads.reading = firsts, head, false
	return head
}

func oldestOf(scanner *msglog.Scanner, ids []segment.MessageID) (oldest Head, err error) {
	for _, id := range ids {
		m, _, err := scanner.ReadEnvelope(id)
		if err != nil {
			return oldest, err
		}
		if m != nil && (oldest.Arrived == 0 || max(m.Time, m.DueAt) < oldest.Arrived) {
			oldest = Head{max(m.Time, m.DueAt), m.View().Timestamp}
		}
	}
	return oldest, nil
}
