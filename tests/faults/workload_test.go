package faults

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	envelope "github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// The workload's queues, and its exchange that delays.
const (
	plain     = "plain"
	ranked    = "ranked"
	work      = "work"
	expiring  = "expiring"
	temporary = "temporary"
	dead      = "dead"
	due       = "due"
	mirror    = "mirror"
	delaying  = "delaying"
	transient = "transient"
	// events is a stream.
	events = "events"
)

var (
	// durableQueues has each source of dead letters after their destination.
	durableQueues = []string{dead, due, mirror, plain, ranked, work, expiring, temporary, events}
	forwardsTo    = map[string]string{work: dead, expiring: dead, delaying: due}
	homes         = []string{plain, plain, plain, ranked, ranked, work, work, expiring, temporary, delaying, events}

	deadLettering = envelope.Table{}.With("x-dead-letter-exchange", envelope.String("")).With("x-dead-letter-routing-key", envelope.String(dead))
	arguments     = map[string]envelope.Table{
		ranked:   envelope.Table{}.With("x-max-priority", envelope.Int32(2)).With("x-keep-acked", envelope.String("1Y")),
		events:   envelope.Table{}.With("x-queue-type", envelope.String("stream")),
		work:     deadLettering,
		expiring: slices.Clone(deadLettering).With("x-message-ttl", envelope.Int32(150)),
	}
)

func pick[T any](n *node, among ...T) T { return among[n.rng.IntN(len(among))] }

// change makes a call after which an entity should exist or not.
func (n *node) change(key meta.Key, exists bool, call func() error) error {
	n.update(func() {
		if was, known := n.declared[key]; known && was != exists {
			delete(n.declared, key)
		}
	})
	err := call()
	n.update(func() {
		// A deletion by a client succeeds on a failing disk, and is durable only later.
		if postponed := n.shaky && !exists && key.Kind != meta.KindParameter && key.Kind != meta.KindBinding; err == nil && !postponed {
			n.declared[key] = exists
		}
	})
	n.note("make %q exist %t: %v", key.Name, exists, err)
	return err
}

func (n *node) declare(name string) error {
	return n.change(meta.QueueKey(vhost, name), true, func() error {
		_, err := n.session.DeclareQueue(broker.QueueDeclaration{Name: name, Durable: true, Arguments: arguments[name]})
		return err
	})
}

func (n *node) bind(binding meta.Binding, exists bool) error {
	binding.VHost = vhost
	return n.change(binding.Key(), exists, func() error {
		if exists {
			return n.session.Bind(binding)
		}
		return n.session.Unbind(binding)
	})
}

func (n *node) declareExchange(m broker.ExchangeDeclaration) error {
	return n.change(meta.ExchangeKey(vhost, m.Name), true, func() error { return n.session.DeclareExchange(m) })
}

// setUp declares what the workload needs, as a client does each time it connects.
func (n *node) setUp() (err error) {
	for _, name := range durableQueues {
		err = errors.Join(err, n.declare(name))
	}
	_, transientErr := n.session.DeclareQueue(broker.QueueDeclaration{Name: transient})
	return errors.Join(err, transientErr,
		n.declareExchange(broker.ExchangeDeclaration{
			Name: delaying, Type: "x-delayed-message", Durable: true, Arguments: envelope.Table{}.With("x-delayed-type", envelope.String("fanout")),
		}),
		n.bind(meta.Binding{Source: delaying, Destination: due}, true))
}

// work takes seeded steps, and calls between after each, once the broker is still.
func (n *node) work(steps int, between func()) error {
	err := n.setUp()
	for ; ; steps-- {
		synctest.Wait()
		if err != nil && !n.shaky {
			return fmt.Errorf("a call failed on a sound disk: %w", err)
		}
		if between(); steps == 0 || n.wrong != nil {
			return n.wrong
		}
		err = n.step()
	}
}

func (n *node) step() (err error) {
	switch roll := n.rng.IntN(100); {
	case roll < 36:
		n.publishSome()
	case roll < 60:
		name := pick(n, plain, plain, ranked, work, work, temporary, dead, due, mirror, events)
		if n.broker.Definitions.Lookup(meta.QueueKey(vhost, name)) == nil {
			return n.declare(name)
		}
		n.note("consume from %s", name)
		if _, err = n.consume(name, pick(n, 0, 0, 3, 8)); err == nil {
			n.settleSome()
		}
	case roll < 64:
		n.note("get")
		err = n.get(pick(n, plain, ranked, work))
	case roll < 67:
		n.settleSome()
	case roll < 70:
		err = n.eraseOne()
	case roll < 74:
		err = n.purge(pick(n, plain, ranked))
	case roll < 78:
		err = n.replaceTemporary()
	case roll < 87:
		err = n.changeMetadata()
	default:
		n.idle(time.Duration(pick(n, 110, 110, 350, 900, 1700)) * time.Millisecond)
	}
	return err
}

