package amqp

import (
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
)

// keptSettlements bounds the scratch space that an idle channel keeps.
const keptSettlements = 4 << 10

// verdict is an ack, a nack or a reject.
type verdict struct {
	tag      uint64
	method   wire.MethodID
	multiple bool
	outcome  queue.Outcome
}

func refusal(requeue bool) queue.Outcome {
	if requeue {
		return queue.Requeue
	}
	return queue.Reject
}

func (ch *channel) noteVerdict(frame wire.Frame) (err error) {
	v := verdict{method: ch.method}
	if v.method == wire.IDBasicAck {
		v.tag, v.multiple, err = wire.ParseAck(frame.Payload)
	} else {
		var method wire.Method
		switch method, err = wire.DecodeMethod(frame.Payload); m := method.(type) {
		case *wire.BasicNack:
			v.tag, v.multiple, v.outcome = m.DeliveryTag, m.Multiple, refusal(m.Requeue)
		case *wire.BasicReject:
			v.tag, v.outcome = m.DeliveryTag, refusal(m.Requeue)
		}
	}
	if err == nil {
		ch.verdicts = append(ch.verdicts, v)
		ch.markDirty()
	}
	return err
}

// judge carries out the gathered verdicts, up to the first with an unknown tag.
func (ch *channel) judge() (method wire.MethodID, err *wire.Error) {
	taken := ch.settling[:0]
	ch.out.Lock()
	for _, v := range ch.verdicts {
		var known bool
		if taken, known = ch.unacked.take(taken, v); !known {
			method, err = v.method, wire.Errorf(wire.PreconditionFailed, "unknown delivery tag %d", v.tag)
			break
		}
	}
	ch.unacked.tidy()
	ch.out.Unlock()
	if ch.verdicts = ch.verdicts[:0]; ch.tx != nil {
		ch.visibly(func() { ch.tx.settling = append(ch.tx.settling, taken...) })
	} else {
		ch.settle(taken)
	}
	if ch.settling = taken; cap(taken) > keptSettlements {
		ch.settling = nil
	}
	return method, err
}

// settle tells the queues, with one call for each consumer in a stretch of equal outcomes.
func (ch *channel) settle(settlements []settlement) {
	var few [4]*consumer
	for len(settlements) > 0 {
		outcome, consumers := settlements[0].outcome, few[:0]
		for ; len(settlements) > 0 && settlements[0].outcome == outcome; settlements = settlements[1:] {
			c := settlements[0].consumer
			if len(c.held) == 0 {
				consumers = append(consumers, c)
			}
			c.held = append(c.held, settlements[0].Held)
		}
		// With a global limit the room is freed last, so that it goes to any queue and not always this one.
		limited, freed := ch.shared.limit.Load() > 0, 0
		for _, c := range consumers {
			freed += c.settle(outcome)
		}
		if ch.shared.used.Add(int64(-freed)); limited {
			ch.wakeConsumers()
		}
	}
}

// settle returns how many of the deliveries counted against the global prefetch.
func (c *consumer) settle(outcome queue.Outcome) (counted int) {
	var subscriber *queue.Consumer
	if c.subscription != nil {
		subscriber, counted = c.subscription.Consumer, len(c.held)
	}
	if outcome == queue.Requeue && !c.countsReturns() {
		outcome = queue.Release
	}
	if outcome == queue.Ack {
		c.channel.count(c.queue, stats.Ack, len(c.held))
	}
	c.queue.Settle(subscriber, c.held, outcome)
	if c.held = c.held[:0]; cap(c.held) > keptSettlements {
		c.held = nil
	}
	return counted
}

// countsReturns reports whether a message that comes back from the consumer counts towards a delivery limit.
func (c *consumer) countsReturns() bool {
	if c.channel.session.Evicted() {
		return false
	}
	return c.subscription == nil || c.subscription.CountsReturns
}

func (ch *channel) takeAll() []settlement {
	ch.out.Lock()
	defer ch.out.Unlock()
	u := &ch.unacked
	taken, _ := u.take(nil, verdict{multiple: true, outcome: queue.Requeue})
	if u.tidy(); u.timer != nil {
		u.timer.Stop()
		u.timerAt = 0
	}
	return taken
}

func (ch *channel) requeueAll() { ch.settle(ch.takeAll()) }

func (ch *channel) recover(requeue, noWait bool) error {
	if !requeue {
		return wire.Errorf(wire.NotImplemented, "requeue=false")
	}
	taken := ch.takeAll()
	defer ch.settle(taken)
	return ch.reply(nil, noWait, &wire.BasicRecoverOk{})
}
