package v1

import (
	"strings"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
)

// incomingWindow is how many transfers a session lets its client send ahead. The links' credit is the tighter limit.
const incomingWindow = 1 << 15

// session is one of a connection's.
type session struct {
	conn      *connection
	channel   uint16
	handleMax uint32
	// toBroker has the session's counters. Each link publishes through a sibling of it.
	toBroker *broker.Publisher
	// links is changed under the output's lock, and last is the one that had the last transfer.
	links map[uint32]*link
	last  *link
	// ending says that an end has been sent, and the client's is awaited.
	ending bool

	// nextIncoming is the number of the client's next transfer, and incomingLimit the highest end of a window that it has been given.
	nextIncoming, incomingLimit atomic.Uint32

	// The output's lock guards the rest.
	nextOutgoing uint32
	// window is how many more transfers the client takes. Others may read it without the lock.
	window atomic.Int64
	// halfSent is the link whose message the window has cut short, if any.
	halfSent *sender
	encoder  message.Encoder
	settler  settler
}

// link is one of a session's. It has a receiver or a sender until it is released.
type link struct {
	handle        uint32
	name, address string
	receiver      *receiver
	sender        *sender
	// ownQueue is one that is deleted with the link, if there is one.
	ownQueue string
}

func (l *link) isReleased() bool { return l.receiver == nil && l.sender == nil }

func newSession(c *connection, channel uint16, asked *frame.Begin) *session {
	s := &session{conn: c, channel: channel, links: map[uint32]*link{}, toBroker: c.client.Session.NewPublisher()}
	s.toBroker.Channel, s.handleMax = channel, min(asked.HandleMax, uint32(c.options.MaxLinks-1))
	s.settler.init(s)
	s.nextIncoming.Store(asked.NextOutgoingID)
	s.incomingLimit.Store(asked.NextOutgoingID)
	s.window.Store(int64(asked.IncomingWindow))
	answer := frame.Begin{Answers: true, RemoteChannel: channel, IncomingWindow: s.flowState().IncomingWindow, HandleMax: s.handleMax}
	c.send(channel, answer.Encode())
	return s
}

func (s *session) out() *socket.Output { return &s.conn.client.Out }

// flowState returns the session's part of a flow, which opens its window anew unless there is an alarm. The caller holds the output's lock.
func (s *session) flowState() frame.Flow {
	f := frame.Flow{NextIncomingID: s.nextIncoming.Load(), NextOutgoingID: s.nextOutgoing}
	if s.conn.client.Server.Broker.Alarm() == "" {
		f.IncomingWindow = incomingWindow
		s.incomingLimit.Store(f.NextIncomingID + incomingWindow)
	}
	return f
}

func (s *session) appendFlow(frames *socket.Outgoing, handle, count, credit uint32, drain bool) {
	f := s.flowState()
	f.HasHandle, f.Handle, f.DeliveryCount, f.Credit, f.Drain = true, handle, count, credit, drain
	frames.Buffer = frame.Append(frames.Buffer, s.channel, f.Encode())
}

func (s *session) sendFlow() {
	frames := s.out().Begin()
	defer s.out().EndReply(frames.Size())
	if !s.ending {
		frames.Buffer = frame.Append(frames.Buffer, s.channel, new(s.flowState()).Encode())
	}
}

// handle takes a frame. Its error closes the connection.
func (s *session) handle(f *frame.Frame) error {
	var err error
	switch {
	case f.Code == frame.CodeEnd:
		s.end(nil)
		s.conn.removeSession(s)
	case s.ending:
	case f.Code == frame.CodeTransfer:
		err = s.transfer(f)
	case f.Code == frame.CodeDisposition:
		err = s.settler.add(f.Fields)
	case f.Code == frame.CodeFlow:
		err = s.flow(f.Fields)
	case f.Code == frame.CodeAttach:
		err = s.attach(f.Fields)
	default:
		err = s.detach(f.Fields)
	}
	if err == nil {
		return nil
	}
	refusal := refusalOf(err)
	if refusal == nil || strings.HasPrefix(refusal.Condition, "amqp:connection:") {
		return err
	}
	s.conn.client.Log().Info("ending a session", "channel", s.channel, "reason", refusal.Description)
	s.end(refusal)
	return nil
}

func (s *session) findLink(handle uint32) (*link, error) {
	if s.last == nil || s.last.handle != handle {
		s.last = s.links[handle]
	}
	if s.last == nil {
		return nil, frame.Errorf(frame.UnattachedHandle, "Unattached link handle: %d", handle)
	}
	return s.last, nil
}

