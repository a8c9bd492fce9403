package streamproto

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/stream"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

// reader makes chunks of a stream's messages for a subscription, and implements queue.Sink. It is called on a goroutine that may wait for the disk.
type reader struct {
	subscription *subscription
	source       *broker.Subscription
	waiter       socket.Waiter
	encoder      message.Encoder
	isBulk       bool
	// waiting has the chunks that a round made beyond the credit. The output's lock guards it.
	waiting []*chunk
}

// chunk is a delivery that is ready to send.
type chunk struct {
	wire.Chunk
	// entries is all its messages, unless it has a large one. Then that has a hold, and its parts go at the given places.
	entries []byte
	large   *body.Body
	parts   []bodyPart
}

type bodyPart struct {
	at           int
	offset, size int64
}

// maxBulkReaders bounds a listener's readers that have chunks of a megabyte, and several waiting. So many keep the cores busy anyway.
const maxBulkReaders = 8

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func newReader(s *subscription, start stream.Start) (r *reader, err error) {
	var filters []string
	for _, f := range s.properties {
		if strings.HasPrefix(f.Name, "filter.") {
			filters = append(filters, f.Value.String())
		}
	}
	request := broker.SubscribeRequest{Queue: s.stream.Name(), Tag: s.property("name"), Prefetch: stream.Unlimited, Start: &start}
	if len(filters) > 0 {
		request.Arguments = message.Table{}.With("x-stream-filter", message.Strings(filters)).
			With("x-stream-match-unfiltered", message.Bool(s.property("match-unfiltered") == "true"))
	}
	r = &reader{subscription: s, isBulk: s.conn.options.bulkPlaces.TryAcquire(1)}
	if request.Bulk = r.isBulk; r.isBulk {
		r.out().CountBulkReaders(1)
	}
	if r.source, err = s.conn.client.Session.Subscribe(request, r); err != nil {
		r.endBulk()
		return nil, err
	}
	r.waiter.Wake = r.source.Wake
	return r, nil
}

func (r *reader) endBulk() {
	if r.isBulk {
		r.out().CountBulkReaders(-1)
		r.subscription.conn.options.bulkPlaces.Release(1)
	}
}

func (r *reader) start() { r.source.Start(stream.Unlimited) }

func (r *reader) out() *socket.Output { return &r.subscription.conn.client.Out }

func (r *reader) Ready() bool { return r.subscription.credit.Load() > 0 && r.out().HasRoom(&r.waiter) }

func (*reader) Take() bool { return true }

func (r *reader) Cancelled() { r.subscription.dropLater() }

func (r *reader) Deliver(deliveries []queue.Delivery) {
	c, from := r.subscription.conn, r.subscription.stream.Queue
	c.client.Session.TraceDeliveries(0, from, deliveries...)
	c.toBroker.Meter().Count(from, stats.DeliverNoAck, len(deliveries))
	for len(deliveries) > 0 {
		if sent := r.sendAtOnce(deliveries); sent > 0 {
			deliveries = deliveries[sent:]
			continue
		}
		next := chunks.Get().(*chunk)
		next.Chunk = r.headFor(deliveries)
		if deliveries[0].Large == nil {
			next.entries = r.fill(next.entries, &next.Chunk, deliveries)
		} else if err := r.fillLarge(next, &deliveries[0].Message); err != nil {
			c.client.Abort(fmt.Errorf("reading a large message: %w", err)) // Going on would leave it out.
			return
		}
		deliveries = deliveries[next.Count:]
		frames := r.out().Begin()
		r.waiting = append(r.waiting, next)
		r.sendWaiting(frames)
		r.out().End()
	}
}

func (r *reader) headFor(deliveries []queue.Delivery) wire.Chunk {
	return wire.Chunk{Subscription: r.subscription.id, FirstOffset: uint64(deliveries[0].ID)}
}

// sendAtOnce makes a chunk in the output itself, which saves a copy. It returns how many messages that took: none if it would have to wait.
func (r *reader) sendAtOnce(deliveries []queue.Delivery) int {
	frames := r.out().Begin()
	defer r.out().EndAndSend()
	if deliveries[0].Large != nil || len(r.waiting) > 0 || r.subscription.credit.Load() <= 0 {
		return 0
	}
	head, at := r.headFor(deliveries), len(frames.Buffer)
	frames.Buffer = r.fill(head.AppendHead(frames.Buffer), &head, deliveries)
	head.AppendHead(frames.Buffer[:at]) // It now has its size and its checksum.
	r.charge(&head)
	return int(head.Count)
}

