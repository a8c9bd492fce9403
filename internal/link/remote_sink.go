package link

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/amqpclient"
	"github.com/warrenmq/warren/internal/message"
)

// remoteSink publishes to another broker, on one channel after another.
//
// A broker refuses a message by closing the channel, without the confirms that it still owes.
// Those messages have to be sent again, though it may have them. So a message that might be
// refused is sent alone: after all earlier confirms, and before any later message.
type remoteSink struct {
	outbox
	conn      *remoteConn
	isWarren  bool
	mandatory bool
	inbox     *inbox

	// These are the goroutine's.
	channel *amqpclient.Publisher[*parcel]
	proven  proven
	// alone is the parcel that is being sent alone, if any.
	alone *parcel
}

// suspicion is shared by the parcels that were unconfirmed when a broker refused one of them.
// They are sent alone until that one has been found.
type suspicion struct{ cleared bool }

var outcomeErrors = map[amqpclient.Outcome]error{amqpclient.Nacked: errNacked, amqpclient.Returned: errUnroutable}

func (c *remoteConn) openSink(mandatory bool, to *inbox) sink {
	s := &remoteSink{conn: c, isWarren: c.isWarren(), mandatory: mandatory, inbox: to}
	s.start(to, s.run)
	return s
}

func (s *remoteSink) run(ctx context.Context) {
	for ctx.Err() == nil {
		var closed <-chan struct{}
		if s.channel != nil {
			closed = s.channel.Done()
		}
		select {
		case <-ctx.Done():
		case <-closed:
			s.answerForChannel(nil)
		case <-s.ready:
			s.sendAll(ctx, s.take())
		}
	}
	if s.channel == nil {
		return
	}
	if s.conn.Err() != nil {
		<-s.channel.Done()
		s.answerForChannel(nil)
		return
	}
	s.channel.Close()
}

func (s *remoteSink) sendAll(ctx context.Context, parcels []*parcel) {
	if err := s.open(ctx); err != nil {
		if s.conn.Err() == nil && ctx.Err() == nil {
			s.answerAll(parcels, err)
		}
		return
	}
	for i, p := range parcels {
		handled, err := s.send(ctx, p)
		if err == nil {
			continue
		}
		if handled {
			i++
		}
		if ctx.Err() == nil {
			s.answerForChannel(parcels[i:])
		}
		return
	}
	s.channel.Flush()
}

func (s *remoteSink) open(ctx context.Context) (err error) {
	if s.channel == nil {
		s.channel, err = amqpclient.OpenPublisher(ctx, s.conn.Conn, s.mandatory, s.confirmed)
	}
	return err
}

func (s *remoteSink) confirmed(confirms []amqpclient.Confirm[*parcel]) {
	answers := make([]answer, len(confirms))
	for i, c := range confirms {
		answers[i].parcel = c.Token
		if c.Outcome != amqpclient.Acked {
			answers[i].refusal = outcomeErrors[c.Outcome]
		}
	}
	s.inbox.answer(answers...)
}

// send fails only if the channel or ctx has ended. Handled says that the parcel has an answer, or is among the channel's unconfirmed.
func (s *remoteSink) send(ctx context.Context, p *parcel) (handled bool, err error) {
	var properties message.Properties
	encoded := p.AMQP091()
	malformed := properties.Parse(encoded)
	if s.refuseFatal(p, encoded, malformed) {
		return true, nil
	}
	outgoing := amqpclient.Message{Exchange: p.Exchange, RoutingKey: p.RoutingKey, Properties: encoded, Body: p.Body}
	isSuspect := p.suspicion != nil && !p.suspicion.cleared
	if malformed == nil && !isSuspect && s.proven.covers(&outgoing, &properties) {
		err = s.channel.Publish(ctx, p, outgoing)
		return err == nil, err
	}
	if err = s.channel.AwaitConfirms(ctx); err != nil {
		return false, err
	}
	if err = s.channel.Publish(ctx, p, outgoing); err != nil {
		return false, err
	}
	s.alone = p
	if err = s.channel.AwaitConfirms(ctx); err != nil {
		return true, err
	}
	s.alone = nil
	s.proven.add(&outgoing, &properties)
	return true, nil
}

// refuseFatal answers for a parcel for which the broker would close the whole connection, and reports whether it has.
func (s *remoteSink) refuseFatal(p *parcel, properties []byte, malformed error) bool {
	refusal := s.conn.CheckSize(properties)
	if malformed != nil && s.isWarren {
		refusal = wire.Errorf(wire.FrameError, "%v", malformed) // As the broker would, so that the message is blamed.
	}
	if refusal != nil {
		s.inbox.answer(answer{p, refusal})
	}
	return refusal != nil
}

// answerForChannel answers for all that a channel which has ended leaves without an outcome.
func (s *remoteSink) answerForChannel(unsent []*parcel) {
	unconfirmed, reason, alone := s.channel.Unconfirmed(), s.channel.Err(), s.alone
	s.channel, s.alone = nil, nil
	s.proven.forget(reason)
	switch {
	case s.conn.Err() != nil && !blamesMessage(reason):
	case slices.Contains(unconfirmed, alone):
		if alone.suspicion != nil {
			alone.suspicion.cleared = true
		}
		alone.suspicion = new(suspicion)
		s.answerAll(unconfirmed, reason)
		unconfirmed = nil
	default:
		shared := new(suspicion)
		for _, p := range unconfirmed {
			p.suspicion = shared
		}
	}
	s.answerAll(slices.Concat(unconfirmed, unsent, s.take()), errInterrupted)
}

func (s *remoteSink) answerAll(parcels []*parcel, refusal error) {
	answers := make([]answer, len(parcels))
	for i, p := range parcels {
		answers[i] = answer{p, refusal}
	}
	s.inbox.answer(answers...)
}

// close leaves no answer to come if the connection has ended. Otherwise late confirms may still reach the inbox.
func (s *remoteSink) close() {
	s.stop()
	<-s.stopped
}
