package v1

import (
	"cmp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/routing"
	"github.com/warrenmq/warren/internal/socket"
)

var (
	accepted = amqptype.Composite(frame.Accepted)
	released = amqptype.Composite(frame.Released)

	errQueueFull = frame.Errorf(frame.ResourceLimitExceeded, "a queue is at its length limit")
)

func rejected(reason error) amqptype.Value {
	return amqptype.Composite(frame.Rejected, explain(reason).Encode())
}

// publisher gives a link's messages to the broker, and sends their outcomes. It implements taker and broker.Confirmer.
type publisher struct {
	receiver *receiver
	toBroker *broker.Publisher
	// target is nil for a link whose messages each have their own address, and then lastTo is the last of those.
	target        *destination
	lastTo        string
	exchange, key []byte
	// staged has the messages since the last flush.
	staged []deliveryRun

	// The output's lock guards the rest. The runs have the tags after answered.
	runs                []deliveryRun
	answered, confirmed uint64
	nacks               []broker.Nack
}

// deliveryRun is deliveries with consecutive IDs, which have had the same fate so far.
type deliveryRun struct {
	first, count    uint32
	settled, routed bool
}

func newPublisher(r *receiver, target *destination) *publisher {
	p := &publisher{receiver: r, toBroker: r.session.toBroker.Sibling(), target: target}
	if target != nil {
		p.exchange, p.key = []byte(target.exchange), []byte(target.key)
	}
	if p.confirms() {
		p.toBroker.Confirm(p)
	}
	return p
}

func (p *publisher) confirms() bool { return p.receiver.mode != frame.Settled }

func (p *publisher) take(m *message.Message, id uint32, settled bool) error {
	var routed bool
	err := p.address(m)
	if m.Mandatory = !settled; err == nil {
		routed, err = p.toBroker.Publish(m)
	}
	if err != nil {
		return p.refuse(id, settled, err)
	}
	if last := len(p.staged) - 1; last >= 0 && p.staged[last] == (deliveryRun{id - p.staged[last].count, p.staged[last].count, settled, routed}) {
		p.staged[last].count++
	} else {
		p.staged = append(p.staged, deliveryRun{id, 1, settled, routed})
	}
	if routed || p.target == nil || p.target.queue == "" {
		return nil
	}
	if declared, _ := broker.TopologyOf(p.receiver.session.conn.client.Session).Queue(p.target.queue); declared == nil && !strings.HasPrefix(p.target.queue, routing.ReplyQueue) {
		return frame.Errorf(frame.ResourceDeleted, "the queue %q has been deleted", p.target.queue)
	}
	return nil
}

// address sets a message's exchange and routing key.
func (p *publisher) address(m *message.Message) error {
	if p.target == nil {
		to, present := message.FieldAt(m.Sections().Properties, message.PropertyTo).AsText()
		if !present {
			return frame.Errorf(frame.PreconditionFailed, "anonymous terminus requires 'to' address to be set")
		}
		if p.lastTo == "" || string(to) != p.lastTo {
			d, valid := parseAddress(string(to))
			if !valid {
				return frame.Errorf(frame.PreconditionFailed, "bad 'to' address string: %.200s", to)
			}
			p.lastTo, p.exchange, p.key = string(to), []byte(d.exchange), []byte(d.key)
		}
	}
	m.Exchange, m.RoutingKey = p.exchange, p.key
	if p.target != nil && p.target.keyInSubject {
		m.RoutingKey, _ = message.FieldAt(m.Sections().Properties, message.PropertySubject).AsText()
	}
	if len(m.RoutingKey) > maxNameBytes {
		return frame.Errorf(frame.PreconditionFailed, "a routing key has at most %d bytes", maxNameBytes)
	}
	return nil
}

// refuse rejects a message that no queue has been offered. The link goes on if the fault is the message's own, and the client can be told.
func (p *publisher) refuse(id uint32, settled bool, reason error) error {
	r, condition := p.receiver, explain(reason).Condition
	r.session.out().Locked(func() { r.refused++ })
	switch {
	case p.target != nil && condition == frame.NotFound:
		r.answer(id, settled, released)
		return reason
	case settled || condition == frame.UnauthorizedAccess:
		return reason
	}
	r.answer(id, settled, rejected(reason))
	return nil
}

func (p *publisher) flush() {
	// The runs go first, so that the outcomes can be sent by whoever learns of them.
	frames := p.receiver.session.out().Begin()
	before := frames.Size()
	for _, run := range p.staged {
		if !p.confirms() {
			p.confirmed += uint64(run.count)
		}
	}
	p.runs, p.staged = append(p.runs, p.staged...), p.staged[:0]
	p.answer(frames)
	p.receiver.session.out().EndReply(before)
	p.toBroker.Flush()
}

func (p *publisher) await() {
	if p.confirms() {
		p.toBroker.Await()
	}
}

func (p *publisher) Confirmed(through uint64, nacks []broker.Nack) {
	out := p.receiver.session.out()
	frames := out.Begin()
	defer out.EndReply(frames.Size())
	p.confirmed, p.nacks = through, append(p.nacks, nacks...)
	p.answer(frames)
}

// answer sends the outcomes of the messages that are both confirmed and in a run. The caller holds the output's lock.
func (p *publisher) answer(frames *socket.Outgoing) {
	r, before, done := p.receiver, p.answered, 0
	for done < len(p.runs) && p.answered < p.confirmed {
		run := &p.runs[done]
		count, outcome := min(uint64(run.count), p.confirmed-p.answered), accepted
		if !run.routed {
			outcome = released
		}
		if len(p.nacks) > 0 {
			count = min(count, p.nacks[0].Tag-p.answered-1)
		}
		if count == 0 {
			count, outcome = 1, rejected(cmp.Or(p.nacks[0].Err, error(errQueueFull)))
			p.nacks = p.nacks[1:]
			r.refused++
		}
		if !run.settled {
			r.appendOutcome(frames, run.first, uint32(count), outcome)
		}
		run.first, run.count, p.answered = run.first+uint32(count), run.count-uint32(count), p.answered+count
		if run.count == 0 {
			done++
		}
	}
	p.runs = slices.Delete(p.runs, 0, done)
	r.finish(frames, uint32(p.answered-before))
}
