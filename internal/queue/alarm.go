package queue

import (
	"time"

	"github.com/warrenmq/warren/internal/queue/fsm"
)

// maxAlarmMillis keeps a far deadline from overflowing a timer.
const maxAlarmMillis = int64(24 * time.Hour / time.Millisecond)

// alarm is a queue's one timer.
type alarm struct {
	ring  func()
	timer *time.Timer
	// at is when it rings, or zero.
	at fsm.Time
}

// setBy makes sure that it rings no later than a time. An earlier one stays:
// that costs one idle turn, where moving it would cost a reset for each ack.
func (a *alarm) setBy(at fsm.Time) {
	if at == fsm.Never {
		return
	}
	present := now()
	if a.at > present && a.at <= at {
		return
	}
	a.at = min(at, present+maxAlarmMillis)
	wait := time.Duration(a.at-present) * time.Millisecond
	if a.timer == nil {
		a.timer = time.AfterFunc(wait, a.ring)
	} else {
		a.timer.Reset(wait)
	}
}

func (a *alarm) isDue() bool { return a.at != 0 && a.at <= now() }

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
