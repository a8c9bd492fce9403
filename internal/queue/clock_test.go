package queue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

const yearMillis = 365 * 24 * 3600 * 1000

// stampedAhead returns messages that have a second to wait, from a node whose clock is a year ahead.
func stampedAhead(count int) (messages []message.Message) {
	for range count {
		messages = append(messages, message.Message{Time: time.Now().UnixMilli() + yearMillis, HasTTL: true, TTL: 1000})
	}
	return messages
}

func forwardedAfter(r *rig, wait time.Duration) int {
	time.Sleep(wait)
	synctest.Wait()
	return r.owner.count()
}

func TestStampInTheFutureHoldsNoMessagePastItsTime(t *testing.T) {
	for name, s := range map[string]setup{"a time to live": {config: fsm.Config{DeadLetters: true}}, "a delay": scheduled} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, s)
				r.confirm(append(stampedAhead(100), message.Message{HasTTL: true, TTL: 1000})...)
				equal(t, "forwarded early", forwardedAfter(r, 900*time.Millisecond), 0)
				equal(t, "forwarded", forwardedAfter(r, 200*time.Millisecond), 101)
			})
		})
	}
}

func TestStampInTheFutureHoldsNoSortedMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, scheduled)
		r.confirm(stampedAhead(fsm.MaxInboxCount + 10)...)
		equal(t, "sorted lanes", r.sortedLanes(), 1)
		r.restart()
		equal(t, "forwarded early", forwardedAfter(r, 900*time.Millisecond), 0)
		// A stored queue opens when its first message is due, and only then sees the stamps again.
		equal(t, "forwarded", forwardedAfter(r, 1200*time.Millisecond), fsm.MaxInboxCount+10)
	})
}

// A test cannot set the clock back, so this one tells the queue that it was.
func TestClockThatIsSetBackHoldsNoMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, scheduled)
		r.confirm(expiring("a", time.Second))
		synctest.Wait()
		r.log.Lock()
		turn := r.driver.beginTurn()
		turn.now, turn.clockJump = turn.now-yearMillis, -yearMillis
		turn.run()
		wakeIn := turn.effects.WakeAt - turn.now
		turn.end()
		r.log.Unlock()
		equal(t, "milliseconds until it is due", wakeIn, 1000)
	})
}