// fill appends messages up to a gap in their offsets, such as a filter leaves, or a large one, and completes their head.
func (r *reader) fill(dst []byte, head *wire.Chunk, deliveries []queue.Delivery) []byte {
	start := len(dst)
	for i := range deliveries[:min(len(deliveries), math.MaxUint16)] {
		d := &deliveries[i]
		if uint64(d.ID) != head.FirstOffset+uint64(i) || d.Large != nil {
			break
		}
		at := len(dst)
		dst = r.encoder.AppendEntry(append(dst, 0, 0, 0, 0), &d.Message)
		binary.BigEndian.PutUint32(dst[at:], uint32(len(dst)-at-wire.SizeBytes))
		head.Count, head.Time = head.Count+1, d.Time
	}
	head.CRC, head.Size = crc32.ChecksumIEEE(dst[start:]), uint32(len(dst)-start)
	return dst
}

// charge uses a unit of credit. The caller holds the output's lock.
func (r *reader) charge(sent *wire.Chunk) {
	s := r.subscription
	s.credit.Add(-1)
	s.messages, s.offset = s.messages+uint64(sent.Count), sent.FirstOffset+uint64(sent.Count)-1
}

// fillLarge reads the body once for its checksum, which goes ahead of it.
func (r *reader) fillLarge(c *chunk, m *message.Message) error {
	encoded := r.encoder.Entry(m)
	c.entries = binary.BigEndian.AppendUint32(c.entries, uint32(encoded.Size(m.BodySize())))
	c.Count, c.Time, c.CRC = 1, m.Time, crc32.ChecksumIEEE(c.entries)
	var offset int64
	for own, size := range encoded.Parts(m.BodySize()) {
		c.entries, c.CRC = append(c.entries, own...), crc32.Update(c.CRC, crc32.IEEETable, own)
		if size == 0 {
			continue
		}
		c.parts = append(c.parts, bodyPart{len(c.entries), offset, int64(size)})
		if err := c.addToCRC(m.Large.Slice(offset, int64(size))); err != nil {
			return err
		}
		offset += int64(size)
	}
	c.large, c.Size = m.Large.Hold(), uint32(len(c.entries)+m.BodySize())
	return nil
}

func (c *chunk) addToCRC(part *body.Body) error {
	defer part.Release()
	for piece, err := range part.All() {
		if err != nil {
			return err
		}
		c.CRC = crc32.Update(c.CRC, crc32.IEEETable, piece)
	}
	return nil
}

// sendWaiting sends a chunk for each unit of credit. The caller holds the output's lock.
func (r *reader) sendWaiting(frames *socket.Outgoing) {
	s, sent := r.subscription, 0
	for ; sent < len(r.waiting) && s.credit.Load() > 0; sent++ {
		c := r.waiting[sent]
		r.charge(&c.Chunk)
		c.appendTo(frames)
		c.recycle()
	}
	r.waiting = slices.Delete(r.waiting, 0, sent)
}

func (c *chunk) appendTo(frames *socket.Outgoing) {
	frames.Buffer = c.AppendHead(frames.Buffer)
	written := 0
	for _, p := range c.parts {
		frames.Buffer, written = append(frames.Buffer, c.entries[written:p.at]...), p.at
		part := c.large.Slice(p.offset, p.size)
		frames.AppendLarge(part, socket.Framing{PartBytes: body.PieceBytes})
		part.Release()
	}
	frames.Buffer = append(frames.Buffer, c.entries[written:]...)
}

func (c *chunk) recycle() {
	c.large.Release()
	*c = chunk{entries: c.entries[:0]}
	chunks.Put(c)
}

// close returns after the last delivery.
func (r *reader) close() {
	r.source.Cancel()
	r.endBulk()
	r.out().Locked(func() {
		for _, c := range r.waiting {
			c.recycle()
		}
		r.waiting = nil
	})
}
