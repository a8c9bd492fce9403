package queue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/segment"
)

const yearMillis = 365 * 24 * 3600 * 1000

// stampedAhead returns messages that have a second to wait, from a node whose clock is a year ahead.
func stampedAhead(count int) (messages []segment.Message) {
	for range count {
		messages = append(messages, segment.Message{Time: time.Now().UnixMilli() + yearMillis, HasTTL: true, TTL: 1000})
	}
	return messages
}

func forwardedAfter(r *rig, wait time.Duration) int {
	time.Sleep(wait)
	synctest.Wait()
	return r.owner.count()
}

func TestStampInTheFutureHoldsNoMessagePastItsTime(t *testing.T) {
	for name, s := range map[string]setup{"a time to live": {config: Config{DeadLetters: true}}, "a delay": scheduled} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, s)
				r.confirm(append(stampedAhead(100), segment.Message{HasTTL: true, TTL: 1000})...)
				equal(t, "forwarded early", forwardedAfter(r, 900*time.Millisecond), 0)
				equal(t, "forwarded", forwardedAfter(r, 200*time.Millisecond), 101)
			})
		})
	}
}

func TestStampInTheFutureHoldsNoSortedMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, scheduled)
		r.confirm(stampedAhead(maxInboxCount + 10)...)
		equal(t, "sorted lanes", r.sortedLanes(), 1)
		r.restart()
		equal(t, "forwarded early", forwardedAfter(r, 900*time.Millisecond), 0)
		// A stored queue opens when its first message is due, and only then sees the stamps again.
		equal(t, "forwarded", forwardedAfter(r, 1200*time.Millisecond), maxInboxCount+10)
	})
}

// A test cannot set the clock back, so these make what a queue remembers look as if it was read a year from now.
func TestClockThatIsSetBackHoldsNoMessage(t *testing.T) {
	for name, c := range map[string]struct {
		setup
		misremember func(q *Queue)
	}{
		"a time to live": {setup{config: Config{DeadLetters: true}}, func(q *Queue) {
			q.lane(0).head.deadline += yearMillis
			q.lane(0).head.readAt += yearMillis
		}},
		"a delay": {scheduled, func(q *Queue) {
			q.forwarding.schedule.due[0].at += yearMillis
			q.forwarding.schedule.began.wall += yearMillis
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, c.setup)
				r.confirm(stampedAhead(1)...)
				synctest.Wait()
				r.mu.Lock()
				c.misremember(r.Queue)
				r.mu.Unlock()
				equal(t, "forwarded", forwardedAfter(r, 2100*time.Millisecond), 1)
			})
		})
	}
}
