package streamproto

import (
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

// maxConfirms bounds the IDs in one frame.
const maxConfirms = 4096

// publisher is one of a connection's, and implements broker.Confirmer.
type publisher struct {
	conn     *connection
	id       uint8
	name     string
	stream   broker.Stream
	producer *broker.Producer
	// ended closes when it is removed.
	ended chan struct{}
	// dirty says that it is in the connection's list, and staged has its entries since the last flush.
	dirty  bool
	staged []idRun

	// The output's lock guards the rest. The runs have the tags after answered.
	runs                []idRun
	answered, confirmed uint64
	nacks               []broker.Nack
	entries, refused    uint64
	released            bool
}

// idRun is entries with consecutive IDs, each of which has so many messages, and so tags.
type idRun struct{ first, count, tags uint64 }

func newPublisher(c *connection, id uint8, name string, s broker.Stream) *publisher {
	p := &publisher{conn: c, id: id, name: name, stream: s, ended: make(chan struct{})}
	p.producer = s.NewProducer(c.toBroker, name, p)
	go func() {
		select {
		case <-s.Removed():
			p.dropLater()
		case <-p.ended:
		}
	}()
	return p
}

func (p *publisher) dropLater() {
	p.conn.later(func() {
		if p.conn.publishers.byID[p.id] == p {
			p.conn.dropStream(p.stream.Name())
		}
	})
}

// expect notes the next entry.
func (p *publisher) expect(id uint64, messages int) {
	if last := len(p.staged) - 1; last >= 0 && p.staged[last].first+p.staged[last].count == id && p.staged[last].tags == uint64(messages) {
		p.staged[last].count++
	} else {
		p.staged = append(p.staged, idRun{id, 1, uint64(messages)})
	}
}

func (p *publisher) flush() {
	out := &p.conn.client.Out
	frames := out.Begin()
	before := frames.Size()
	for _, run := range p.staged {
		p.entries += run.count
	}
	p.runs, p.staged, p.dirty = append(p.runs, p.staged...), p.staged[:0], false
	p.answer(frames)
	out.EndReply(before)
	p.producer.Flush()
}

func (p *publisher) Confirmed(through uint64, nacks []broker.Nack) {
	out := &p.conn.client.Out
	frames := out.Begin()
	defer out.EndReply(frames.Size())
	if !p.released {
		p.confirmed, p.nacks = through, append(p.nacks, nacks...)
		p.answer(frames)
	}
}

// answer confirms or refuses the entries whose every message has its outcome. The caller holds the output's lock.
func (p *publisher) answer(frames *socket.Outgoing) {
	confirms, done := confirmFrame{frames: frames, publisher: p.id}, 0
	for done < len(p.runs) && p.answered+p.runs[done].tags <= p.confirmed {
		run := &p.runs[done]
		p.answered += run.tags
		if len(p.nacks) > 0 && p.nacks[0].Tag <= p.answered {
			confirms.end()
			p.refuse(frames, run.first)
		} else {
			confirms.add(run.first)
		}
		if run.first, run.count = run.first+1, run.count-1; run.count == 0 {
			done++
		}
	}
	confirms.end()
	p.runs = slices.Delete(p.runs, 0, done)
}

// refuse also has a named publisher start again, as all that it sends after a loss is refused.
func (p *publisher) refuse(frames *socket.Outgoing, id uint64) {
	code := codeOf(p.nacks[0].Err)
	if code == wire.OK || code == wire.InternalError {
		code = wire.NotAvailable
	}
	for len(p.nacks) > 0 && p.nacks[0].Tag <= p.answered {
		p.nacks = p.nacks[1:]
	}
	frames.Buffer = wire.Append(frames.Buffer, wire.PublishError, wire.Fields{}.U8(p.id).U32(1).U64(id).U16(code))
	if p.refused++; p.refused == 1 && p.name != "" {
		p.dropLater()
	}
}

// confirmFrame builds confirms in place.
type confirmFrame struct {
	frames    *socket.Outgoing
	publisher uint8
	// The frame that is being built starts here, and has so many IDs.
	start, count int
}

func (f *confirmFrame) appendHead(dst []byte) []byte {
	return wire.AppendHead(dst, wire.PublishConfirm, 5+8*f.count).U8(f.publisher).U32(uint32(f.count))
}

func (f *confirmFrame) add(id uint64) {
	if f.count == 0 {
		f.start = len(f.frames.Buffer)
		f.frames.Buffer = f.appendHead(f.frames.Buffer)
	}
	f.frames.Buffer = wire.Fields(f.frames.Buffer).U64(id)
	if f.count++; f.count == maxConfirms {
		f.end()
	}
}

// end writes the frame's head again, now that its count is known.
func (f *confirmFrame) end() {
	if f.count > 0 {
		f.appendHead(f.frames.Buffer[:f.start])
		f.count = 0
	}
}

// describe is called under the output's lock.
func (p *publisher) describe() stats.Attachment {
	d := stats.Attachment{Handle: int(p.id), Name: p.name, Address: p.stream.Name(), Publishes: true, Messages: p.entries, Refused: p.refused}
	for _, run := range p.runs {
		d.Unsettled += run.count
	}
	return d
}
