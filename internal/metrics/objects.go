package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/internal/stats"
)

// measure is a gauge that each object of a kind has.
type measure[T any] struct {
	name, help string
	of         func(*T) int64
}

// kind is the objects of one kind in a scrape.
type kind[T any] struct {
	scrape
	objects []T
	labels  []string
	// values has each object's label values, in a scrape per object.
	values [][]string
}

func kindOf[T any](s scrape, objects []T, valuesOf func(*T) []string, labels ...string) kind[T] {
	k := kind[T]{scrape: s, objects: objects, labels: labels}
	for i := 0; s.perObject && i < len(objects); i++ {
		values := valuesOf(&objects[i])
		for j, value := range values {
			values[j] = labelText(value)
		}
		k.values = append(k.values, values)
	}
	return k
}

func (k kind[T]) each(name, help string, valueType prometheus.ValueType, of func(*T) float64) {
	description := prometheus.NewDesc(name, help, k.labels, nil)
	for i, values := range k.values {
		k.out <- prometheus.MustNewConstMetric(description, valueType, of(&k.objects[i]), values...)
	}
}

// gauges sends each object's, or their sums.
func (k kind[T]) gauges(measures []measure[T]) {
	for _, m := range measures {
		if k.perObject {
			k.each(m.name, m.help, gauge, func(object *T) float64 { return float64(m.of(object)) })
			continue
		}
		var sum int64
		for i := range k.objects {
			sum += m.of(&k.objects[i])
		}
		k.send(m.name, m.help, gauge, float64(sum), nil)
	}
}

// counter sends each object's, or a total that has the objects which are gone too, and so never falls.
func (k kind[T]) counter(name, help string, total stats.Counter, of func(*T) stats.Counter) {
	if k.perObject {
		k.each(name, help, counter, func(object *T) float64 { return count(of(object)) })
	} else {
		k.send(name, help, counter, count(total), nil)
	}
}

func (s scrape) objects(snapshot *stats.Snapshot) {
	consumers := 0
	for i := range snapshot.Channels {
		consumers += snapshot.Channels[i].Consumers
	}
	s.figures([]figure{
		{"rabbitmq_connections", "Open connections.", gauge, float64(len(snapshot.Connections))},
		{"rabbitmq_channels", "Open channels.", gauge, float64(len(snapshot.Channels))},
		{"rabbitmq_consumers", "Consumers on this node's channels.", gauge, float64(consumers)},
		{"rabbitmq_queues", "Queues that this node serves.", gauge, float64(len(snapshot.Queues))},
	})
	s.connections(snapshot)
	s.channels(snapshot)
	s.queues(snapshot)
	s.exits(snapshot)
	s.readers(snapshot.Readers)
	exchanges := kindOf(s, snapshot.Exchanges, func(x *stats.Exchange) []string { return []string{x.VHost, x.Name} }, "vhost", "exchange")
	exchanges.events("rabbitmq_exchange_", stats.Publish, stats.Deliver, &snapshot.Total, func(x *stats.Exchange) *stats.Messages { return &x.Messages })
}

// events sends the counters of the events from first to before end.
func (k kind[T]) events(prefix string, first, end stats.Event, total *stats.VHost, of func(*T) *stats.Messages) {
	for event := first; event < end; event++ {
		k.counter(prefix+events[event].local, events[event].help, total.Messages[event], func(object *T) stats.Counter { return of(object)[event] })
	}
}

// largest sends each object's value or, as a sum would mean nothing, the largest. Objects without one are left out.
func (k kind[T]) largest(name, help string, of func(*T) (float64, bool)) {
	description, most := prometheus.NewDesc(name, help, k.labels, nil), 0.0
	for i := range k.objects {
		value, known := of(&k.objects[i])
		if known && k.perObject {
			k.out <- prometheus.MustNewConstMetric(description, gauge, value, k.values[i]...)
		} else if known && value > most {
			most = value
		}
	}
	if !k.perObject {
		k.send(name, help, gauge, most, nil)
	}
}
