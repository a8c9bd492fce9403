package queue

import (
	"errors"
	"sync"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// One call to Owner.Forward takes at most this much, and shares one sync.
const (
	forwardMessages = 4096
	forwardBytes    = 1 << 20
)

// forwarding is the state of the goroutine that sends dead or due messages on.
// A message is settled only once it is safe where it went, so a crash may
// repeat it but cannot lose it.
type forwarding struct {
	active bool
	// paused holds it back after an error, until the keeper's next visit.
	paused bool
	// holds counts the loans that a scheduled queue waits for.
	holds    int
	reason   Reason
	schedule *schedule
	running  sync.WaitGroup
}

// forward starts the goroutine unless it is running.
func (q *Queue) forward() {
	f := &q.forwarding
	if f.active || f.paused || f.holds > 0 || q.ended != nil || q.following {
		return
	}
	f.active = true
	f.running.Go(func() {
		reader := q.node.pager.NewReader(q.machine.catalog, nil)
		reader.Fresh, reader.Mode = true, pager.Lazy
		step := q.forwardDoomed
		q.mu.Lock()
		if q.config.Scheduled {
			step = q.advanceSchedule
		}
		var err error
		for more := true; more && err == nil && q.ended == nil && f.holds == 0; {
			more, err = step(reader)
			reader.Release()
		}
		if f.active, f.paused = false, err != nil; f.paused && q.ended == nil {
			q.warn("forwarding messages", err)
			q.touch()
		}
		q.progress.Broadcast()
		q.mu.Unlock()
		reader.Wait()
		reader.Rest()
	})
}

// unlocked runs a step that may wait. The caller holds the lock.
func (q *Queue) unlocked(step func() error) error {
	q.mu.Unlock()
	defer q.mu.Lock()
	return step()
}

// parcel is messages that have been read, and are on their way out.
type parcel struct {
	messages []segment.Message
	tally
	size int
}

func (p *parcel) full() bool { return len(p.messages) >= forwardMessages || p.size >= forwardBytes }

func (p *parcel) put(id segment.MessageID, m *segment.Message) {
	p.messages = append(p.messages, *m)
	p.add(index.One(id), int64(len(m.Body)))
	p.size += len(m.Body) + m.EnvelopeBytes()
}

// asLost separates the news of a lost run from other errors.
func asLost(err error) (index.Run, error) {
	if lost, ok := errors.AsType[*pager.LostError](err); ok {
		return lost.Run, nil
	}
	return index.Run{}, err
}

// forwardDoomed dead-letters one parcel, and reports whether there may be more.
func (q *Queue) forwardDoomed(reader *pager.Reader) (bool, error) {
	if q.machine.doomedCount() == 0 {
		return false, nil
	}
	f := &q.forwarding
	for f.reason = (f.reason + 1) % reasons; q.machine.doomed[f.reason].Len() == 0; {
		f.reason = (f.reason + 1) % reasons
	}
	reason := f.reason
	ids := firstOf(&q.machine.doomed[reason], index.Run{Next: ^segment.MessageID(0)}, forwardMessages)
	var out parcel
	var lost index.Run
	// Another leader would not know of a death that is not committed.
	if err := q.awaitCommit(); err != nil {
		return false, err
	}
	err := q.unlocked(func() (err error) {
		for _, id := range ids {
			m, readErr := reader.Read(id)
			if lost, err = asLost(readErr); readErr != nil {
				break
			}
			if out.put(id, m); out.full() || reader.Laden() {
				break
			}
		}
		if err != nil || len(out.messages) == 0 {
			return err
		}
		return q.spec.Owner.Forward(reason, out.messages)
	})
	if err != nil || errors.Is(q.ended, ErrDeleted) {
		return false, err
	}
	if out.set.Len() > 0 {
		q.record(command{op: opSettle}, &out.set)
	}
	return true, q.lose(&q.machine.doomed[reason], lost)
}

// firstOf returns a set's first members within bounds.
func firstOf(set *index.Set, bounds index.Run, limit int) (ids []segment.MessageID) {
	for run := range set.Within(bounds) {
		for id := run.First; id < run.Next; id++ {
			if ids = append(ids, id); len(ids) == limit {
				return ids
			}
		}
	}
	return ids
}
