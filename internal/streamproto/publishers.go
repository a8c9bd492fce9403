package streamproto

import (
	"cmp"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/streamproto/wire"
	"github.com/warrenmq/warren/segment"
)

// publishers is a connection's.
type publishers struct {
	conn *connection
	// byID is changed under the output's lock.
	byID map[uint8]*publisher
	// dirty has those with messages since the last flush.
	dirty    []*publisher
	splitter message.Splitter
	message  message.Message
	// hidden is the space for a filter value.
	hidden []byte
}

func declarePublisher(c *connection, r *request) (wire.Fields, error) {
	id, name, streamName := r.U8(), r.Text(), r.Text()
	s, err := c.topology.Stream(streamName, auth.Write)
	if err = cmp.Or(r.Err(), err, checkNames(name)); err != nil {
		return nil, err
	}
	ps := &c.publishers
	for _, other := range ps.byID {
		if other.id == id || name != "" && other.name == name && other.stream == s {
			return nil, wire.Errorf(wire.PreconditionFailed, "publisher %d, or one of that name, exists already", id)
		}
	}
	p := newPublisher(c, id, name, s)
	c.client.Out.Locked(func() {
		if ps.byID == nil {
			ps.byID = map[uint8]*publisher{}
		}
		ps.byID[id] = p
	})
	return nil, nil
}

// deletePublisher answers after the last confirm, as its ID may be used again at once.
func deletePublisher(c *connection, r *request) (wire.Fields, error) {
	p := c.publishers.byID[r.U8()]
	if p == nil || r.Err() != nil {
		return nil, wire.Errorf(wire.NoPublisher, "there is no such publisher")
	}
	p.producer.Await()
	c.publishers.remove(p)
	return nil, nil
}

// querySequence is for a producer, so the right to write will do as well as RabbitMQ's, which is to read.
func querySequence(c *connection, r *request) (wire.Fields, error) {
	name, streamName := r.Text(), r.Text()
	s, err := c.topology.Stream(streamName, auth.Read)
	if err != nil {
		s, err = c.topology.Stream(streamName, auth.Write)
	}
	if err != nil {
		return wire.Fields{}.U64(0), err
	}
	last, err := s.LastID(name)
	return wire.Fields{}.U64(last), leaderError(err)
}

func (ps *publishers) remove(p *publisher) {
	close(p.ended)
	ps.conn.client.Out.Locked(func() {
		p.released = true
		delete(ps.byID, p.id)
	})
}

// drop removes those of a stream, and reports whether there were any.
func (ps *publishers) drop(stream string) (dropped bool) {
	ps.flush()
	for _, p := range ps.byID {
		if p.stream.Name() == stream {
			ps.remove(p)
			dropped = true
		}
	}
	return dropped
}

func (ps *publishers) release(awaitConfirms bool) {
	ps.flush()
	for _, p := range ps.byID {
		if awaitConfirms {
			p.producer.Await()
		}
		ps.remove(p)
	}
}

func (ps *publishers) flush() {
	for _, p := range ps.dirty {
		p.flush()
	}
	clear(ps.dirty)
	ps.dirty, ps.message = ps.dirty[:0], message.Message{}
}

// publish takes a frame of entries.
func (ps *publishers) publish(r *request) error {
	if client := ps.conn.client; client.Server.Broker.Alarm() != "" {
		ps.flush()
		if err := client.AwaitAlarm(); err != nil {
			return err
		}
	}
	id, count := r.U8(), r.U32()
	p := ps.byID[id]
	if p == nil {
		return ps.refuseAll(r, id)
	}
	if !p.dirty {
		p.dirty, ps.dirty = true, append(ps.dirty, p)
	}
	ps.message.Time = time.Now().UnixMilli()
	var entry wire.Entry
	for range count {
		if entry.Read(&r.Reader, r.version); r.Err() != nil {
			break
		}
		if err := ps.publishEntry(p, &entry); err != nil {
			return err
		}
	}
	return r.Err()
}

func (ps *publishers) refuseAll(r *request, id uint8) error {
	var refusals wire.Fields
	var entry wire.Entry
	count := uint32(0)
	for ; len(r.Rest) > 0; count++ {
		entry.Read(&r.Reader, r.version)
		refusals = refusals.U64(entry.ID).U16(wire.NoPublisher)
	}
	ps.conn.send(wire.PublishError, append(wire.Fields{}.U8(id).U32(count), refusals...))
	return r.Err()
}

// publishEntry stores a sub-batch as its messages, so that every protocol can read them.
func (ps *publishers) publishEntry(p *publisher, e *wire.Entry) error {
	if !e.IsBatch {
		p.expect(e.ID, 1)
		ps.publishMessage(p, e.Data, e.Filter, segment.Mark{ID: e.ID, Part: segment.WholeID})
		return nil
	}
	messages, err := e.Messages()
	if err != nil {
		return err
	}
	p.expect(e.ID, len(messages))
	for i, encoded := range messages {
		mark := segment.Mark{ID: e.ID, Part: uint32(i + 1)}
		if i == len(messages)-1 {
			mark.Part = segment.WholeID
		}
		ps.publishMessage(p, encoded, e.Filter, mark)
	}
	return nil
}

func (ps *publishers) publishMessage(p *publisher, encoded, filter []byte, mark segment.Mark) {
	if limit := ps.conn.client.Server.Options.MaxMessageBytes; int64(len(encoded)) > limit {
		p.producer.Refuse(wire.Errorf(wire.PreconditionFailed, "message size %d is larger than configured max size %d", len(encoded), limit))
		return
	}
	m := &ps.message
	if ps.splitter.Split(encoded, m) == nil {
		m.Format = message.FormatStream
	} else {
		m.Format, m.Properties, m.Body = message.FormatOpaque, nil, encoded // A client may have a codec of its own.
	}
	m.Hidden, m.FilterHash = nil, 0
	if filter != nil {
		m.Hidden = ps.hidden
		m.SetFilterValue(filter)
		ps.hidden = m.Hidden
	}
	p.producer.Publish(m, mark)
}
