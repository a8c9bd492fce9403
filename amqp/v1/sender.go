package v1

import (
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
)

// sender is a link on which the client receives. A consumer feeds it, or direct replies, or a manager.
type sender struct {
	session *session
	link    *link
	// settled says that its messages get no outcome, and maxBytes is zero for no limit.
	settled  bool
	maxBytes uint64
	consumer *consumer
	replies  *broker.Publisher
	// dirty says that it is in the connection's list.
	dirty bool

	// room is the credit, less what waits for that and what queues have reserved.
	room atomic.Int64

	// The output's lock guards the rest.
	count, credit uint32
	total         uint64
	// waiting has the messages that came with no credit or window for them, or take several frames.
	waiting []waitingMessage
	// flows counts the client's, and drain is the last one's wish until that is met.
	flows uint64
	drain bool
	// halted says that nothing more is to be sent.
	halted bool
}

// waitingMessage is a message that has its own bytes.
type waitingMessage struct {
	held queue.Held
	// parts are what is left to send.
	parts []part
	// begun says that it has its delivery ID.
	begun bool
	id    uint32
	// replyBytes is its share of the connection's waitingReplyBytes.
	replyBytes int
}

// part is some bytes, or else a stretch of a large body with a hold on that.
type part struct {
	bytes        []byte
	large        *body.Body
	offset, size int64
}

func newSender(s *session, l *link, settled bool, maxBytes uint64) *sender {
	return &sender{session: s, link: l, settled: settled, maxBytes: maxBytes}
}

// send takes a message whose room has been claimed. The caller holds the output's lock.
func (s *sender) send(frames *socket.Outgoing, encoded message.Encoded, m *message.Message, held queue.Held) {
	size, session := encoded.Size(m.BodySize()), s.session
	if s.maxBytes > 0 && uint64(size) > s.maxBytes && !s.halted {
		s.halted = true
		session.failLater(s.link, frame.Errorf(frame.MessageSizeExceeded, "message size (%d bytes) > maximum message size (%d bytes)", size, s.maxBytes))
	}
	if len(s.waiting) > 0 || !s.canBegin() || size > session.conn.maxPayloadBytes || m.Large != nil {
		waiting := waitingMessage{held: held, parts: partsOf(encoded, m, size)}
		if s.consumer == nil {
			waiting.replyBytes = size
			session.conn.waitingReplyBytes += size
		}
		s.waiting = append(s.waiting, waiting)
		s.sendWaiting(frames)
		return
	}
	t := frame.Transfer{Handle: s.link.handle, ID: s.begin(held), Settled: s.settled}
	frames.Buffer = encoded.Append(t.AppendHead(frames.Buffer, session.channel, size), m.Body)
	session.countTransfers(1)
}

func partsOf(encoded message.Encoded, m *message.Message, size int) (parts []part) {
	if m.Large == nil {
		return []part{{bytes: encoded.Append(make([]byte, 0, size), m.Body)}}
	}
	var gathered []byte
	var offset int64
	for own, bodyBytes := range encoded.Parts(m.BodySize()) {
		gathered = append(gathered, own...)
		if bodyBytes > 0 {
			parts = append(parts, part{bytes: gathered}, part{large: m.Large.Hold(), offset: offset, size: int64(bodyBytes)})
			gathered, offset = nil, offset+int64(bodyBytes)
		}
	}
	if len(gathered) > 0 {
		parts = append(parts, part{bytes: gathered})
	}
	return parts
}

func (s *sender) canBegin() bool { return s.credit > 0 && !s.halted && s.session.window.Load() > 0 }

// begin uses the credit for a message, and returns its delivery ID.
func (s *sender) begin(held queue.Held) uint32 {
	s.credit--
	s.count++
	s.total++
	return s.session.settler.issue(s, held)
}

func (s *session) countTransfers(count int) {
	s.nextOutgoing += uint32(count)
	s.window.Add(-int64(count))
}

// sendWaiting sends what the credit and the window have room for.
func (s *sender) sendWaiting(frames *socket.Outgoing) {
	session := s.session
	for len(s.waiting) > 0 && session.window.Load() > 0 {
		m := &s.waiting[0]
		if !m.begun {
			if !s.canBegin() {
				return
			}
			m.begun, m.id, session.halfSent = true, s.begin(m.held), s
		}
		if s.sendPart(frames, m) {
			m.parts = m.parts[1:]
		}
		if len(m.parts) == 0 {
			session.conn.waitingReplyBytes -= m.replyBytes
			*m, session.halfSent = waitingMessage{}, nil
			s.waiting = s.waiting[1:]
		}
	}
}

