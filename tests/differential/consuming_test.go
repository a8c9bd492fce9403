//go:build external && linux

package differential

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// askOn makes a request on a lasting channel. If that closes the channel, it is opened again.
func (r *run) askOn(channel uint16, action string, request func(c *connection) reply) {
	answer := r.ask(fmt.Sprintf("channel %d: %s", channel, action), func(b *broker) reply {
		answer := request(b.admin)
		if answer.closed {
			b.open(channel)
		}
		return answer
	})
	if answer.closed {
		r.noteClosed(channel)
	}
}

// get takes a message from a queue that has some, and leaves it unacked.
type get struct {
	index   int
	channel uint16
}

func (s get) run(r *run) {
	if q, found := nth(r.queuesWithMessages(), s.index); found {
		r.get(q, s.channel)
	}
}

func (m *model) queuesWithMessages() []*queue {
	return filter(m.queues, func(q *queue) bool { return q.ready > 0 })
}

// get returns the delivery, or nil if there was none.
func (r *run) get(q *queue, channel uint16) *delivery {
	f := r.forecast()
	f.advance(q)
	if !q.quorum && slices.Contains(r.quorumGets[channel], q.name) {
		f.race = retypedQueue
	}
	if r.skips(f) {
		return nil
	}
	if q.quorum {
		r.quorumGets[channel] = append(r.quorumGets[channel], q.name)
	}
	r.asked, r.askedNoAck = q, false
	earlier := len(r.received)
	r.askOn(channel, "get from "+q.name, func(c *connection) reply { return c.call(channel, &wire.BasicGet{Queue: q.name}) })
	r.finish(f)
	got, _ := nth(filter(r.received[earlier:], func(d *delivery) bool { return d.consumer == nil }), 0)
	return got
}

// take gets a message with no ack, from a queue that may be empty or missing.
type take struct {
	by    user
	queue string
}

func (s take) run(r *run) { r.take(s.by, s.queue) }

// take reports whether the step was run.
func (r *run) take(by user, name string) bool {
	f := r.forecast()
	q := r.queue(name)
	if q != nil {
		f.advance(q)
	}
	if r.skips(f) {
		return false
	}
	r.asked, r.askedNoAck = q, true
	r.ask(fmt.Sprintf("%vtake from %s", by, name), func(b *broker) reply {
		return b.request(by, &wire.BasicGet{Queue: name, NoAck: true})
	})
	r.finish(f)
	return true
}

// consume starts a consumer, in place of the one that the channel has.
type consume struct {
	index    int
	channel  uint16
	prefetch uint16
	noAck    bool
}

func (s consume) run(r *run) {
	cancel{s.channel}.run(r)
	q, found := nth(r.queues, s.index)
	if !found {
		return
	}
	f := r.forecast()
	f.advance(q)
	if r.skips(f) {
		return
	}
	tag := fmt.Sprintf("%s/%d", q.name, len(r.transcript))
	r.consumers[s.channel] = &consumer{tag: tag, queue: q, noAck: s.noAck}
	// Consumers of equal priority take turns, in an order that nothing defines.
	arguments := message.Table{}.With("x-priority", message.Int32(int32(s.channel)))
	r.askOn(s.channel, fmt.Sprintf("consume %s, prefetch %d, no-ack %t", q.name, s.prefetch, s.noAck), func(c *connection) reply {
		c.call(s.channel, &wire.BasicQos{PrefetchCount: s.prefetch})
		return c.call(s.channel, &wire.BasicConsume{Queue: q.name, ConsumerTag: tag, NoAck: s.noAck, Arguments: arguments})
	})
	r.finish(f)
}

type cancel struct{ channel uint16 }

func (s cancel) run(r *run) {
	old := r.consumers[s.channel]
	if old == nil || r.failed() {
		return
	}
	f := r.forecast()
	f.touch(old.queue, 1)
	delete(r.consumers, s.channel)
	r.askOn(s.channel, "cancel", func(c *connection) reply { return c.call(s.channel, &wire.BasicCancel{ConsumerTag: old.tag}) })
	r.finish(f)
}

// settle acks or nacks an unacked message, on whichever channel.
type settle struct {
	index    int
	verdict  verdict
	multiple bool
}

func (s settle) run(r *run) {
	if d, found := nth(withVerdict(r.unacked, undecided), s.index); found {
		r.settle(d, s.verdict, s.multiple)
	}
}

// settle reports whether the step was run.
func (r *run) settle(last *delivery, v verdict, multiple bool) bool {
	settled := filter(withVerdict(r.unackedOn(last.channel), undecided), func(d *delivery) bool {
		return d == last || multiple && d.tag < last.tag
	})
	f := r.forecast()
	if last.channel == txChannel {
		for _, d := range settled {
			d.verdict = v
		}
	} else {
		f.settle(settled, v)
		if r.skips(f) {
			return false
		}
		r.noteSettled(settled, v)
	}
	var method wire.Method = &wire.BasicNack{DeliveryTag: last.tag, Multiple: multiple, Requeue: v == requeue}
	if v == ack {
		method = &wire.BasicAck{DeliveryTag: last.tag, Multiple: multiple}
	}
	r.coverage.add("consumer: " + string(v))
	r.askOn(last.channel, fmt.Sprintf("%s %d, multiple %t", v, last.tag, multiple), func(c *connection) reply {
		c.send(last.channel, method)
		return c.flush(last.channel)
	})
	r.finish(f)
	return true
}

// fail gets a message and nacks it, again and again, as a worker does that cannot handle it.
type fail struct {
	index   int
	verdict verdict
	times   int
}

func (s fail) run(r *run) {
	q, found := nth(r.queuesWithMessages(), s.index)
	for i := 0; found && i < s.times && q.ready > 0; i++ {
		d := r.get(q, firstChannel)
		if d == nil || !r.settle(d, s.verdict, false) {
			return
		}
	}
}

// giveBack returns all of a channel's unacked messages, with basic.recover or by closing the channel.
type giveBack struct {
	channel uint16
	closing bool
}

func (s giveBack) run(r *run) {
	if s.channel == txChannel && !s.closing {
		rollback{}.run(r)
	}
	returned := r.unackedOn(s.channel)
	f := r.forecast()
	if c := r.consumers[s.channel]; c != nil {
		f.touch(c.queue, 1)
	}
	f.settle(returned, requeue)
	if r.skips(f) {
		return
	}
	if len(returned) > 0 {
		r.coverage.add("consumer: recover or close with unacked messages")
	}
	if s.closing {
		r.noteClosed(s.channel)
		r.ask(fmt.Sprintf("channel %d: close, and open again", s.channel), func(b *broker) reply {
			defer b.open(s.channel)
			return b.admin.call(s.channel, &wire.ChannelClose{ReplyCode: 200})
		})
	} else {
		r.noteSettled(returned, requeue)
		r.askOn(s.channel, "recover", func(c *connection) reply { return c.call(s.channel, &wire.BasicRecover{Requeue: true}) })
	}
	r.finish(f)
}

// drain takes what the queues have left, so that its order and headers are compared too.
type drain struct{}

func (drain) run(r *run) {
	stuck := []*queue{}
	for {
		left := filter(r.queuesWithMessages(), func(q *queue) bool { return !slices.Contains(stuck, q) })
		if len(left) == 0 {
			return
		}
		if !r.take(admin, left[0].name) {
			stuck = append(stuck, left[0])
		}
	}
}
