package broker

import (
	"cmp"
	"errors"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

var errProducerBroken = errors.New("an earlier message of the producer's could not be stored")

// Producer is a Publisher to one stream, with no exchange in between. It needs the right to write to the stream itself.
type Producer struct {
	publisher *Publisher
	route     route
	origin    origin
	key       []byte
	marker    marker
	// refusal is from the last check of that right, which was at the origin's version.
	refusal error
}

// marker gives a named producer's batches their marks.
type marker struct {
	name string
	// next is that of the message being added, and highest the highest so far.
	next, highest segment.Mark
	// behind says that the message has reached no batch.
	behind bool
}

func (m *marker) note(p *segment.Producer) {
	if p.Name == "" {
		p.Name, p.After = m.name, m.highest
	}
	p.Marks, m.behind = append(p.Marks, m.next), false
	if m.highest.Before(m.next) {
		m.highest = m.next
	}
}

// NewProducer returns one on a publisher's channel. If it has a name, the stream leaves out the messages whose marks it has passed.
func (s Stream) NewProducer(channel *Publisher, name string, report Confirmer) *Producer {
	p := &Producer{publisher: channel.Sibling(), key: []byte(s.Name()), marker: marker{name: name}}
	p.route = route{queues: []*Queue{s.Queue}, storage: storage{persistent: true}}
	p.origin = origin{exchange: s.session.broker.tables.exchange(s.session.vhost, ""), byName: true, certainty: Current}
	p.publisher.Confirm(report)
	p.publisher.batcher.forwards = true // Its client is to hear that the stream has gone.
	if name != "" {
		p.publisher.batcher.marker = &p.marker
	}
	return p
}

// Publish takes a message whose time, format, properties and body are set. It gets the next tag whatever becomes of it.
func (p *Producer) Publish(m *message.Message, mark segment.Mark) {
	s := p.publisher.session
	if version := s.broker.tables.version.Load(); version != p.origin.version {
		p.origin.version, p.refusal = version, s.check(auth.Write, p.route.queues[0].resource)
	}
	switch {
	case p.refusal != nil || p.origin.exchange == nil:
		p.Refuse(cmp.Or(p.refusal, errNoVHost(s.vhost.name)))
	case p.marker.behind:
		p.Refuse(errProducerBroken)
	default:
		m.Exchange, m.RoutingKey = nil, p.key
		p.marker.next, p.marker.behind = mark, p.marker.name != ""
		p.publisher.send(m, &p.route, p.origin)
	}
}

// Refuse takes the next tag, and has it nacked. A named producer's later messages are nacked too, or this one would be a repeat when it came again.
func (p *Producer) Refuse(reason error) {
	p.marker.behind = p.marker.name != ""
	p.publisher.batcher.nack(reason)
}

// Flush is Publisher.Flush.
func (p *Producer) Flush() { p.publisher.Flush() }

// Await is Publisher.Await.
func (p *Producer) Await() { p.publisher.Await() }
