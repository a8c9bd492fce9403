package queue

import (
	"time"

	"github.com/warrenmq/warren/segment"
)

// A message's arrival is stamped by the wall clock of the node that took it, which may have been wrong, as
// this node's may be now. A stamp in the future must not hold the message, and all behind it, until that time.

// maxClockDrift is how far the wall clock may part from elapsed time before that counts as a jump.
const maxClockDrift = time.Second

// uptime returns a positive count of milliseconds that no setting of the wall clock affects. Pauses are measured by it.
func (n *Node) uptime() int64 { return 1 + time.Since(n.started).Milliseconds() }

// clockReading is the wall clock in Unix milliseconds, and the node's uptime at that moment.
type clockReading struct{ wall, uptime int64 }

func (n *Node) readClock() clockReading { return clockReading{time.Now().UnixMilli(), n.uptime()} }

// jumpedSince reports whether the wall clock has been set since an earlier reading.
func (c clockReading) jumpedSince(earlier clockReading) bool {
	drift := (c.wall - earlier.wall) - (c.uptime - earlier.uptime)
	return max(drift, -drift) > maxClockDrift.Milliseconds()
}

// arrivalBound says that a lane's messages before an ID had all arrived by an uptime.
type arrivalBound struct {
	before segment.MessageID
	uptime int64
}

// arrival returns a message's stamp or, if that is too late to be true, the latest that it can have arrived.
func (q *Queue) arrival(id segment.MessageID, m *segment.Message, now int64) int64 {
	bound := &q.lane(id.Lane()).arrived
	if id >= bound.before {
		if m.Time <= now {
			return m.Time
		}
		*bound = arrivalBound{q.machine.lane(id.Lane()).next, q.node.uptime()}
	}
	return min(m.Time, now-(q.node.uptime()-bound.uptime))
}
