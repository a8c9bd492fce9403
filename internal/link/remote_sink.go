package link

import (
	"bytes"
	"errors"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// remoteSink publishes on one channel after another, as a refusal closes one.
type remoteSink struct {
	conn    *remoteConn
	pump    *Pump
	inbox   *inbox
	current *outlet
}

// outlet is one channel, with the parcels that await its confirms, in order.
type outlet struct {
	*amqp.Channel
	mu      sync.Mutex
	flights []*parcel
	// failure is why it closed.
	failure error
}

func (c *remoteConn) publisher(p *Pump, to *inbox) sink {
	c.meter.Store(p.Meter)
	return &remoteSink{conn: c, pump: p, inbox: to}
}

func (s *remoteSink) open() (err error) {
	if s.current != nil && !s.current.IsClosed() {
		return nil
	}
	o := new(outlet)
	if o.Channel, err = s.conn.client.Channel(); err == nil && s.pump.AckMode == OnConfirm {
		err = o.Confirm(false)
	}
	if err != nil {
		return refusalOf(err)
	}
	// Returns are not buffered, so that each is seen before its confirm.
	go o.listen(s.inbox, o.NotifyPublish(make(chan amqp.Confirmation, s.pump.Prefetch)), o.NotifyReturn(make(chan amqp.Return)), o.NotifyClose(make(chan *amqp.Error, 1)))
	s.current = o
	return nil
}

func (s *remoteSink) publish(parcels []*parcel) {
	confirmed, err := s.pump.AckMode == OnConfirm, s.open()
	for _, p := range parcels {
		if p.refusal = err; err != nil {
			s.inbox.answer(p)
		} else if confirmed {
			s.current.publishConfirmed(p, s.pump.Mandatory, s.inbox)
		} else {
			p.refusal = s.current.send(p, false)
			s.inbox.answer(p)
		}
	}
}

func (o *outlet) send(p *parcel, mandatory bool) error {
	publishing, err := messageToClient(&p.Message)
	if err != nil {
		return err
	}
	return o.Publish(string(p.Exchange), string(p.RoutingKey), mandatory, false, publishing)
}

func (o *outlet) publishConfirmed(p *parcel, mandatory bool, to *inbox) {
	o.mu.Lock()
	err := o.failure
	if o.flights = append(o.flights, p); err == nil {
		o.mu.Unlock()
		if err = o.send(p, mandatory); err == nil || errors.Is(err, amqp.ErrClosed) {
			return // Listen answers for it either way.
		}
		o.mu.Lock()
	}
	defer o.mu.Unlock()
	if last := len(o.flights) - 1; last >= 0 && o.flights[last] == p {
		p.refusal, o.flights = err, o.flights[:last]
		to.answer(p)
	}
}

func (o *outlet) listen(to *inbox, confirms <-chan amqp.Confirmation, returns <-chan amqp.Return, closed <-chan *amqp.Error) {
	for confirms != nil || returns != nil {
		select {
		case c, open := <-confirms:
			if open {
				o.land(c.Ack, to)
			} else {
				confirms = nil
			}
		case r, open := <-returns:
			if open {
				o.markReturned(&r)
			} else {
				returns = nil
			}
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failure = errClosed; len(closed) > 0 {
		o.failure = refusalOf(<-closed)
	}
	for _, p := range o.flights {
		p.refusal = o.failure
	}
	to.answer(o.flights...)
	o.flights = nil
}

func (o *outlet) land(acked bool, to *inbox) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.flights) == 0 {
		return
	}
	p := o.flights[0]
	if o.flights[0], o.flights = nil, o.flights[1:]; !acked {
		p.refusal = errNacked
	}
	to.answer(p)
}

// markReturned takes every unconfirmed message that looks the same for the one that came back, as
// a return does not say which it was. That may repeat a twin, where a wrong guess would lose it.
func (o *outlet) markReturned(r *amqp.Return) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, p := range o.flights {
		if bytes.Equal(p.Body, r.Body) && string(p.RoutingKey) == r.RoutingKey && string(p.Exchange) == r.Exchange {
			p.refusal = errUnroutable
		}
	}
}

func (s *remoteSink) close() {
	if s.pump.Meter.noteAlarm(""); s.current != nil {
		s.conn.closeChannel(s.current.Channel)
	}
}
