package queue

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/queue/fsm"
)

func TestNewRouteFreesADeadLetterHoweverLongAgoTheLastDid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, setup{config: fsm.Config{DeadLetters: true, AtLeastOnce: true}})
		for freed := range 3 {
			r.owner.bind(false)
			r.confirm(words("stray")...)
			r.settle(nil, fsm.Reject, r.getAll()...)
			equal(t, "forwarded with no route", forwardedAfter(r, time.Second), freed)
			r.owner.bind(true)
			equal(t, "forwarded", forwardedAfter(r, time.Second), freed+1)
			time.Sleep(time.Hour)
		}
	})
}
