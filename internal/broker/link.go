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
	l.publisher.Track(report)
	return l
}

// routeSerial stands among a message's queues for its route, while that is in doubt. No queue has this number.
// The route's nack so has the link try again, and the queues that took the message do not get it twice.
const routeSerial = 0

// PublishToEach routes a message as Publisher.Publish does.
//
// Choose is given the queues that the message is routed to, as numbers that last as long as this process, and
// returns those to publish to, in the same order. Each takes the next tag in turn. If it returns none, the message takes one tag.
func (l *LinkPublisher) PublishToEach(m *message.Message, choose func(queues []uint64, routed bool) []uint64) error {
	p := l.publisher
	r, from, err := p.route(m)
	if err != nil {
		return err
	}
	routed := p.sendReplies(m, r) || len(r.queues) > 0
	// A crash could bring back a route that it has missed. A link can wait for that sync here.
	if reachedByName := routed && from.byName; !reachedByName {
		if err = p.session.broker.metadata.awaitRemovals(); err != nil {
			return err
		}
	}
	inDoubt := !from.certainty.vouchesFor(routed, from.byName)
	l.serials = l.serials[:0]
	if inDoubt && routed {
		l.serials = append(l.serials, routeSerial)
	}
	for _, q := range r.queues {
		l.serials = append(l.serials, q.serial)
	}
	chosen := choose(l.serials, routed)
	switch {
	case len(chosen) > 0 && chosen[0] == routeSerial:
		chosen = chosen[1:]
		l.doubt(m, r, from)
	case inDoubt && !routed:
		l.doubt(m, r, from)
	case len(chosen) == 0:
		p.batcher.takeTag()
	}
	p.count(m, from.exchange, len(chosen))
	if isLarge(m) && len(chosen) > 1 {
		// If this fails, so does each queue's own try.
		if shared, err := fileBody(r.queues[0].bodies, m, len(chosen)); err == nil {
			defer shared.Large.Release()
			m = &shared
		}
	}
	for i, q := range r.queues {
		if len(chosen) > 0 && chosen[0] == q.serial {
			chosen = chosen[1:]
			p.batcher.add(m, r.queues[i:i+1], &r.storage)
		}
	}
	return nil
}

// doubt takes a tag for a route that the node cannot vouch for.
func (l *LinkPublisher) doubt(m *message.Message, r *route, from origin) {
	p := l.publisher
	if from.certainty != Unsure {
		p.batcher.nack(errNotCurrent)
		return
	}
	p.batcher.doubtNextRoute(p.session.vhost, from.version, m, r)
	p.batcher.takeTag()
}

// Flush is Publisher.Flush.
func (l *LinkPublisher) Flush() { l.publisher.Flush() }
