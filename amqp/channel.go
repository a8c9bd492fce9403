package amqp

import (
	"net"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// The classes of method that have a part of the channel to themselves.
const (
	exchangeClass = 40
	queueClass    = 50
	basicClass    = 60
)

// channel is one AMQP channel. It passes each frame to one of its parts, and keeps their effects in order.
type channel struct {
	conn   *connection
	number uint16
	// closing says that channel.close has been sent, and its answer is awaited.
	closing bool
	// dirty says that it is in the connection's list.
	dirty bool

	out       channelOutput
	declarer  declarer
	assembler assembler
	publisher publisher
	unacked   deliveries
	consumers consumerSet
	settler   settler
	// tx is nil unless the channel is transactional. It is set under the output's lock.
	tx *transaction
}

func newChannel(c *connection, number uint16) *channel {
	options, toBroker := c.options, c.client.Session.NewPublisher()
	toBroker.Channel = number
	ch := &channel{conn: c, number: number}
	ch.out = channelOutput{shared: &c.client.Out, number: number, frameMax: c.terms.frameMax, meter: toBroker.Meter()}
	ch.declarer = declarer{session: c.client.Session, out: &ch.out}
	ch.assembler = assembler{maxBodyBytes: c.client.Server.Options.MaxMessageBytes, budget: &c.client.Budget, broker: c.client.Server.Broker}
	ch.publisher = publisher{toBroker: toBroker, out: &ch.out}
	ch.unacked.onTimer = func() { c.client.Mailbox.Post(ch.checkTimeouts) }
	ch.consumers = consumerSet{
		conn: c.client, replies: toBroker, terms: &c.terms, out: &ch.out, unacked: &ch.unacked,
		limit: options.MaxConsumersPerChannel, prefetch: int(options.DefaultPrefetch),
	}
	ch.settler = settler{session: c.client.Session, out: &ch.out, unacked: &ch.unacked, consumers: &ch.consumers}
	return ch
}

// handle takes a frame. Publishes and acks are gathered, and any other method first sees their effects.
func (ch *channel) handle(frame wire.Frame) error {
	c := ch.conn
	switch {
	case ch.closing:
		ch.handleWhileClosing(frame)
		return nil
	case ch.assembler.isBusy():
		c.method = wire.IDBasicPublish
		return ch.handleContent(frame)
	case frame.Type != wire.FrameMethod:
		return errNotMethod
	}
	c.method, _ = wire.PeekMethodID(frame.Payload)
	switch c.method {
	case wire.IDBasicPublish:
		return ch.beginPublish(frame.Payload)
	case wire.IDBasicAck, wire.IDBasicNack, wire.IDBasicReject:
		c.markDirty(ch)
		return ch.settler.add(c.method, frame.Payload)
	}
	method, err := c.decode(frame)
	if err != nil {
		return err
	}
	c.flush()
	if err = c.client.AwaitReplies(); err != nil {
		return err
	}
	if ch.closing {
		ch.handleWhileClosing(frame)
		return nil
	}
	return ch.handleMethod(method)
}

func (ch *channel) beginPublish(payload []byte) error {
	c := ch.conn
	if reason := c.client.Server.Broker.Alarm(); reason != "" {
		if err := c.awaitAlarm(reason); err != nil || ch.closing {
			return err
		}
	}
	c.markDirty(ch)
	return ch.assembler.begin(payload)
}

func (ch *channel) handleContent(frame wire.Frame) error {
	ch.conn.markDirty(ch)
	m, err := ch.assembler.add(frame)
	if m == nil {
		return err
	}
	m.Time = ch.conn.now
	if ch.tx != nil {
		err = ch.tx.addPublish(m)
	} else {
		err = ch.publisher.publish(m)
	}
	ch.assembler.releaseBody()
	return err
}

// flush stores publishes before it settles acks: a client that republishes a
// message and then acks it must not lose it to a crash in between.
func (ch *channel) flush() {
	ch.assembler.detach()
	ch.publisher.flush()
	for ch.settler.hasPending() {
		settlements, unknown := ch.settler.takePending()
		if ch.tx != nil {
			ch.tx.addSettlements(settlements)
		} else {
			ch.settler.settle(settlements)
		}
		if unknown != nil {
			ch.fail(wire.Errorf(wire.PreconditionFailed, "unknown delivery tag %d", unknown.tag), unknown.method)
		}
	}
}

// handleMethod takes every method but publish, ack, nack and reject.
func (ch *channel) handleMethod(method wire.Method) error {
	switch method.ID().Class() {
	case exchangeClass:
		return ch.declarer.handleExchangeMethod(method)
	case queueClass:
		return ch.declarer.handleQueueMethod(method)
	case basicClass:
		return ch.handleBasicMethod(method)
	}
	switch m := method.(type) {
	case *wire.ChannelOpen:
		return wire.Errorf(wire.ChannelError, "second 'channel.open' seen")
	case *wire.ChannelClose:
		ch.closing = true
		ch.release()
		ch.conn.removeChannel(ch)
		ch.out.send(&wire.ChannelCloseOk{})
	case *wire.ChannelFlow:
		if !m.Active {
			return wire.Errorf(wire.NotImplemented, "active=false")
		}
		ch.out.send(&wire.ChannelFlowOk{Active: true})
	case *wire.ChannelFlowOk, *wire.ChannelCloseOk:
	case *wire.AccessRequest:
		ch.out.send(&wire.AccessRequestOk{Ticket: 1})
	case *wire.ConfirmSelect:
		return ch.out.reply(ch.selectConfirms(), m.NoWait, &wire.ConfirmSelectOk{})
	case *wire.TxSelect:
		return ch.out.reply(ch.selectTransactions(), false, &wire.TxSelectOk{})
	case *wire.TxCommit:
		return ch.out.reply(ch.commit(), false, &wire.TxCommitOk{})
	case *wire.TxRollback:
		return ch.out.reply(ch.rollBack(), false, &wire.TxRollbackOk{})
	default:
		return errUnexpected(method)
	}
	return nil
}

func (ch *channel) handleBasicMethod(method wire.Method) error {
	switch m := method.(type) {
	case *wire.BasicQos:
		return ch.consumers.setPrefetch(m)
	case *wire.BasicConsume:
		return ch.consumers.consume(m, ch.declarer.queueNamed)
	case *wire.BasicCancel:
		ch.consumers.cancel(m.ConsumerTag)
		return ch.out.reply(nil, m.NoWait, &wire.BasicCancelOk{ConsumerTag: m.ConsumerTag})
	case *wire.BasicCancelOk:
		return nil
	case *wire.BasicGet:
		return ch.get(m)
	case *wire.BasicRecover:
		return ch.settler.recover(m.Requeue, false)
	case *wire.BasicRecoverAsync:
		return ch.settler.recover(m.Requeue, true)
	}
	return errUnexpected(method)
}

func errUnexpected(method wire.Method) error {
	return wire.Errorf(wire.CommandInvalid, "a client may not send %s on a channel", method.ID())
}

func (ch *channel) get(m *wire.BasicGet) error {
	if ch.conn.client.IsAborted() {
		return net.ErrClosed // The answer would be discarded, and a no-ack message with it.
	}
	name, err := ch.declarer.queueNamed(m.Queue)
	if err != nil {
		return err
	}
	return ch.consumers.get(name, m.NoAck)
}

func (ch *channel) selectConfirms() error {
	if ch.tx != nil {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.publisher.selectConfirms()
	return nil
}

func (ch *channel) selectTransactions() error {
	if ch.publisher.confirming {
		return wire.Errorf(wire.PreconditionFailed, "cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		tx := newTransaction(&ch.publisher, &ch.settler, &ch.conn.client.Budget)
		ch.out.shared.Locked(func() { ch.tx = tx })
	}
	return nil
}

var errNotTransactional = wire.Errorf(wire.PreconditionFailed, "channel is not transactional")

func (ch *channel) commit() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	return ch.tx.commit(ch.conn.client.Log)
}

func (ch *channel) rollBack() error {
	if ch.tx == nil {
		return errNotTransactional
	}
	ch.tx.reset()
	return nil
}

// checkTimeouts closes the channel if it has held a delivery for too long.
func (ch *channel) checkTimeouts() error {
	var passed time.Duration
	ch.out.shared.Locked(func() { passed = ch.unacked.findOverdue() })
	if passed != 0 {
		ch.fail(wire.Errorf(wire.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.number, passed.Milliseconds()), 0)
	}
	return nil
}

// fail closes the channel with a reason, and the method that is its cause.
func (ch *channel) fail(reason *wire.Error, method wire.MethodID) {
	if ch.closing {
		return
	}
	ch.closing = true
	ch.conn.client.Log().Info("closing a channel", "channel", ch.number, "reason", reason.Text)
	ch.flush() // What came before the error stands.
	ch.release()
	ch.out.send(&wire.ChannelClose{ReplyCode: reason.Code, ReplyText: reason.Text, ClassID: method.Class(), MethodID: method.Method()})
}

// handleWhileClosing discards all but the client's own close, or its answer to the broker's.
func (ch *channel) handleWhileClosing(frame wire.Frame) {
	if frame.Type != wire.FrameMethod {
		return
	}
	switch id, _ := wire.PeekMethodID(frame.Payload); id {
	case wire.IDChannelClose:
		ch.out.send(&wire.ChannelCloseOk{})
		ch.conn.removeChannel(ch)
	case wire.IDChannelCloseOk:
		ch.conn.removeChannel(ch)
	}
}

// release ends the channel's consumers and requeues its deliveries. Nothing is sent on it afterwards.
func (ch *channel) release() {
	ch.consumers.cancelAll()
	ch.assembler.reset()
	if ch.tx != nil {
		ch.tx.reset()
	}
	ch.out.shared.Locked(func() { ch.out.released = true })
	ch.settler.requeueAll(func() {})
}
