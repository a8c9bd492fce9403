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

// record adds the death to a message's headers, and returns them and their
// x-death: one entry for each queue and reason, latest first. Clients may have
// sent any bytes under that name, so what is not an entry is dropped.
// It also updates the number of first entries that the broker has written since a client published it.
func (d *death) record(headers message.Table, recent uint16) (message.Table, []message.Value, uint16) {
	value, _ := headers.Get("x-death")
	earlier, _ := value.AsArray()
	history := []message.Value{{}}
	var same message.Table
	var count int64
	stillRecent := uint16(1)
	for position, item := range earlier {
		entry, isTable := item.AsTable()
		if queue, reason := entryOf(entry); isTable && queue == d.queue && reason == d.reason {
			if count += max(1, integer(entry, "count").Value); same == nil {
				same = entry
			}
		} else if isTable {
			history = append(history, item)
			if position < int(recent) {
				stillRecent++
			}
		}
	}
	if same == nil {
		same = d.entry()
	}
	history[0] = message.Nested(same.With("count", message.Int64(count+1)))
	headers = headers.With("x-death", message.Array(history...))
	for _, field := range [...][2]string{{"reason", d.reason}, {"queue", d.queue}, {"exchange", d.exchange}} {
		if _, known := headers.Get("x-first-death-" + field[0]); !known {
			headers = headers.With("x-first-death-"+field[0], message.String(field[1]))
		}
		headers = headers.With("x-last-death-"+field[0], message.String(field[1]))
	}
	return headers, history, stillRecent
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

func entryOf(entry message.Table) (queue, reason string) {
	queue, _ = text(entry, "queue")
	reason, _ = text(entry, "reason")
	return queue, reason
}

// isCycle reports whether a message would return to a queue that it died in,
// with no client having rejected it on the way, and so go round for ever.
func isCycle(history []message.Value, target string) bool {
	for _, item := range history {
		entry, _ := item.AsTable()
		if queue, reason := entryOf(entry); reason == "rejected" {
			return false
		} else if queue == target {
			return true
		}
	}
	return false
}
