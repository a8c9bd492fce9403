package queue

import "github.com/warrenmq/warren/internal/queue/fsm"

// versions remembers what the machine was last told of two counters that move without
// the queue's lock: the log's visible index, and the version of the broker's routes.
type versions struct {
	committed fsm.Committed
	routes    fsm.RoutesChanged
}

// appendChanges appends an event for each counter that has moved. The events last until the next call.
func (v *versions) appendChanges(events []fsm.Event, visibleIndex, routesVersion uint64) []fsm.Event {
	if visibleIndex != v.committed.Index {
		v.committed.Index = visibleIndex
		events = append(events, &v.committed)
	}
	if routesVersion != v.routes.Version {
		v.routes.Version = routesVersion
		events = append(events, &v.routes)
	}
	return events
}
