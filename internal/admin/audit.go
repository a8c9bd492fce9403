package admin

import (
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
)

// AuditEntry is a change through the API, or a deletion or a purge by a client. Its time is in Unix milliseconds.
type AuditEntry struct {
	At     int64            `json:"timestamp"`
	Node   string           `json:"node"`
	User   definitions.Text `json:"user"`
	Client string           `json:"client"`
	// Through is api or amqp. For the first, Action and Name are the request's method and path.
	Through string           `json:"through"`
	Action  string           `json:"action"`
	VHost   definitions.Text `json:"vhost,omitempty"`
	Name    definitions.Text `json:"name"`
}

func (c *call) noteChange() {
	r, user := c.request, c.rights.principal.Name
	c.options.Logger.Info("changed through the API", "client", r.RemoteAddr, "user", user, "method", r.Method, "path", r.URL.EscapedPath())
	c.broker.Events.Audit.Add(stats.AuditEntry{User: user, Client: r.RemoteAddr, ThroughAPI: true, Action: r.Method, VHost: c.path.vhost, Object: r.URL.EscapedPath()})
}

func listAudit(c *call) error {
	return replyList(c, rowsOf(c.view().snapshot(stats.Audit).Audit, func(*stats.AuditEntry) bool { return true }, describeAudit), "")
}

func describeAudit(e *stats.AuditEntry) AuditEntry {
	through := "amqp"
	if e.ThroughAPI {
		through = "api"
	}
	return AuditEntry{e.At.UnixMilli(), e.Node, definitions.Text(e.User), e.Client, through, e.Action, definitions.Text(e.VHost), definitions.Text(e.Object)}
}
