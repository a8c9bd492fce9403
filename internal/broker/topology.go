package broker

import (
	"cmp"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/segment"
)

// Topology is what a session may know of its virtual host without any permission, as in RabbitMQ.
type Topology struct{ session *Session }

// TopologyOf returns a session's.
func TopologyOf(s *Session) Topology { return Topology{s} }

// Queue returns a queue's declaration, which must not be changed. That of another session's exclusive queue comes with an error.
func (t Topology) Queue(name string) (*meta.Queue, error) {
	q, err := t.session.findQueue(name)
	if q == nil {
		return nil, err
	}
	return q.definition, err
}

// Whereabouts returns the names of the node that serves a queue, and of all that have a copy.
func (t Topology) Whereabouts(name string) (leader string, holders []string, err error) {
	q, err := t.session.findQueue(name)
	if err != nil {
		return "", nil, err
	}
	tables := t.session.broker.tables
	found, err := q.handle.Inspect(Inspection{Whereabouts: true})
	tables.mu.RLock()
	for _, node := range q.holders {
		holders = append(holders, cmp.Or(tables.nodeNames[node], found.Leader))
	}
	tables.mu.RUnlock()
	return found.Leader, holders, tables.explain(q, err)
}

// Bindings returns those whose source is an exchange, in no order. They must not be changed.
func (t Topology) Bindings(exchange string) ([]*meta.Binding, error) {
	s := t.session
	if s.broker.tables.exchange(s.vhost, exchange) == nil {
		return nil, exchangeNamed(s.vhost.name, exchange).notFound()
	}
	return s.broker.Definitions.BindingsFrom(s.vhost.name, exchange), nil
}

// Route returns the streams that an exchange would send a message with a key and no properties to.
func (t Topology) Route(exchange, key string) (streams []string, err error) {
	s := t.session
	x := s.broker.tables.exchange(s.vhost, exchange)
	if x == nil {
		return nil, exchangeNamed(s.vhost.name, exchange).notFound()
	}
	finder := routeFinder{tables: s.broker.tables, vhost: s.vhost}
	finder.parsed.Keys = [][]byte{[]byte(key)}
	finder.find(x)
	for _, q := range finder.route.queues {
		if q.IsStream() {
			streams = append(streams, q.Name())
		}
	}
	return streams, nil
}

// Check refuses a right that the session lacks on a queue or an exchange, whether or not that exists.
func (t Topology) Check(needed auth.Right, kind meta.Kind, name string) error {
	return CheckRight(t.session.principal, needed, meta.Key{Kind: kind, VHost: t.session.vhost.name, Name: name})
}

// CheckPublish refuses an exchange that the session could publish nothing to.
func (t Topology) CheckPublish(exchange string) error {
	return new(newRouter(t.session.broker.tables, t.session.access)).enter(exchange)
}

// Stream returns one on which the session has a right. A queue of another type is not found.
func (t Topology) Stream(name string, needed auth.Right) (Stream, error) {
	if err := t.Check(needed, meta.KindQueue, name); err != nil {
		return Stream{}, err
	}
	q, _ := t.session.findQueue(name) // No stream is exclusive.
	if q == nil || !q.IsStream() {
		return Stream{}, queueNamed(t.session.vhost.name, name).notFound()
	}
	return Stream{t.session, q}, nil
}

// Stream has the calls of a client that uses a stream by name, and not through an exchange. Each waits for the leader.
type Stream struct {
	session *Session
	*Queue
}

func (s Stream) call(call StreamCall) (Findings, error) {
	found, err := s.handle.Inspect(Inspection{Stream: call})
	return found, s.session.broker.tables.explain(s.Queue, err)
}

// StorePosition adds or moves a named reader.
func (s Stream) StorePosition(name string, next uint64) error {
	position := fsm.Position{Name: name, Next: segment.MessageID(min(next, stream.MaxOffset))}
	if !queue.ArePositionsValid([]fsm.Position{position}) {
		return Errorf(Invalid, "a reader's name has 1 to %d bytes", queue.MaxReaderNameBytes)
	}
	_, err := s.call(StreamCall{Verb: StorePosition, Position: position})
	return err
}

// Position returns a named reader's next offset, which is zero if it has none.
func (s Stream) Position(name string) (next uint64, err error) {
	found, err := s.call(StreamCall{Verb: FindPosition, Position: fsm.Position{Name: name}})
	return uint64(found.Offset), err
}

// Offsets returns that of the oldest message, and of the next.
func (s Stream) Offsets() (first, next uint64, err error) {
	found, err := s.call(StreamCall{Verb: FindOffsets})
	return uint64(found.First), uint64(found.Offset), err
}

// LastID returns the highest of a named producer's IDs whose messages the stream has whole, or zero.
func (s Stream) LastID(producer string) (uint64, error) {
	found, err := s.call(StreamCall{Verb: FindMark, Position: fsm.Position{Name: producer}})
	if found.Mark.Part != segment.WholeID {
		return max(found.Mark.ID, 1) - 1, err
	}
	return found.Mark.ID, err
}

// Join is stream.Join.
func (s Stream) Join(group string, partition int, turn func(holds bool)) *stream.Member {
	return stream.Join(group, partition, func(r stream.Report) (bool, error) {
		found, err := s.call(StreamCall{Verb: AwaitTurn, Member: r})
		return found.Done > 0, err
	}, turn)
}
