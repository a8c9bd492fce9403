package v1

import (
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
)

// A link's credit is so much that about creditBytes of its messages may await their outcomes, within these bounds.
const (
	minCredit, firstCredit, maxCredit = 8, 256, 1 << 14
	creditBytes                       = 6 << 20
)

// taker is what a receiver's messages go to.
type taker interface {
	// take keeps none of the message's bytes. Its error ends the link. Otherwise the receiver's finish follows, at any time.
	take(m *message.Message, id uint32, settled bool) error
	// flush hands on what has been gathered, and await returns once all of it is finished.
	flush()
	await()
}

// receiver is a link on which the client sends.
type receiver struct {
	session *session
	link    *link
	mode    uint32
	taker   taker
	// assembler has the message that is arriving, whose first transfer gave id and settled.
	assembler assembler
	id        uint32
	settled   bool
	// dirty says that it is in the connection's list. Since it was last flushed, it has had so many messages and bytes.
	dirty           bool
	messages, bytes int

	// count is the link's delivery count, and limit what that may reach.
	count, limit atomic.Uint32

	// The output's lock guards the rest. Finished runs behind count by the messages that are being stored.
	finished, credit uint32
	total, refused   uint64
	released         bool
}

func newReceiver(s *session, l *link, asked *frame.Attach) *receiver {
	r := &receiver{session: s, link: l, mode: asked.SenderMode, finished: asked.InitialCount, credit: firstCredit}
	r.assembler = assembler{client: s.conn.client, splitter: &s.conn.splitter}
	r.count.Store(asked.InitialCount)
	r.limit.Store(asked.InitialCount)
	return r
}

func (r *receiver) transfer(t *frame.Transfer, payload []byte) error {
	if !r.dirty {
		r.dirty = true
		r.session.conn.receivers = append(r.session.conn.receivers, r)
	}
	if err := r.check(t); err != nil {
		return err
	}
	if t.Abort {
		r.assembler.reset()
		r.answer(r.id, true, nil)
		return nil
	}
	r.bytes += len(payload)
	m, err := r.assembler.add(payload, t.More)
	if m == nil {
		return err
	}
	defer r.assembler.reset()
	if r.mode != frame.Mixed && r.settled != (r.mode == frame.Settled) {
		return frame.Errorf(frame.InvalidField, "a transfer's settled flag is %t, which goes against the link's sender settle mode", r.settled)
	}
	r.messages++
	m.Time = r.session.conn.now
	return r.taker.take(m, r.id, r.settled)
}

// check counts a message at its first transfer.
func (r *receiver) check(t *frame.Transfer) error {
	switch {
	case t.Transactional:
		return frame.Errorf(frame.NotImplemented, "Transactions not supported")
	case t.Format != 0:
		return frame.Errorf(frame.NotImplemented, "message format %d is not supported", t.Format)
	case r.assembler.isBusy() && t.HasID && t.ID != r.id:
		return frame.Errorf(frame.InvalidField, "delivery-id of continuation transfer (%d) differs from delivery-id on first transfer (%d)", t.ID, r.id)
	case r.assembler.isBusy():
		r.settled = r.settled || t.Settled
		return nil
	case !t.HasID:
		return frame.Errorf(frame.InvalidField, "a message's first transfer has no delivery-id")
	case r.count.Load() == r.limit.Load():
		return frame.Errorf(frame.TransferLimitExceeded, "the link has no credit")
	}
	r.id, r.settled = t.ID, t.Settled
	r.count.Add(1)
	return nil
}

// flush also fits the credit to the size of the messages.
func (r *receiver) flush() {
	r.taker.flush()
	frames := r.session.out().Begin()
	defer r.session.out().EndReply(frames.Size())
	if r.messages > 0 {
		r.credit = uint32(min(max(creditBytes/(r.bytes/r.messages+1), minCredit), maxCredit))
		r.total += uint64(r.messages)
		r.messages, r.bytes = 0, 0
	}
	r.dirty = false
	r.finish(frames, 0)
}

// finish counts some messages as stored or refused, and gives more credit if half has been used. The caller holds the output's lock.
func (r *receiver) finish(frames *socket.Outgoing, count uint32) {
	r.finished += count
	if limit := r.finished + r.credit; int32(limit-r.limit.Load()) >= int32(r.credit/2) {
		r.limit.Store(limit)
		r.appendFlow(frames)
	}
}

func (r *receiver) appendFlow(frames *socket.Outgoing) {
	if count := r.count.Load(); !r.released {
		r.session.appendFlow(frames, r.link.handle, count, r.limit.Load()-count, false)
	}
}

func (r *receiver) takeFlow(frames *socket.Outgoing, f *frame.Flow) {
	if f.Echo {
		r.appendFlow(frames)
	}
}

// appendOutcome settles some consecutive deliveries. The caller holds the output's lock.
func (r *receiver) appendOutcome(frames *socket.Outgoing, first, count uint32, outcome amqptype.Value) {
	if count > 0 && !r.released {
		d := frame.Disposition{OfReceiver: true, First: first, Last: first + count - 1, Settled: true, State: outcome}
		frames.Buffer = frame.Append(frames.Buffer, r.session.channel, d.Encode())
	}
}

// answer finishes one message now, with an outcome unless it was sent settled.
func (r *receiver) answer(id uint32, settled bool, outcome amqptype.Value) {
	frames := r.session.out().Begin()
	defer r.session.out().EndReply(frames.Size())
	if !settled {
		r.appendOutcome(frames, id, 1, outcome)
	}
	r.finish(frames, 1)
}

func (r *receiver) release() {
	r.assembler.reset()
	r.session.out().Locked(func() { r.released = true })
}
