package socket

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// ticks drives a server's heartbeats. Those with the same period share a timer, as a timer
// and a goroutine for each would be most of what an idle connection costs.
type ticks struct {
	mu       sync.Mutex
	byPeriod map[time.Duration]*tickGroup
}

type tickGroup struct {
	timer   *time.Timer
	members map[*heartbeat]struct{}
}

// join has a heartbeat ticked once in each of its periods. The first tick may come early.
func (t *ticks) join(h *heartbeat) {
	t.mu.Lock()
	defer t.mu.Unlock()
	group := t.byPeriod[h.period]
	if group == nil {
		period := h.period
		group = &tickGroup{members: map[*heartbeat]struct{}{}}
		group.timer = time.AfterFunc(period, func() {
			for _, member := range t.beginTick(group, period) {
				member.tick()
			}
		})
		if t.byPeriod == nil {
			t.byPeriod = map[time.Duration]*tickGroup{}
		}
		t.byPeriod[period] = group
	}
	group.members[h] = struct{}{}
}

// beginTick returns a group's members and, if it has any, sets its timer again.
func (t *ticks) beginTick(group *tickGroup, period time.Duration) []*heartbeat {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(group.members) > 0 {
		group.timer.Reset(period)
	}
	return slices.AppendSeq(make([]*heartbeat, 0, len(group.members)), maps.Keys(group.members))
}

// leave does nothing to a heartbeat that has not joined.
func (t *ticks) leave(h *heartbeat) {
	t.mu.Lock()
	defer t.mu.Unlock()
	group := t.byPeriod[h.period]
	if group == nil {
		return
	}
	delete(group.members, h)
	if len(group.members) == 0 {
		group.timer.Stop()
		delete(t.byPeriod, h.period)
	}
}