func (s *session) transfer(f *frame.Frame) error {
	var t frame.Transfer
	if err := t.Decode(f.Fields); err != nil {
		return err
	}
	// The limit is read first, as a flow may move it on from the new number.
	limit := s.incomingLimit.Load()
	switch left := int32(limit - s.nextIncoming.Add(1)); {
	case left < 0:
		return frame.Errorf(frame.WindowViolation, "a transfer is beyond the session's incoming window")
	case left < incomingWindow/2 && s.conn.client.Server.Broker.Alarm() == "":
		s.sendFlow()
	}
	l, err := s.findLink(t.Handle)
	switch {
	case err != nil || l.isReleased():
		return err
	case l.receiver == nil:
		s.fail(l, frame.Errorf(frame.IllegalState, "a link's receiver may send no transfer"))
	default:
		if err = l.receiver.transfer(&t, f.Payload); err != nil {
			s.fail(l, err)
		}
	}
	return nil
}

func (s *session) flow(fields amqptype.Value) error {
	f, err := frame.DecodeFlow(fields)
	l := new(link)
	if err == nil && f.HasHandle {
		l, err = s.findLink(f.Handle)
	}
	if err != nil {
		return err
	}
	if f.Echo && !f.HasHandle {
		s.sendFlow()
	}
	frames := s.out().Begin()
	notReplies := frames.Size()
	defer func() { s.out().EndReply(notReplies) }()
	wasShut := s.window.Swap(int64(frame.Left(f.IncomingWindow, f.NextIncomingID, s.nextOutgoing))) <= 0
	if s.halfSent != nil {
		notReplies += s.halfSent.resume(frames)
	}
	if l.sender != nil {
		notReplies += l.sender.takeFlow(frames, &f)
	}
	if l.receiver != nil {
		l.receiver.takeFlow(frames, &f)
	}
	if wasShut {
		for _, other := range s.links {
			if other.sender != nil {
				notReplies += other.sender.resume(frames)
			}
		}
	}
	return nil
}

func (s *session) detach(fields amqptype.Value) error {
	asked, err := frame.DecodeDetach(fields)
	l := s.links[asked.Handle]
	if err != nil || l == nil {
		return err
	}
	if !l.isReleased() {
		s.conn.flush()
		s.releaseLink(l)
		s.conn.send(s.channel, new(frame.Detach{Handle: l.handle, Closed: asked.Closed}).Encode())
	}
	s.out().Locked(func() { delete(s.links, l.handle) })
	s.last = nil
	return nil
}

// fail closes a link with a reason. Its handle stays in use until the client's own detach.
func (s *session) fail(l *link, reason error) {
	if l.isReleased() {
		return
	}
	refusal := explain(reason)
	s.conn.client.Log().Info("closing a link", "channel", s.channel, "link", l.name, "reason", refusal.Description)
	s.conn.flush() // What came before the error stands.
	if l.receiver != nil {
		l.receiver.taker.await()
	}
	s.releaseLink(l)
	s.conn.send(s.channel, new(frame.Detach{Handle: l.handle, Closed: true, Error: refusal}).Encode())
}

// failLater is fail for another goroutine.
func (s *session) failLater(l *link, reason error) {
	s.conn.client.Mailbox.Post(func() error {
		s.fail(l, reason)
		return nil
	})
}

// releaseLink gives back all that a link holds. Nothing is sent on it afterwards.
func (s *session) releaseLink(l *link) {
	if l.receiver != nil {
		l.receiver.release()
	}
	if l.sender != nil {
		l.sender.release()
	}
	s.out().Locked(func() { l.receiver, l.sender = nil, nil })
	if l.ownQueue != "" {
		// If this fails, the queue goes with the connection.
		_, _ = s.conn.client.Session.DeleteQueue(broker.QueueDeletion{Name: l.ownQueue})
		l.ownQueue = ""
	}
}

// end sends the broker's end, with any reason, unless it has.
func (s *session) end(reason *frame.Error) {
	if s.ending {
		return
	}
	s.conn.flush()
	s.stopDeliveries()
	s.release()
	s.conn.send(s.channel, amqptype.Composite(frame.CodeEnd, reason.Encode()))
}

func (s *session) stopDeliveries() {
	for _, l := range s.links {
		if l.sender != nil {
			l.sender.stop()
		}
	}
}

// awaitOutcomes returns once every message so far has its outcome in the output.
func (s *session) awaitOutcomes() {
	for _, l := range s.links {
		if l.receiver != nil {
			l.receiver.taker.await()
		}
	}
}

func (s *session) release() {
	for _, l := range s.links {
		s.releaseLink(l)
	}
	s.out().Locked(func() { s.ending = true })
}

func (s *session) hasPublisher() bool {
	for _, l := range s.links {
		if l.receiver != nil && l.address != managementAddress {
			return true
		}
	}
	return false
}
