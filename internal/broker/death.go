package broker

import (
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// death is one dead-lettering of a message.
type death struct {
	queue, reason, exchange, expiration string
	keys                                []wire.Value
	time                                time.Time
}

// record adds the death to a message's headers, and returns them and their
// x-death: one entry for each queue and reason, latest first. Clients may have
// sent any bytes under that name, so what is not an entry is dropped.
// It also updates the number of first entries that the broker has written since a client published it.
func (d *death) record(headers wire.Table, recent uint16) (wire.Table, []wire.Value, uint16) {
	value, _ := headers.Get("x-death")
	earlier, _ := value.AsArray()
	history := []wire.Value{{}}
	var same wire.Table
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
	history[0] = wire.Nested(same.With("count", wire.Int64(count+1)))
	headers = headers.With("x-death", wire.Array(history...))
	for _, field := range [...][2]string{{"reason", d.reason}, {"queue", d.queue}, {"exchange", d.exchange}} {
		if _, known := headers.Get("x-first-death-" + field[0]); !known {
			headers = headers.With("x-first-death-"+field[0], wire.String(field[1]))
		}
		headers = headers.With("x-last-death-"+field[0], wire.String(field[1]))
	}
	return headers, history, stillRecent
}

func (d *death) entry() wire.Table {
	entry := wire.Table{
		{Name: "count", Value: wire.Int64(1)},
		{Name: "reason", Value: wire.String(d.reason)},
		{Name: "queue", Value: wire.String(d.queue)},
		{Name: "time", Value: wire.Timestamp(uint64(d.time.Unix()))},
		{Name: "exchange", Value: wire.String(d.exchange)},
		{Name: "routing-keys", Value: wire.Array(d.keys...)},
	}
	if d.expiration != "" {
		entry = entry.With("original-expiration", wire.String(d.expiration))
	}
	return entry
}

func entryOf(entry wire.Table) (queue, reason string) {
	queue, _ = text(entry, "queue")
	reason, _ = text(entry, "reason")
	return queue, reason
}

// isCycle reports whether a message would return to a queue that it died in,
// with no client having rejected it on the way, and so go round for ever.
func isCycle(history []wire.Value, target string) bool {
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
