package admin

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/msglog"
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
	// Cuts fail no check, as any power cut may leave some.
	Cuts []Cut `json:"cuts,omitempty"`
	// Queues are those of the critical ones that the user may observe.
	Queues   []CriticalQueue `json:"queues,omitempty"`
	Expiring []Certificate   `json:"expired,omitempty"`
	// Patterns describes the stored patterns that match nothing, for an administrator.
	Patterns []string `json:"patterns,omitempty"`
	// Port is the one that was found, and Missing the port, protocol or list of protocols that was not.
	Port      int             `json:"port,omitempty"`
	Missing   json.RawMessage `json:"missing,omitempty"`
	Ports     []int           `json:"ports,omitempty"`
	Protocols []string        `json:"protocols,omitempty"`
}

// OK reports whether the check passed.
func (h Health) OK() bool { return h.Status == healthy }

// Alarm is a resource, memory or disk, that is short.
type Alarm struct {
	Resource string `json:"resource"`
	Node     string `json:"node"`
}

// Finding is damage to stored data: bad bytes in a file, lost messages, or both.
type Finding struct {
	Time         time.Time        `json:"time"`
	Queue        definitions.Text `json:"queue"`
	File         string           `json:"file,omitempty"`
	Offset       int64            `json:"offset"`
	End          int64            `json:"end"`
	LostMessages uint64           `json:"lost_messages"`
	// Mended says that the bytes were rebuilt.
	Mended bool `json:"mended,omitempty"`
	// Note tells of a node that went back in time, or of what that led to.
	Note string `json:"note,omitempty"`
}

// Cut is a log's last write, which was torn by a crash or damaged just after it. Kept is its copy in the quarantine.
type Cut struct {
	Time   time.Time        `json:"time"`
	Queue  definitions.Text `json:"queue"`
	File   string           `json:"file"`
	Offset int64            `json:"offset"`
	Kept   string           `json:"kept"`
}

// answerCheck passes a check that gives no reason to fail.
func (r response) answerCheck(health Health) error {
	if health.Reason != "" {
		health.Status = unhealthy
		return reply(r, http.StatusServiceUnavailable, health)
	}
	health.Status = healthy
	return reply(r, http.StatusOK, health)
}

func healthOf(err error) Health {
	if err == nil {
		return Health{}
	}
	return Health{Reason: err.Error()}
}

func checkAlarms(c *call) error { return answerAlarm(c, c.broker.Alarm(), "") }

func checkLocalAlarms(c *call) error { return answerAlarm(c, c.broker.OwnAlarm(), c.options.NodeName) }

// answerAlarm lists what is short on one node, or on all if none is named.
func answerAlarm(c *call, alarm, node string) error {
	if alarm == "" {
		return c.response.answerCheck(Health{})
	}
	health := Health{Reason: "resource alarm(s) in effect: " + alarm}
	for _, member := range c.options.Cluster.Status().Members {
		for _, resource := range []string{"disk", "memory"} {
			if fits(node, member.Name) && strings.Contains(member.Alarm, resource) {
				health.Alarms = append(health.Alarms, Alarm{resource, member.Name})
			}
		}
	}
	return c.response.answerCheck(health)
}

// checkStorage shows its findings, which name any vhost's queues, only to those who may observe them all.
func checkStorage(c *call) error {
	damage := c.broker.Reporter.Damage()
	var health Health
	if slices.ContainsFunc(damage, func(d msglog.Damage) bool { return d.Note == "" }) {
		health.Reason = "stored data has been found damaged or lost"
	} else if len(damage) > 0 {
		health.Reason = "a node has come back with older data than it had, as from a snapshot or a backup"
	}
	if c.rights.has(tagMonitoring) {
		for _, d := range damage {
			health.Findings = append(health.Findings, findingOf(d))
		}
		for _, cut := range c.broker.Reporter.Cuts() {
			health.Cuts = append(health.Cuts, Cut{cut.Time, definitions.Text(cut.Queue), cut.File, cut.Offset, cut.Kept})
		}
	}
	return c.response.answerCheck(health)
}

func checkPatterns(c *call) error {
	refused := c.broker.Definitions.RefusedPatterns()
	if len(refused) == 0 {
		return c.response.answerCheck(Health{})
	}
	health := Health{Reason: "stored permissions or policies have patterns that cannot be matched, and so match nothing: set them again"}
	if c.rights.has(tagAdministrator) {
		health.Patterns = refused
	}
	return c.response.answerCheck(health)
}

func findingOf(d msglog.Damage) Finding {
	return Finding{
		Time: d.Time, Queue: definitions.Text(d.Queue), File: d.File, Offset: d.Offset, End: d.End,
		LostMessages: d.Lost, Mended: d.Mended, Note: d.Note,
	}
}
