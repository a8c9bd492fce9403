//go:build external && linux

package differential

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// arrival is an event in the form in which it is compared.
type arrival struct {
	channel uint16
	// summary has the method, and those of its fields that are not below.
	summary string
	// queue is nil unless it is a delivery.
	queue       *queue
	tag         uint64
	key         string
	redelivered bool
	// left is how many messages a get says that the queue still has.
	left    uint32
	fromGet bool
	content
}

// arrivalOf interprets an event. A consumer's tag starts with the name of its queue, and a get asked the queue that is given.
func (m *model) arrivalOf(e event, asked *queue) arrival {
	a := arrival{channel: e.channel, summary: fmt.Sprintf("%v %+v", e.method.ID(), e.method)}
	if e.content != nil {
		a.content = *e.content
		a.headers = a.headers.Without("x-acquired-count") // RabbitMQ 4.2 lacks it, and the conformance suite checks it.
	}
	switch method := e.method.(type) {
	case *wire.BasicDeliver:
		name, _, _ := strings.Cut(method.ConsumerTag, "/")
		a.summary = fmt.Sprintf("delivery %d to %s, exchange %q", method.DeliveryTag, method.ConsumerTag, method.Exchange)
		a.queue, a.tag, a.key, a.redelivered = m.queue(name), method.DeliveryTag, method.RoutingKey, method.Redelivered
	case *wire.BasicGetOk:
		a.summary = fmt.Sprintf("get %d, exchange %q", method.DeliveryTag, method.Exchange)
		a.queue, a.tag, a.key, a.redelivered = asked, method.DeliveryTag, method.RoutingKey, method.Redelivered
		a.fromGet, a.left = true, method.MessageCount
	}
	return a
}

func (a arrival) String() string {
	text := fmt.Sprintf("channel %d: %s", a.channel, a.summary)
	if a.queue != nil {
		text += fmt.Sprintf(", key %q, redelivered %t", a.key, a.redelivered)
	}
	if a.fromGet {
		text += fmt.Sprintf(", %d left", a.left)
	}
	if a.body != "" {
		text += ": " + a.content.String()
	}
	return text
}

// identity tells a copy of a message from the others, and from itself before it last died.
func (c content) identity() string { return c.body + describeDeaths(c.headers) }

func (c content) String() string {
	parts := []string{c.body}
	if c.properties.Has(message.FlagDeliveryMode) {
		parts = append(parts, fmt.Sprint("mode ", c.properties.DeliveryMode))
	}
	if c.properties.Has(message.FlagPriority) {
		parts = append(parts, fmt.Sprint("priority ", c.properties.Priority))
	}
	if c.properties.Has(message.FlagExpiration) {
		parts = append(parts, "expiration "+string(c.properties.Expiration))
	}
	if len(c.headers) > 0 {
		parts = append(parts, describeValue(message.Nested(c.headers)))
	}
	return strings.Join(parts, " ")
}

// describeValue shows a value with its type. It leaves out the order of a table's fields, and what a clock said.
func describeValue(value message.Value) string {
	var parts []string
	if table, isTable := value.AsTable(); isTable {
		for _, field := range table.Sorted() {
			parts = append(parts, field.Name+"="+describeValue(field.Value))
		}
		return "{" + strings.Join(parts, " ") + "}"
	}
	if items, isArray := value.AsArray(); isArray {
		for _, item := range items {
			parts = append(parts, describeValue(item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	}
	switch value.Kind() {
	case message.KindString:
		return fmt.Sprintf("%q", value)
	case message.KindTimestamp:
		return value.TypeName()
	}
	return fmt.Sprintf("%s(%s)", value.TypeName(), value)
}

func describeDeaths(headers message.Table) string {
	deaths, _ := headers.Get("x-death")
	return describeValue(deaths)
}

func deathsIn(headers message.Table) (deaths []message.Table) {
	value, _ := headers.Get("x-death")
	entries, _ := value.AsArray()
	for _, entry := range entries {
		death, _ := entry.AsTable()
		deaths = append(deaths, death)
	}
	return deaths
}

// findDeath returns the entry that has the same queue and reason as another.
func findDeath(deaths []message.Table, like message.Table) message.Table {
	for _, death := range deaths {
		if text(death, "queue") == text(like, "queue") && text(death, "reason") == text(like, "reason") {
			return death
		}
	}
	return nil
}

func deathCount(death message.Table) int64 {
	value, _ := death.Get("count")
	count, _ := value.AsInt()
	return count
}

// routingKeys returns a message's key and those of its CC and BCC headers.
func routingKeys(key string, headers message.Table) []string {
	keys := []string{key}
	for _, name := range []string{"CC", "BCC"} {
		value, _ := headers.Get(name)
		items, _ := value.AsArray()
		for _, item := range items {
			keys = append(keys, item.String())
		}
	}
	return keys
}
