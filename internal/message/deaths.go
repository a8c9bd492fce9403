package message

import (
	"strconv"

	"github.com/warrenmq/warren/internal/amqptype"
)

// A dead letter's history has one entry for each queue and reason, the latest first. Each protocol has its own form of it.
const (
	DeathHeader      = "x-death"
	deathsAnnotation = "x-opt-deaths"
)

func deathsAsHeader(annotation amqptype.Value) Value {
	var history []Value
	for _, death := range annotation.Elements() {
		count, _ := death.Get("count").AsInt()
		millis, _ := death.Get("first-time").AsInt()
		var keys []string
		for _, key := range death.Get("routing-keys").Elements() {
			keys = append(keys, key.Text())
		}
		entry := Table{
			{"count", Int64(count)}, {"reason", String(death.Get("reason").Text())}, {"queue", String(death.Get("queue").Text())},
			{"time", Timestamp(uint64(millis / millisPerSecond))}, {"exchange", String(death.Get("exchange").Text())}, {"routing-keys", Strings(keys)},
		}
		if ttl, had := death.Get("ttl").AsUint(); had {
			entry = entry.With("original-expiration", String(strconv.FormatUint(ttl, 10)))
		}
		history = append(history, Nested(entry))
	}
	return Array(history...)
}

// deathsAsAnnotation takes the times, which a header has only roughly, from an earlier annotation. Now, unless zero, is the time of the first entry's death.
func deathsAsAnnotation(header Value, earlier amqptype.Value, now int64) amqptype.Value {
	known := map[[2]string]amqptype.Value{}
	for _, death := range earlier.Elements() {
		known[[2]string{death.Get("queue").Text(), death.Get("reason").Text()}] = death
	}
	history, _ := header.AsArray()
	var deaths []amqptype.Value
	for i, item := range history {
		entry, _ := item.AsTable()
		queue, _ := entry.Text("queue")
		reason, _ := entry.Text("reason")
		time, _ := entry.Get("time")
		first, last := time.AMQP10(), time.AMQP10()
		before, diedBefore := known[[2]string{queue, reason}]
		if diedBefore {
			first, last = before.Get("first-time"), before.Get("last-time")
		}
		if i == 0 && now != 0 {
			if last = amqptype.Timestamp(now); !diedBefore {
				first = last
			}
		}
		deaths = append(deaths, deathOf(entry, first, last))
	}
	return amqptype.Array(amqptype.KindMap, deaths...)
}

// deathOf has RabbitMQ's keys in RabbitMQ's order, which that relies on.
func deathOf(entry Table, firstTime, lastTime amqptype.Value) amqptype.Value {
	text := func(name string) string {
		value, _ := entry.Text(name)
		return value
	}
	count, _ := entry.Int("count")
	listed, _ := entry.Get("routing-keys")
	items, _ := listed.AsArray()
	keys := make([]amqptype.Value, len(items))
	for i, item := range items {
		keys[i] = amqptype.String(item.String())
	}
	var fields []amqptype.Value
	key := amqptype.Symbol
	if ttl, err := strconv.ParseUint(text("original-expiration"), 10, 32); err == nil {
		fields = append(fields, key("ttl"), amqptype.Uint(uint32(ttl)))
	}
	return amqptype.Map(append(fields,
		key("queue"), amqptype.String(text("queue")), key("reason"), amqptype.Symbol(text("reason")), key("count"), amqptype.Ulong(uint64(count)),
		key("first-time"), firstTime, key("last-time"), lastTime,
		key("exchange"), amqptype.String(text("exchange")), key("routing-keys"), amqptype.Array(amqptype.KindString, keys...),
	)...)
}
