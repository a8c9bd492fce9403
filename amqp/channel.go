package amqp

import (
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
)

// channel is one AMQP channel.
type channel struct {
	*connection
	number uint16
	// closing says that channel.close has been sent, and its answer is awaited.
	closing, dirty bool
	lastQueue      string

	publisher  *broker.Publisher
	content    content
	confirming bool
	// publishedUnconfirmed counts the messages from before confirm.select.
	publishedUnconfirmed uint64
	// tx is nil unless the channel is transactional.
	tx *transaction

	consumers map[string]*consumer
	getter    *consumer
	prefetch  int
	shared    sharedPrefetch
	verdicts  []verdict
	settling  []settlement

	// Guarded by the output's lock.
	released  bool
	unacked   unacked
	confirmed uint64
}

func (c *connection) openChannel(frame wire.Frame) error {
	if frame.Type != wire.FrameMethod {
		return errNotMethod()
	}
	method, err := c.decode(frame)
	switch method.(type) {
	case nil:
		return err
	case *wire.ChannelCloseOk:
		return nil // Both sides closed at once.
	case *wire.ChannelOpen:
	default:
		return wire.Errorf(wire.ChannelError, "expected 'channel.open'")
	}
	if c.method = 0; len(c.channels) >= c.channelMax {
		return wire.Errorf(wire.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)", len(c.channels), c.channelMax)
	}
	if err = c.session.OpenChannel(); err != nil {
		return err
	}
	ch := &channel{connection: c, number: frame.Channel, publisher: c.session.NewPublisher(), prefetch: int(c.server.options.DefaultPrefetch)}
	c.visibly(func() { c.channels[ch.number] = ch })
	c.server.churn.channelsOpened.Add(1)
	ch.send(&wire.ChannelOpenOk{})
	return nil
}

func (ch *channel) send(m wire.Method) { ch.out.send(ch.number, m) }

// reply answers a method that succeeded, unless the client asked for no answer.
func (ch *channel) reply(err error, noWait bool, m wire.Method) error {
	if err == nil && !noWait {
		ch.send(m)
	}
	return err
}

func (ch *channel) markDirty() {
	if !ch.dirty {
		ch.dirty = true
		ch.connection.dirty = append(ch.connection.dirty, ch)
	}
}

// flush stores publishes before it settles acks: a client that republishes a
// message and then acks it must not lose it to a crash in between.
func (ch *channel) flush() {
	ch.content.detach()
	ch.publisher.Flush()
	if len(ch.verdicts) > 0 {
		if method, err := ch.judge(); err != nil {
			ch.fail(err, method)
		}
	}
}

// handle takes a frame. Publishes and acks are gathered, and any other method first sees their effects.
func (ch *channel) handle(frame wire.Frame) error {
	if ch.content.awaiting != 0 {
		ch.method = wire.IDBasicPublish
		return ch.handleContent(frame)
	}
	if frame.Type != wire.FrameMethod {
		return errNotMethod()
	}
	switch ch.method, _ = wire.PeekMethodID(frame.Payload); ch.method {
	case wire.IDBasicPublish:
		return ch.beginPublish(frame.Payload)
	case wire.IDBasicAck, wire.IDBasicNack, wire.IDBasicReject:
		return ch.noteVerdict(frame)
	}
	method, err := ch.decode(frame)
	if err != nil {
		return err
	}
	ch.connection.flush()
	if err = ch.awaitReplies(); err != nil {
		return err
	}
	if ch.closing {
		ch.handleWhileClosing(frame)
		return nil
	}
	return ch.handleMethod(method)
}

func (ch *channel) handleWhileClosing(frame wire.Frame) {
	id, _ := wire.PeekMethodID(frame.Payload)
	switch {
	case frame.Type != wire.FrameMethod:
	case id == wire.IDChannelClose:
		ch.send(&wire.ChannelCloseOk{})
		ch.forget()
	case id == wire.IDChannelCloseOk:
		ch.forget()
	}
}

// fail closes the channel with a reason.
func (ch *channel) fail(reason *wire.Error, method wire.MethodID) {
	if ch.closing {
		return
	}
	ch.closing = true
	ch.log().Info("closing a channel", "channel", ch.number, "reason", reason.Text)
	ch.flush() // What came before the error stands.
	ch.release()
	ch.send(&wire.ChannelClose{ReplyCode: reason.Code, ReplyText: reason.Text, ClassID: method.Class(), MethodID: method.Method()})
}

// release ends the channel's consumers and requeues its deliveries. Nothing is sent on it afterwards.
func (ch *channel) release() {
	ch.stopConsumers()
	ch.dropContent()
	ch.rollback()
	ch.out.Lock()
	ch.released = true
	ch.out.Unlock()
	ch.requeueAll()
}

func (ch *channel) forget() {
	ch.visibly(func() { delete(ch.channels, ch.number) })
	ch.server.churn.channelsClosed.Add(1)
	ch.last = nil
	ch.session.CloseChannel()
}
