package v1

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
)

var errClosedByClient = errors.New("closed by the client")

// connection is one client, and implements socket.Handler and socket.AlarmWatcher. Its fields belong to its own goroutine.
type connection struct {
	client  *socket.Conn
	options *Options
	stage   stage
	// These are fixed by the handshake. The first is what a transfer to the client may carry.
	maxPayloadBytes int
	channelMax      uint16

	// sessions is changed under the output's lock, and last is the one that had the last frame.
	sessions map[uint16]*session
	last     *session
	// These have work from the present read.
	receivers []*receiver
	settlers  []*settler
	senders   []*sender
	// now is when that read returned, in Unix milliseconds.
	now      int64
	splitter message.Splitter
	// waitingReplyBytes counts the responses and direct replies that wait on all its links. The output's lock guards it.
	waitingReplyBytes int
}

func (c *connection) Run() error {
	if err := (handshake{c}).run(); err != nil {
		return err
	}
	for {
		c.now = time.Now().UnixMilli()
		if err := c.handleBuffered(); err != nil {
			return err
		}
		c.flush()
		if err := c.client.AwaitReplies(); err != nil {
			return err
		}
		if err := c.client.Read(); err != nil {
			return err
		}
	}
}

// nextFrame takes a frame from the buffer, if that has a whole one. It lasts until the next read.
func (c *connection) nextFrame(f *frame.Frame) (found bool, err error) {
	size, err := f.Parse(c.client.In.Unread(), c.options.MaxFrameBytes)
	c.client.In.Skip(size)
	return size > 0, err
}

func (c *connection) handleBuffered() error {
	var f frame.Frame
	for {
		found, err := c.nextFrame(&f)
		if !found {
			return err
		}
		if err = c.handle(&f); err != nil {
			return err
		}
	}
}

// handle returns only the errors that close the whole connection.
func (c *connection) handle(f *frame.Frame) error {
	switch {
	case f.Code == 0:
		return nil
	case f.Code == frame.CodeClose:
		return errClosedByClient
	case f.Code == frame.CodeBegin:
		return c.begin(f)
	case f.Code < frame.CodeBegin || f.Code > frame.CodeEnd:
		return frame.Errorf(frame.IllegalState, "performative 0x%x is not for an open connection", f.Code)
	}
	if c.last == nil || c.last.channel != f.Channel {
		c.last = c.sessions[f.Channel]
	}
	if c.last == nil {
		return frame.Errorf(frame.IllegalState, "there is no session on channel %d", f.Channel)
	}
	return c.last.handle(f)
}

func (c *connection) begin(f *frame.Frame) error {
	asked, err := frame.DecodeBegin(f.Fields)
	switch {
	case err != nil:
		return err
	case f.Channel > c.channelMax:
		return frame.Errorf(frame.FramingError, "channel number (%d) exceeds maximum channel number (%d)", f.Channel, c.channelMax)
	case asked.Answers || c.sessions[f.Channel] != nil:
		return frame.Errorf(frame.IllegalState, "a session cannot begin on channel %d: there is one, or it answers none", f.Channel)
	}
	if err = c.client.OpenChannel(f.Channel); err != nil {
		return err
	}
	s := newSession(c, f.Channel, &asked)
	c.client.Out.Locked(func() { c.sessions[f.Channel] = s })
	return nil
}

func (c *connection) removeSession(s *session) {
	c.client.Out.Locked(func() { delete(c.sessions, s.channel) })
	c.last = nil
	c.client.CloseChannel(s.channel)
}

// flush hands on what the frames so far have gathered. Publishes go first: a client that
// republishes a message and then accepts it must not lose it to a crash in between.
func (c *connection) flush() {
	for _, r := range c.receivers {
		r.flush()
	}
	for _, s := range c.settlers {
		s.flush()
	}
	for _, s := range c.senders {
		s.wake()
	}
	clear(c.receivers)
	clear(c.settlers)
	clear(c.senders)
	c.receivers, c.settlers, c.senders = c.receivers[:0], c.settlers[:0], c.senders[:0]
}

func (c *connection) send(channel uint16, performative amqptype.Value) {
	c.client.Out.Send(frame.Append(nil, channel, performative))
}

// AlarmChanged closes or opens every session's window. Outcomes and credit still get through.
func (c *connection) AlarmChanged() error {
	for _, s := range c.sessions {
		s.sendFlow()
	}
	c.noteBlocked()
	return nil
}

// noteBlocked shows operators whether an alarm is holding one of its links back.
func (c *connection) noteBlocked() {
	hasAlarm, isBlocked := c.client.Server.Broker.Alarm() != "", false
	for _, s := range c.sessions {
		isBlocked = isBlocked || hasAlarm && s.hasPublisher()
	}
	c.client.SetBlocked(isBlocked)
}

func (c *connection) Release(cause error) {
	c.flush()
	// All consumers go first, so that no requeued message comes straight back here.
	for _, s := range c.sessions {
		s.stopDeliveries()
	}
	for _, s := range c.sessions {
		if socket.IsForced(cause) {
			s.awaitOutcomes()
		}
		s.release()
		c.client.CloseChannel(s.channel)
	}
}

func (c *connection) TakeLeave(cause error) (said bool) {
	refusal := refusalOf(cause)
	if errors.Is(cause, socket.ErrPanic) {
		refusal = explain(cause)
	}
	switch {
	case errors.Is(cause, errClosedByClient):
		c.client.Log().Debug("connection closed")
	case refusal == nil || c.stage == loggingIn:
		return false
	default:
		c.client.Log().Warn("closing a connection", "reason", refusal.Description)
	}
	if c.stage == opening {
		handshake{c}.sendOpen() // A close may only follow one.
	}
	c.client.SendLast(frame.Append(nil, 0, amqptype.Composite(frame.CodeClose, refusal.Encode())))
	if refusal == nil || c.client.ReadUntil(c.skipToClose) {
		c.client.HangUp()
	}
	return true
}

// skipToClose skips the frames that have been read, and reports whether the client has no more to say.
func (c *connection) skipToClose() bool {
	for {
		var f frame.Frame
		found, err := c.nextFrame(&f)
		if !found || f.Code == frame.CodeClose {
			return found || err != nil
		}
	}
}