// sendPart sends some of a message's first part, and reports whether that was the rest of it.
func (s *sender) sendPart(frames *socket.Outgoing, m *waitingMessage) (done bool) {
	p, session, most := &m.parts[0], s.session, s.session.conn.maxPayloadBytes
	t := frame.Transfer{Handle: s.link.handle, ID: m.id, Settled: s.settled}
	if p.large == nil {
		size := min(len(p.bytes), most)
		t.More = size < len(p.bytes) || len(m.parts) > 1
		frames.Buffer = append(t.AppendHead(frames.Buffer, session.channel, size), p.bytes[:size]...)
		p.bytes = p.bytes[size:]
		session.countTransfers(1)
		return len(p.bytes) == 0
	}
	// Each piece is framed on its own, so one at a time makes the count of frames plain.
	size := min(p.size, body.PieceBytes-p.offset%body.PieceBytes, session.window.Load()*int64(most))
	endsMessage := size == p.size && len(m.parts) == 1
	stretch := p.large.Slice(p.offset, size)
	defer stretch.Release()
	frames.AppendLarge(stretch, socket.Framing{PartBytes: most, AppendHead: func(dst []byte, partBytes int, isLast bool) []byte {
		t.More = !isLast || !endsMessage
		return t.AppendHead(dst, session.channel, partBytes)
	}})
	session.countTransfers((int(size) + most - 1) / most)
	p.offset, p.size = p.offset+size, p.size-size
	if p.size == 0 {
		p.large.Release()
	}
	return p.size == 0
}

// takeFlow is called on the connection's goroutine, under the output's lock. It returns what resume does.
func (s *sender) takeFlow(frames *socket.Outgoing, f *frame.Flow) (deliveredBytes int) {
	if f.HasCredit {
		s.setCredit(frame.Left(f.Credit, f.DeliveryCount, s.count))
	}
	s.flows++
	s.drain = f.Drain
	deliveredBytes = s.resume(frames)
	switch {
	case s.drain && (s.consumer == nil || s.credit == 0):
		s.finishDrain(frames)
	case s.drain:
		s.consumer.startDrain()
	case f.Echo:
		s.session.appendFlow(frames, s.link.handle, s.count, s.credit, false)
	}
	return deliveredBytes
}

func (s *sender) setCredit(credit uint32) {
	s.room.Add(int64(credit) - int64(s.credit))
	s.credit = credit
}

// finishDrain uses up the credit that is left, and says so.
func (s *sender) finishDrain(frames *socket.Outgoing) {
	s.count += s.credit
	s.setCredit(0)
	s.drain = false
	s.session.appendFlow(frames, s.link.handle, s.count, 0, true)
}

// resume follows new credit or a wider window. The queue is woken at the end of the read.
// It returns how much it has sent of a queue's messages, which do not count as replies.
func (s *sender) resume(frames *socket.Outgoing) (deliveredBytes int) {
	before := frames.Size()
	s.sendWaiting(frames)
	if !s.dirty {
		s.dirty = true
		s.session.conn.senders = append(s.session.conn.senders, s)
	}
	if s.consumer == nil {
		return 0
	}
	return frames.Size() - before
}

func (s *sender) wake() {
	s.dirty = false
	if s.consumer != nil && s.room.Load() > 0 {
		s.consumer.subscription.Wake()
	}
}

// deliverReply is a broker.ReplySink. It drops a reply that the client has no room for, as there is no queue to keep it in.
func (s *sender) deliverReply(m *message.Message) bool {
	out, meter := s.session.out(), s.session.toBroker.Meter()
	frames := out.Begin()
	defer out.EndReply(frames.Size())
	if s.room.Load() <= 0 || s.hasTooManyReplies() || out.IsBacklogged() || m.Large != nil && m.Large.Err() != nil {
		meter.CountDroppedReply()
		return false
	}
	s.room.Add(-1)
	s.send(frames, s.session.encoder.Encode(m, message.Stamp{}, 0), m, queue.Held{})
	meter.Count(nil, stats.DeliverNoAck, 1)
	return true
}

// These bound the replies that wait for a client's window or credit: on a link, and on a connection.
const maxWaitingReplies, maxWaitingReplyBytes = 256, 16 << 20

func (s *sender) hasTooManyReplies() bool {
	return len(s.waiting) >= maxWaitingReplies || s.session.conn.waitingReplyBytes >= maxWaitingReplyBytes
}

// stop returns after the last delivery.
func (s *sender) stop() {
	s.session.out().Locked(func() { s.halted = true })
	if s.consumer != nil {
		s.consumer.cancel()
	}
	if s.replies != nil {
		s.replies.StopReplies()
		s.replies = nil
	}
}

// release gives the queue back what the client has not had whole, or has not settled.
func (s *sender) release() {
	s.stop()
	var unsent []queue.Held
	s.session.out().Locked(func() {
		for _, m := range s.waiting {
			if !m.begun {
				unsent = append(unsent, m.held)
			}
			s.session.conn.waitingReplyBytes -= m.replyBytes
			for _, p := range m.parts {
				p.large.Release()
			}
		}
		s.waiting = nil
		if s.session.halfSent == s {
			s.session.halfSent = nil
		}
	})
	if s.consumer != nil {
		s.consumer.giveBack(unsent)
	}
}
