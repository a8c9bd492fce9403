package stats

import (
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// auditEntries is how many a node remembers from the API, and as many from its clients, whose churn must not push out the others.
	auditEntries = 200
	// auditTextBytes bounds each text of one.
	auditTextBytes = 1 << 10
)

// AuditEntry says who changed or deleted something.
type AuditEntry struct {
	At                 time.Time
	Node, User, Client string
	ThroughAPI         bool
	// Action is in words, or else the method of a request, whose path is the Object.
	Action, VHost, Object string
}

// AuditTrail remembers the latest entries. Any goroutine may use it.
type AuditTrail struct {
	mu           sync.Mutex
	api, clients []AuditEntry
}

// Add notes one that has just happened.
func (t *AuditTrail) Add(entry AuditEntry) {
	entry.At = time.Now()
	for _, text := range []*string{&entry.User, &entry.Client, &entry.Object} {
		*text = strings.Clone((*text)[:min(len(*text), auditTextBytes)])
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	list := &t.clients
	if entry.ThroughAPI {
		list = &t.api
	}
	*list = append((*list)[max(0, len(*list)+1-auditEntries):], entry)
}

// Recent returns them in no order.
func (t *AuditTrail) Recent() []AuditEntry {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Concat(t.api, t.clients)
}
