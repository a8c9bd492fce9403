package link

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

const alarmPoll = 100 * time.Millisecond

// localConn is a session on this broker, and implements broker.Client.
type localConn struct {
	lifetime
	broker  *broker.Broker
	session *broker.Session
	uri     URI
	closing sync.Once
}

// dialLocal acts as the URI's user or, if it has none, as the one who defined the link.
func dialLocal(b *broker.Broker, uri URI, vhost, user string) (Conn, error) {
	if uri.User != "" {
		// Whoever set the URI need not have been on this machine.
		if _, err := b.Authenticate(broker.Credentials{User: uri.User, Password: uri.password, Loopback: user == "" || user == uri.User}); err != nil {
			return nil, wire.Errorf(wire.AccessRefused, "login refused for user '%s'", uri.User)
		}
		user = uri.User
	}
	c := &localConn{lifetime: newLifetime(), broker: b, uri: uri}
	var err error
	if c.session, err = b.ConnectLink(user, cmp.Or(uri.VHost, vhost), c); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *localConn) Disconnect(reason *wire.Error) { c.end(reason) }
func (*localConn) AlarmChanged()                   {}
func (c *localConn) URI() URI                      { return c.uri }
func (c *localConn) ClusterName() string           { return c.broker.ClusterName() }

func (c *localConn) Close() {
	c.end(errClosed)
	c.closing.Do(c.session.Close)
}

func (c *localConn) DeclareQueue(m *wire.QueueDeclare) (*wire.QueueDeclareOk, error) {
	return c.session.DeclareQueue(m)
}

func (c *localConn) DeleteQueue(m *wire.QueueDelete) error {
	_, err := c.session.DeleteQueue(m)
	return err
}

func (c *localConn) DeclareExchange(m *wire.ExchangeDeclare) error {
	return c.session.DeclareExchange(m)
}
func (c *localConn) DeleteExchange(m *wire.ExchangeDelete) error { return c.session.DeleteExchange(m) }
func (c *localConn) Bind(binding meta.Binding) error             { return c.session.Bind(binding) }
func (c *localConn) Unbind(binding meta.Binding) error           { return c.session.Unbind(binding) }

// localSource implements queue.Sink. Its prefetch is its only bound.
type localSource struct {
	*broker.Subscription
	session  *broker.Session
	meter    *broker.Meter
	inbox    *inbox
	stopping sync.Once

	mu sync.Mutex
	// unacked has each delivery by its tag.
	unacked map[uint64]queue.Held
	lastTag uint64
}

func (c *localConn) subscribe(p *Pump, to *inbox) (_ source, err error) {
	s := &localSource{session: c.session, meter: &c.session.NewPublisher().Meter, inbox: to, unacked: map[uint64]queue.Held{}}
	if s.Subscription, err = c.session.Subscribe(&wire.BasicConsume{Queue: p.Queue, Exclusive: p.Exclusive, Arguments: p.Arguments}, s); err != nil {
		return nil, err
	}
	s.Queue.Start(s.Consumer, p.Prefetch)
	return s, nil
}

func (*localSource) Ready() bool  { return true }
func (*localSource) Take() bool   { return true }
func (s *localSource) Cancelled() { s.inbox.fail(errCancelled) }

func (s *localSource) Deliver(deliveries []queue.Delivery) {
	parcels := make([]*parcel, len(deliveries))
	s.mu.Lock()
	for i := range deliveries {
		d := &deliveries[i]
		s.lastTag++
		s.unacked[s.lastTag], parcels[i] = d.Held(), &parcel{Message: d.Clone(), redelivered: d.Redelivered, tag: s.lastTag}
	}
	s.mu.Unlock()
	s.meter.Count(s.Queue, stats.Deliver, len(deliveries))
	s.inbox.add(func(p *post) { p.delivered = append(p.delivered, parcels...) })
}

func (s *localSource) ack(parcels []*parcel, _ bool) {
	held := make([]queue.Held, len(parcels))
	s.mu.Lock()
	for i, p := range parcels {
		held[i] = s.unacked[p.tag]
		delete(s.unacked, p.tag)
	}
	s.mu.Unlock()
	s.meter.Count(s.Queue, stats.Ack, len(held))
	s.Queue.Settle(s.Consumer, held, queue.Ack)
}

func (s *localSource) stop() { s.stopping.Do(func() { s.session.Unsubscribe(s.Subscription) }) }

func (s *localSource) close() {
	s.stop()
	var held []queue.Held
	for _, tag := range slices.Sorted(maps.Keys(s.unacked)) {
		held = append(held, s.unacked[tag])
	}
	if len(held) > 0 {
		s.Queue.Settle(s.Consumer, held, queue.Release)
	}
}

// localSink implements broker.Confirmer.
type localSink struct {
	*broker.Publisher
	conn  *localConn
	pump  *Pump
	inbox *inbox

	mu sync.Mutex
	// flights have the tags after confirmed.
	flights   []*parcel
	confirmed uint64
}

func (c *localConn) publisher(p *Pump, to *inbox) sink {
	s := &localSink{Publisher: c.session.NewPublisher(), conn: c, pump: p, inbox: to}
	if p.AckMode == OnConfirm {
		s.Confirm(s)
	}
	return s
}

func (s *localSink) publish(parcels []*parcel) {
	s.awaitAlarm()
	now := time.Now().UnixMilli()
	for _, p := range parcels {
		m := p.Message
		m.Time = now
		if s.pump.AckMode != OnConfirm {
			_, p.refusal = s.Publish(&m)
			continue
		}
		s.publishConfirmed(p, &m)
	}
	if s.Flush(); s.pump.AckMode != OnConfirm {
		s.inbox.answer(parcels...)
	}
}

// publishConfirmed lists a parcel first, as a publisher that has gathered much flushes by itself.
func (s *localSink) publishConfirmed(p *parcel, m *segment.Message) {
	s.mu.Lock()
	s.flights = append(s.flights, p)
	s.mu.Unlock()
	routed, err := s.Publish(m)
	if err == nil && (routed || !s.pump.Mandatory) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// One that fails takes no tag. One that goes nowhere adds no bytes, so it has not been flushed.
	if p.refusal = cmp.Or(err, errUnroutable); err != nil {
		s.flights = s.flights[:len(s.flights)-1]
		s.inbox.answer(p)
	}
}

func (s *localSink) awaitAlarm() {
	for alarm := s.conn.broker.Alarm(); alarm != "" && s.conn.Err() == nil; alarm = s.conn.broker.Alarm() {
		s.pump.Meter.noteAlarm(alarm)
		time.Sleep(alarmPoll)
		s.pump.Meter.noteAlarm(s.conn.broker.Alarm())
	}
}

func (s *localSink) Confirmed(through uint64, nacks []broker.Nack) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, nack := range nacks {
		s.flights[nack.Tag-s.confirmed-1].refusal = errNacked
	}
	landed := s.flights[:through-s.confirmed]
	s.inbox.answer(landed...)
	clear(landed)
	s.flights, s.confirmed = s.flights[len(landed):], through
}

func (s *localSink) close() { s.pump.Meter.noteAlarm("") }
