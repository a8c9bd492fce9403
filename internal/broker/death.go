package broker

import (
	"time"

	"github.com/warrenmq/warren/internal/message"
)

// death is one dead-lettering of a message.
type death struct {
	queue, reason, exchange, expiration string
	keys                                []message.Value
	time                                time.Time
}

func deathsIn(headers message.Table) []message.Value {
	value, _ := headers.Get(message.DeathHeader)
	history, _ := value.AsArray()
	return history
}

// addTo returns a history with the death in front. Clients may have sent anything under that header's
// name, so what is not an entry is dropped. It also updates message.Message.RecentDeaths.
func (d *death) addTo(earlier []message.Value, recent uint16) (history []message.Value, nowRecent uint16) {
	history, nowRecent = make([]message.Value, 1), 1
	var same message.Table
	var count int64
	for position, item := range earlier {
		entry, isTable := item.AsTable()
		if !isTable {
			continue
		}
		if name, reason := queueAndReason(entry); name != d.queue || reason != d.reason {
			history = append(history, item)
			if position < int(recent) {
				nowRecent++
			}
			continue
		}
		before, _ := entry.Int("count")
		count += max(1, before)
		if same == nil {
			same = entry
		}
	}
	if same == nil {
		same = d.entry()
	}
	history[0] = message.Nested(same.With("count", message.Int64(count+1)))
	return history, nowRecent
}

// setHeaders returns headers with a history, and with those that name the first death and the last.
func (d *death) setHeaders(headers message.Table, history []message.Value) message.Table {
	headers = headers.With(message.DeathHeader, message.Array(history...))
	for _, part := range []struct{ name, value string }{{"reason", d.reason}, {"queue", d.queue}, {"exchange", d.exchange}} {
		if _, known := headers.Get("x-first-death-" + part.name); !known {
			headers = headers.With("x-first-death-"+part.name, message.String(part.value))
		}
		headers = headers.With("x-last-death-"+part.name, message.String(part.value))
	}
	return headers
}

func (d *death) entry() message.Table {
	entry := message.Table{
		{Name: "count", Value: message.Int64(1)},
		{Name: "reason", Value: message.String(d.reason)},
		{Name: "queue", Value: message.String(d.queue)},
		{Name: "time", Value: message.Timestamp(uint64(d.time.Unix()))},
		{Name: "exchange", Value: message.String(d.exchange)},
		{Name: "routing-keys", Value: message.Array(d.keys...)},
	}
	if d.expiration != "" {
		entry = entry.With("original-expiration", message.String(d.expiration))
	}
	return entry
}

func queueAndReason(entry message.Table) (name, reason string) {
	name, _ = entry.Text("queue")
	reason, _ = entry.Text("reason")
	return name, reason
}

// isCycle reports whether a message would return to a queue that it died in,
// with no client having rejected it on the way, and so go round for ever.
func isCycle(history []message.Value, target string) bool {
	for _, item := range history {
		entry, _ := item.AsTable()
		name, reason := queueAndReason(entry)
		if reason == "rejected" {
			return false
		}
		if name == target {
			return true
		}
	}
	return false
}

// undoDeath gives a dead letter the exchange and key that it last died with, and
// returns that queue's name. It is empty for a message that has never died.
func undoDeath(m *message.Message, headers []byte) string {
	value, _ := message.FindField(headers, message.DeathHeader)
	history, _ := value.AsArray()
	if len(history) == 0 {
		return ""
	}
	entry, _ := history[0].AsTable()
	exchangeName, named := entry.Text("exchange")
	listed, _ := entry.Get("routing-keys")
	keys, _ := listed.AsArray()
	if named && len(keys) > 0 {
		key, _ := keys[0].AsString()
		if len(exchangeName) <= maxNameBytes && len(key) <= maxNameBytes {
			m.Exchange, m.RoutingKey = []byte(exchangeName), []byte(key)
		}
	}
	name, _ := queueAndReason(entry)
	return name
}
