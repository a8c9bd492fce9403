package link

import (
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
)

const (
	shovelledHeader = "x-shovelled"
	timestampHeader = "x-shovelled-timestamp"
)

// rewriter returns a Pump's Rewrite. The hop is this shovel's entry in x-shovelled.
func (d *shovelDefinition) rewriter(hop message.Value) func(*message.Message, bool) bool {
	to := d.destination
	if to.queue != "" {
		to.exchange, to.key = new(string), &to.queue
	}
	exchange, key := []byte(textOrEmpty(to.exchange)), []byte(textOrEmpty(to.key))
	return func(m *message.Message, _ bool) bool {
		if to.exchange != nil {
			m.Exchange = exchange
		}
		if to.key != nil {
			m.RoutingKey = key
		}
		if len(d.properties) > 0 {
			d.overwriteProperties(m)
		}
		if to.protocol == protocolAMQP10 {
			d.annotate(m, hop)
		} else if d.addForwardHeaders || d.addTimestamp {
			m.EditHeaders(func(headers message.Table) message.Table { return d.withHeaders(headers, hop) })
		}
		return true
	}
}

// overwriteProperties makes it an AMQP 0-9-1 message, as they are that protocol's.
func (d *shovelDefinition) overwriteProperties(m *message.Message) {
	var properties message.Properties
	if m.ToAMQP091(); properties.Parse(m.Properties) != nil {
		return
	}
	for _, set := range d.properties {
		set(&properties)
	}
	m.Properties = properties.Append(nil)
}

func (d *shovelDefinition) withHeaders(headers message.Table, hop message.Value) message.Table {
	if d.addForwardHeaders {
		present, has := headers.Get(shovelledHeader)
		earlier, isList := present.AsArray()
		if has && !isList {
			earlier = []message.Value{present}
		}
		headers = headers.With(shovelledHeader, message.Array(slices.Insert(earlier, 0, hop)...))
	}
	if d.addTimestamp {
		headers = headers.With(timestampHeader, message.Int64(time.Now().Unix()))
	}
	return headers
}

// annotate gives an amqp10 destination what RabbitMQ's shovel does in place of those headers.
func (d *shovelDefinition) annotate(m *message.Message, hop message.Value) {
	added := d.annotations
	if entry, _ := hop.AsTable(); d.addForwardHeaders {
		for _, name := range []string{"shovelled-by", "shovel-type", "shovel-name"} {
			value, _ := entry.Get(name)
			added = added.With("x-opt-"+name, value)
		}
	}
	if d.addTimestamp {
		added = added.With("x-opt-shovelled-timestamp", message.Int64(time.Now().UnixMilli()))
	}
	if len(added) > 0 {
		m.Annotate(added.AMQP10(amqptype.Symbol))
	}
}

// hop returns the shovel's entry in x-shovelled, with RabbitMQ's fields in RabbitMQ's order.
func (s *shovel) hop(clusterName string, from, to URI) message.Value {
	var entry message.Table
	add := func(name, text string) { entry = append(entry, message.Field{Name: name, Value: message.String(text)}) }
	add("shovelled-by", clusterName)
	if s.id.Kind == stats.StaticShovel {
		add("shovel-type", "static")
		add("shovel-name", s.id.Name)
	} else {
		add("shovel-type", "dynamic")
		add("shovel-name", s.id.Name)
		add("shovel-vhost", s.id.VHost)
	}
	add("src-uri", from.String())
	add("dest-uri", to.String())
	if s.id.Kind == stats.Shovel {
		s.describeEnds(add)
	}
	return message.Nested(entry)
}

// describeEnds gives the keys that say where messages come from and go to.
func (d *shovelDefinition) describeEnds(add func(key, text string)) {
	if from := d.source; from.protocol == protocolAMQP10 {
		add("src-address", from.queue)
	} else if from.queue != "" {
		add("src-queue", from.queue)
	} else {
		add("src-exchange", *from.exchange)
		add("src-exchange-key", textOrEmpty(from.key))
	}
	to := d.destination
	if to.exchange != nil {
		add("dest-exchange", *to.exchange)
	}
	if to.key != nil {
		add("dest-exchange-key", *to.key)
	}
	if to.protocol == protocolAMQP10 {
		add("dest-address", to.queue)
	} else if to.queue != "" {
		add("dest-queue", to.queue)
	}
}

func textOrEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
