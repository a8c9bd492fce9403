package msglog

import (
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// tailRetryTime is how long a tail waits for a failed sync to be made good, or for a peer's copy of a message.
const tailRetryTime = time.Second

// Tail says how far a log of one lane is committed, to readers that go through it at their own
// pace. Any copy has one, leader or not, and it costs nothing while nobody has it open.
type Tail struct {
	log *Log
	// end is the ID after the last committed message.
	end   atomic.Uint64
	moved wake.Signal
	// stopped closes when the log does.
	stopped chan struct{}

	// The log's lock guards these. The messages before added are in the log, and the commit of those before awaited will be heard of.
	users          int
	added, awaited segment.MessageID
}

// CanBeTailed reports whether an open log is served here, or is a replica that lacks no message.
func CanBeTailed(l *Log) bool {
	return l.stopped == nil && (!l.following || l.recorder.raft != nil && l.recorder.missing.Len() == 0)
}

// OpenTail returns that of an open log, whose next message will have an ID. Close follows.
func OpenTail(l *Log, next segment.MessageID) *Tail {
	if l.recorder.tail == nil {
		l.recorder.tail = &Tail{log: l, stopped: make(chan struct{})}
	}
	t := l.recorder.tail
	t.users++
	t.added = next
	t.catchUp()
	return t
}

// Close takes the log's lock.
func (t *Tail) Close() {
	t.log.Lock()
	defer t.log.Unlock()
	t.users--
}

// End is the ID after the last committed message. It and the two methods below need no lock.
func (t *Tail) End() segment.MessageID { return segment.MessageID(t.end.Load()) }

// Moved closes when End next changes.
func (t *Tail) Moved() <-chan struct{} { return t.moved.Next() }

// Stopped closes when the log stops.
func (t *Tail) Stopped() <-chan struct{} { return t.stopped }

// isBehind reports whether it has users, and messages whose commit nobody is going to tell it of. It may be nil.
func (t *Tail) isBehind() bool { return t != nil && t.users > 0 && t.awaited < t.added }

func (t *Tail) catchUp() {
	if !t.isBehind() {
		return
	}
	if l := t.log; l.recorder.raft == nil && l.files.SyncedIndex() >= l.writer.LastIndex() {
		t.await(nil).Synced(nil)
	} else {
		l.writer.Confirm(true, nil)
	}
}

// await returns a waiter for the commit of all that has been appended. It also tells another, unless that is nil.
func (t *Tail) await(other segment.Waiter) segment.Waiter {
	t.awaited = t.added
	end := uint64(t.added)
	return segment.WaiterFunc(func(err error) {
		if other != nil {
			other.Synced(err)
		}
		if err != nil {
			time.AfterFunc(tailRetryTime, t.retry)
			return
		}
		for before := t.end.Load(); before < end && !t.end.CompareAndSwap(before, end); {
			before = t.end.Load()
		}
		t.moved.Raise()
	})
}

func (t *Tail) retry() {
	t.log.Lock()
	defer t.log.Unlock()
	if t.log.stopped == nil {
		t.awaited = t.End()
		t.catchUp()
	}
}

// Read runs work with a reader that waits for the disk. Closing the log waits for it. The caller does not hold the lock.
func (t *Tail) Read(work func(*pager.Reader) error) error {
	return t.log.inBackground(func() error {
		reader := t.log.newReader(nil)
		reader.Mode = pager.Direct
		defer reader.Rest()
		return work(reader)
	})
}

// Recover sees to messages that could not be read, and returns when it is worth looking at the state again.
// A follower has them fetched and returns ErrMoved, as its leader has them now. It takes the lock.
func (t *Tail) Recover(unreadable index.Run) error {
	l := t.log
	l.Lock()
	defer l.Unlock()
	retained := l.recorder.state.Retained().Part(unreadable)
	switch {
	case l.stopped != nil || retained.Len() == 0:
		return l.stopped
	case l.recorder.raft == nil && !l.following:
		l.reportLost(new(l.owner.Discard(l.writer, &retained)))
		return nil
	}
	l.recorder.noteMissing(&retained)
	l.AwaitWhile(tailRetryTime, func() bool { return !l.following && l.recorder.missing.CountWithin(unreadable) > 0 })
	return l.Refusal()
}
