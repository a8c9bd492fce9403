package streamproto

import (
	"cmp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

const (
	// stepDownPatience is how long a consumer that loses its turn has to store its offset, before another starts.
	stepDownPatience = 3 * time.Second
	// maxPropertyBytes bounds what a subscription keeps of its request, which is mostly filter values.
	maxPropertyBytes = 64 << 10
)

// subscriptions is a connection's.
type subscriptions struct {
	conn *connection
	// byID is changed under the output's lock.
	byID map[uint8]*subscription
	// unstarted is one whose response has yet to be sent, and credited has those with new credit.
	unstarted *subscription
	credited  []*subscription
	// lastUpdate is the correlation ID of the last consumer update.
	lastUpdate uint32
}

// subscription is one of them. It has a reader while it is active, which is always unless it is one of a group.
type subscription struct {
	conn       *connection
	id         uint8
	stream     broker.Stream
	start      stream.Start
	properties message.Table
	// member is nil unless only one consumer with its name is active at a time.
	member *stream.Member
	// update is the ID of the consumer update that awaits its answer, or zero. Answered is set if that ends its turn.
	update   uint32
	answered chan struct{}

	// The output's lock guards changes to the rest. Offset is that of the last message sent.
	credit           atomic.Int64
	reader           *reader
	messages, offset uint64
}

// readStart returns false for the type that stands for no wish.
func readStart(r *request) (start stream.Start, given bool, err error) {
	switch kind := r.U16(); kind {
	case wire.AtNone:
		return start, false, nil
	case wire.AtFirst:
		start.Kind = stream.AtOffset
	case wire.AtLast:
		start.Kind = stream.AtLast
	case wire.AtNext:
	case wire.AtOffset:
		start = stream.Start{Kind: stream.AtOffset, Value: int64(min(r.U64(), stream.MaxOffset))}
	case wire.AtTime:
		start = stream.Start{Kind: stream.AtTime, Value: int64(r.U64())}
	default:
		err = wire.Errorf(wire.PreconditionFailed, "offset type %d is unknown", kind)
	}
	return start, true, err
}

func subscribe(c *connection, r *request) (wire.Fields, error) {
	s := &subscription{conn: c, id: r.U8()}
	streamName := r.Text()
	var startErr, err error
	s.start, _, startErr = readStart(r)
	s.credit.Store(int64(r.U16()))
	if len(r.Rest) > maxPropertyBytes {
		return nil, wire.Errorf(wire.PreconditionFailed, "a subscription's properties have at most %d bytes", maxPropertyBytes)
	}
	s.properties = message.Texts(r.Pairs()...)
	s.stream, err = c.topology.Stream(streamName, auth.Read)
	ss := &c.subscriptions
	switch err = cmp.Or(r.Err(), err, startErr, checkNames(s.property("name"))); {
	case err != nil:
	case ss.byID[s.id] != nil:
		err = wire.Errorf(wire.SubscriptionExists, "subscription %d exists already", s.id)
	case s.isInGroup() && s.property("name") == "":
		err = wire.Errorf(wire.PreconditionFailed, "a single active consumer needs a name")
	case !s.isInGroup():
		err = s.openReader(s.start)
	}
	if err != nil {
		return nil, err
	}
	c.client.Out.Locked(func() {
		if ss.byID == nil {
			ss.byID = map[uint8]*subscription{}
		}
		ss.byID[s.id] = s
	})
	ss.unstarted = s
	return nil, nil
}

func (s *subscription) property(name string) string {
	value, _ := s.properties.Text(name)
	return value
}

func (s *subscription) isInGroup() bool { return s.property("single-active-consumer") == "true" }

func (s *subscription) isListed() bool { return s.conn.subscriptions.byID[s.id] == s }

// startNew follows each response, as a client must have that of a subscription before anything for it.
func (ss *subscriptions) startNew() {
	s := ss.unstarted
	if s == nil {
		return
	}
	ss.unstarted = nil
	ss.conn.client.AnnounceConsumer("consumer.created", s.describeConsumer)
	if !s.isInGroup() {
		s.reader.start()
		return
	}
	partitions, _ := ss.conn.partitionsOf(s.property("super-stream")) // Then it has none.
	s.member = s.stream.Join(s.property("name"), slices.Index(partitions, s.stream.Name()), s.turn)
	go s.watchStream()
}

// watchStream stands in for a reader, which a member that waits has not got, in noticing that the stream has gone.
func (s *subscription) watchStream() {
	select {
	case <-s.stream.Removed():
		s.dropLater()
	case <-s.member.Left():
	}
}

func (s *subscription) dropLater() {
	s.conn.later(func() {
		if s.isListed() {
			s.conn.dropStream(s.stream.Name())
		}
	})
}

// turn is called on the member's goroutine. At the end of a turn it waits for the client to store its offset.
func (s *subscription) turn(holds bool) {
	if holds {
		s.conn.later(func() { s.sendUpdate(nil) })
		return
	}
	answered := make(chan struct{})
	s.conn.later(func() { s.sendUpdate(answered) })
	select {
	case <-answered:
	case <-time.After(stepDownPatience):
	}
	s.conn.offsets.await()
}

// sendUpdate tells the client that its turn has come or, if answered is set, has ended.
func (s *subscription) sendUpdate(answered chan struct{}) {
	if !s.isListed() {
		return
	}
	s.closeReader()
	ss := &s.conn.subscriptions
	ss.lastUpdate++
	s.update, s.answered = ss.lastUpdate, answered
	s.conn.send(wire.ConsumerUpdate, wire.Fields{}.U32(s.update).U8(s.id).U8(uint8(field.Flag(answered == nil))))
}

// takeUpdate takes the client's answer, which says where a turn starts. It passes over one that has been overtaken.
func (ss *subscriptions) takeUpdate(r *request) error {
	correlation, _ := r.U32(), r.U16()
	start, given, err := readStart(r)
	if err = cmp.Or(r.Err(), err); err != nil {
		return err
	}
	for _, s := range ss.byID {
		if s.update == correlation && correlation != 0 {
			s.update = 0
			if !given {
				start = s.start
			}
			s.finishUpdate(start)
		}
	}
	return nil
}

func (s *subscription) finishUpdate(start stream.Start) {
	if s.answered != nil {
		close(s.answered)
		return
	}
	if err := s.openReader(start); err != nil {
		s.conn.client.Log().Warn("a stream consumer could not take its turn", "reason", err)
		s.dropLater()
		return
	}
	s.reader.start()
}

func (s *subscription) openReader(start stream.Start) error {
	r, err := newReader(s, start)
	s.conn.client.Out.Locked(func() { s.reader = r })
	return leaderError(err)
}

func (s *subscription) closeReader() {
	if r := s.reader; r != nil {
		r.close()
		s.conn.client.Out.Locked(func() { s.reader = nil })
	}
}

func (ss *subscriptions) addCredit(id uint8, credit int16) {
	s := ss.byID[id]
	if s == nil {
		ss.conn.send(wire.Credit|wire.Response, wire.Fields{}.U16(wire.NoSubscription).U8(id))
		return
	}
	out := &ss.conn.client.Out
	frames := out.Begin()
	defer out.End()
	wasOut := s.credit.Add(int64(credit)) <= int64(credit)
	if s.reader != nil && wasOut {
		s.reader.sendWaiting(frames)
		ss.credited = append(ss.credited, s)
	}
}

// wake follows the credit of a read.
func (ss *subscriptions) wake() {
	for _, s := range ss.credited {
		if s.reader != nil {
			s.reader.source.Wake()
		}
	}
	clear(ss.credited)
	ss.credited = ss.credited[:0]
}

func unsubscribe(c *connection, r *request) (wire.Fields, error) {
	s := c.subscriptions.byID[r.U8()]
	if s == nil || r.Err() != nil {
		return nil, wire.Errorf(wire.NoSubscription, "there is no such subscription")
	}
	c.offsets.await() // Whoever reads next under its name goes on from there.
	c.subscriptions.remove(s)
	return nil, nil
}

func (ss *subscriptions) remove(s *subscription) {
	s.closeReader()
	if s.member != nil {
		s.member.Leave()
	}
	ss.conn.client.Out.Locked(func() { delete(ss.byID, s.id) })
	ss.conn.client.AnnounceConsumer("consumer.deleted", s.describeConsumer)
}

// drop removes those of a stream, and reports whether there were any.
func (ss *subscriptions) drop(stream string) (dropped bool) {
	for _, s := range ss.byID {
		if s.stream.Name() == stream {
			ss.remove(s)
			dropped = true
		}
	}
	return dropped
}

func (ss *subscriptions) release() {
	for _, s := range ss.byID {
		ss.remove(s)
	}
}

// describe is called under the output's lock.
func (s *subscription) describe() stats.Attachment {
	return stats.Attachment{
		Handle: int(s.id), Name: s.property("name"), Address: s.stream.Name(), Settled: true, Waiting: s.reader == nil,
		Credit: int(s.credit.Load()), Messages: s.messages, Offset: s.offset, Properties: stats.Table{Table: s.properties},
	}
}

func (s *subscription) describeConsumer(of *stats.Connection) stats.Consumer {
	d := socket.DescribeConsumer(of, 0, "stream.subid-"+strconv.Itoa(int(s.id)), s.stream.Name())
	d.Arguments = stats.Table{Table: s.properties}
	if s.isInGroup() {
		d.Activity = stats.SingleActive
	}
	if s.reader == nil {
		d.Activity = stats.Waiting
	}
	return d
}
