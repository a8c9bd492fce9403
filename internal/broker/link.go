package broker

import "github.com/warrenmq/warren/internal/message"

// These are what a link and the broker at its other end tell each other, in whichever protocol.
const (
	// RemoteClientProperty, in a client's properties, has it treated as remote though it connects over loopback.
	// A link sends it for an owner who need not be on this machine. It only ever takes rights away.
	RemoteClientProperty = "warren_remote_client"
	// LinksCapability tells a link that the broker honours RemoteClientProperty and x-count-returns.
	LinksCapability = "warren_links"
)

// LinkPublisher has a confirm for each of a message's queues, so that a link can send it again to only those that refused it.
type LinkPublisher struct {
	publisher *Publisher
	serials   []uint64
}

// NewLinkPublisher returns a publisher with the session's permissions.
func (s *Session) NewLinkPublisher(report Confirmer) *LinkPublisher {
	l := &LinkPublisher{publisher: s.NewPublisher()}
	l.publisher.Confirm(report)
	return l
}

// PublishToEach routes a message as Publisher.Publish does.
//
// Choose is given the queues that the message is routed to, as numbers that last as long as this process, and
// returns those to publish to, in the same order. Each takes the next tag in turn. If it returns none, the message takes one tag.
func (l *LinkPublisher) PublishToEach(m *message.Message, choose func(queues []uint64, routed bool) []uint64) error {
	p := l.publisher
	r, err := p.router.prepare(m)
	if err != nil {
		return err
	}
	routed := p.sendReplies(m, r) || len(r.queues) > 0
	l.serials = l.serials[:0]
	for _, q := range r.queues {
		l.serials = append(l.serials, q.serial)
	}
	chosen := choose(l.serials, routed)
	p.count(p.router.exchange, len(chosen))
	switch {
	case !routed && !p.session.broker.cluster.IsCurrent():
		p.batcher.nack(errNotCurrent)
	case len(chosen) == 0:
		p.batcher.takeTag()
	}
	for i, q := range r.queues {
		if len(chosen) > 0 && chosen[0] == q.serial {
			chosen = chosen[1:]
			p.batcher.add(m, r.queues[i:i+1], &r.storage)
		}
	}
	return nil
}

// Flush is Publisher.Flush.
func (l *LinkPublisher) Flush() { l.publisher.Flush() }
