package admin

import (
	"net/http"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/queue"
)

const (
	healthy   = "ok"
	unhealthy = "failed"
)

// Health is the result of a check.
type Health struct {
	Status   string    `json:"status"`
	Reason   string    `json:"reason,omitempty"`
	Alarms   []Alarm   `json:"alarms,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
}

// OK reports whether the check passed.
func (h Health) OK() bool { return h.Status == healthy }

// Alarm is a resource, memory or disk, that is short.
type Alarm struct {
	Resource string `json:"resource"`
}

// Finding is damage to stored data: bad bytes in a file, lost messages, or both.
type Finding struct {
	Time         time.Time        `json:"time"`
	Queue        definitions.Text `json:"queue"`
	File         string           `json:"file,omitempty"`
	Offset       int64            `json:"offset"`
	End          int64            `json:"end"`
	LostMessages uint64           `json:"lost_messages"`
}

func checkAlarms(c *call) error {
	alarm := c.broker.Alarm()
	if alarm == "" {
		return reply(c, http.StatusOK, Health{Status: healthy})
	}
	health := Health{Status: unhealthy, Reason: "resource alarm(s) in effect: " + alarm}
	for _, resource := range []string{"disk", "memory"} {
		if strings.Contains(alarm, resource) {
			health.Alarms = append(health.Alarms, Alarm{resource})
		}
	}
	return reply(c, http.StatusServiceUnavailable, health)
}

// checkStorage shows its findings, which name any vhost's queues, only to those who may observe them all.
func checkStorage(c *call) error {
	damage := c.broker.Damage()
	if len(damage) == 0 {
		return reply(c, http.StatusOK, Health{Status: healthy})
	}
	health := Health{Status: unhealthy, Reason: "stored data has been found damaged or lost"}
	if c.has(tagMonitoring) {
		for _, d := range damage {
			health.Findings = append(health.Findings, findingOf(d))
		}
	}
	return reply(c, http.StatusServiceUnavailable, health)
}

func findingOf(d queue.Damage) Finding {
	return Finding{d.Time, definitions.Text(d.Queue), d.File, d.Offset, d.End, d.Lost}
}
