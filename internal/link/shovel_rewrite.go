package link

import (
	"slices"
	"time"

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
	addsHeaders := d.addForwardHeaders || d.addTimestamp
	var properties message.Properties
	return func(m *message.Message, _ bool) bool {
		if to.exchange != nil {
			m.Exchange = exchange
		}
		if to.key != nil {
			m.RoutingKey = key
		}
		if !addsHeaders && len(d.properties) == 0 || properties.Parse(m.Properties) != nil {
			return true
		}
		for _, set := range d.properties {
			set(&properties)
		}
		if addsHeaders {
			properties.Flags |= message.FlagHeaders
			properties.Headers = d.withHeaders(properties.Headers, hop)
		}
		m.Properties = properties.Append(make([]byte, 0, len(m.Properties)+len(properties.Headers)))
		return true
	}
}

func (d *shovelDefinition) withHeaders(encoded []byte, hop message.Value) []byte {
	headers, _ := message.DecodeTable(encoded) // Parsing the properties checked them.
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
	return message.AppendTable(nil, headers)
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
	if from := d.source; from.queue != "" {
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
	if to.queue != "" {
		add("dest-queue", to.queue)
	}
}

func textOrEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