// publishSome sends a few flushes without waiting in between, so that logs roll
// and share the journal while their syncs are under way.
func (n *node) publishSome() {
	var sent []string
	n.publishing.Store(true)
	for range 1 + n.rng.IntN(3) {
		for range 1 + n.rng.IntN(5) {
			m, size := message{home: pick(n, homes...), persistent: n.rng.IntN(10) > 0}, pick(n, 4, 60, 300, 700, 1500)+n.rng.IntN(50)
			if m.home == ranked {
				m.priority = uint8(n.rng.IntN(3))
			}
			if n.sim.seed%8 == 4 && n.rng.IntN(8) == 0 {
				size += segment.MaxRecordBytes
				m.shared, m.streamed = m.home == plain && n.rng.IntN(3) > 0, forwardsTo[m.home] != "" || n.rng.IntN(3) == 0
			}
			sent = append(sent, m.home+":"+strconv.Itoa(n.send(m, size).id))
		}
		n.note("publish %s", strings.Join(sent, " "))
		sent = sent[:0]
		n.publisher.Flush()
	}
	n.publishing.Store(false)
	n.publisher.Await()
}

// settleSome leaves a few messages held, which makes their segments sparse.
func (n *node) settleSome() {
	n.settle(queue.Reject, func(d delivery) bool { return d.queue == work && n.rng.IntN(2) == 0 })
	n.settle(queue.Ack, func(d delivery) bool { return d.id%7 != 0 && n.rng.IntN(8) > 0 })
	n.settle(queue.Requeue, func(delivery) bool { return n.rng.IntN(3) == 0 })
}

// drop makes a call that removes the chosen messages for good.
func (n *node) drop(chosen func(entry) bool, call func() error) error {
	var ids []int
	n.update(func() {
		for id, e := range n.entries {
			if chosen(e) {
				ids, n.entries[id].released = append(ids, id), true
			}
		}
	})
	if err := call(); err != nil {
		return err
	}
	n.update(func() {
		for _, id := range ids {
			e := &n.entries[id]
			e.doomed, e.gone = true, e.gone || !n.shaky
		}
	})
	return nil
}

func (n *node) purge(name string) error {
	n.note("purge %s", name)
	return n.drop(func(e entry) bool {
		return e.home == name && !e.released && !slices.ContainsFunc(n.held, func(d delivery) bool { return d.id == e.id && d.queue == name })
	}, func() error {
		count, err := n.session.Purge(name)
		n.sim.saw("purge", count > 0)
		return err
	})
}

func (n *node) replaceTemporary() error {
	n.held = slices.DeleteFunc(n.held, func(d delivery) bool { return d.queue == temporary })
	err := n.drop(func(e entry) bool { return e.home == temporary }, func() error {
		return n.change(meta.QueueKey(vhost, temporary), false, func() error {
			count, err := n.session.DeleteQueue(broker.QueueDeletion{Name: temporary})
			n.sim.saw("queue deletion", count > 0)
			return err
		})
	})
	if err != nil || n.rng.IntN(3) == 0 {
		return err
	}
	return n.declare(temporary)
}

func (n *node) changeMetadata() error {
	name, exists := pick(n, "one", "two"), n.rng.IntN(3) > 0
	parameter := &meta.Parameter{Name: name, JSON: strconv.Quote(strings.Repeat("p", 900))}
	switch kind := n.rng.IntN(3); {
	case kind == 0:
		return n.bind(meta.Binding{Source: "amq.direct", Destination: plain, RoutingKey: name}, exists)
	case kind == 1 && exists:
		return n.declareExchange(broker.ExchangeDeclaration{Name: name, Type: "topic", Durable: true})
	case kind == 1:
		return n.change(meta.ExchangeKey(vhost, name), false, func() error { return n.session.DeleteExchange(broker.ExchangeDeletion{Name: name}) })
	}
	call := func() error {
		if exists {
			return n.broker.Definitions.Define(parameter)
		}
		_, err := n.broker.Definitions.Undefine(parameter.Key())
		return err
	}
	// An operator's script tries again.
	if n.change(parameter.Key(), exists, call) == nil {
		return nil
	}
	return n.change(parameter.Key(), exists, call)
}
