package amqp

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/segment"
)

const (
	// Queues deliver nothing more to a connection with congestedBytes waiting.
	congestedBytes = 256 << 10
	// A client that leaves maxReplyBytes of answers unread is not read from either.
	maxReplyBytes   = 16 << 20
	keptOutputBytes = 1 << 20
	// writeStepBytes is how much a slow client must read to be seen reading.
	writeStepBytes = 1 << 20
)

// outgoing is bytes to write: earlier pieces, some of them borrowed bodies, and then buffer.
type outgoing struct {
	pieces net.Buffers
	buffer []byte
	// cut is where in buffer the last piece ended.
	cut           int
	borrowedBytes int
	replyBytes    int
}

var outgoings = sync.Pool{New: func() any { return new(outgoing) }}

func (o *outgoing) size() int { return len(o.buffer) + o.borrowedBytes }

// appendContent adds a content header and a body. A body too large for a
// record is not copied, so it must stay unchanged.
func (o *outgoing) appendContent(channel uint16, properties, body []byte, frameMax int) {
	o.buffer = wire.AppendContentHeader(o.buffer, channel, uint64(len(body)), properties)
	if len(body) <= segment.MaxRecordBytes {
		o.buffer = wire.AppendBody(o.buffer, channel, body, frameMax)
		return
	}
	for o.borrowedBytes += len(body); len(body) > 0; {
		part := body[:min(len(body), frameMax-wire.FrameOverhead)]
		body = body[len(part):]
		o.buffer = wire.AppendFrameStart(o.buffer, wire.FrameBody, channel, len(part))
		o.pieces, o.cut = append(o.pieces, o.buffer[o.cut:], part), len(o.buffer)
		o.buffer = append(o.buffer, wire.FrameEnd)
	}
}

// writeTo calls progressed after each step.
func (o *outgoing) writeTo(socket net.Conn, progressed func()) (err error) {
	if len(o.pieces) == 0 && len(o.buffer) <= writeStepBytes {
		_, err = socket.Write(o.buffer)
		progressed()
		return err
	}
	for rest := append(o.pieces, o.buffer[o.cut:]); len(rest) > 0 && err == nil; progressed() {
		var step net.Buffers
		for room := writeStepBytes; room > 0 && len(rest) > 0; {
			size := min(room, len(rest[0]))
			step, room = append(step, rest[0][:size]), room-size
			if rest[0] = rest[0][size:]; len(rest[0]) == 0 {
				rest = rest[1:]
			}
		}
		_, err = step.WriteTo(socket)
	}
	return err
}

func (o *outgoing) recycle() {
	if cap(o.buffer) <= keptOutputBytes {
		*o = outgoing{buffer: o.buffer[:0]}
		outgoings.Put(o)
	}
}

// output is what a connection has yet to send. Its lock also guards each
// channel's deliveries, so that tags go out in order.
type output struct {
	sync.Mutex
	connection *connection
	progress   sync.Cond
	pending    *outgoing
	// writing is what the writer has taken, if one is running.
	writing       *outgoing
	writerRunning bool
	closed        bool
	interrupted   bool
	waitingBytes  int
	// starved has the consumers that were told that there is no room.
	starved []*consumer

	congested, backlogged atomic.Bool
	writes                atomic.Uint64
}

func (o *output) init(c *connection) { o.connection, o.progress.L = c, &o.Mutex }

// begin locks the output and returns where to append. Either end or endReply follows.
func (o *output) begin() *outgoing {
	o.Lock()
	if o.pending == nil {
		o.pending = outgoings.Get().(*outgoing)
	}
	return o.pending
}

// end has the appended bytes sent, and unlocks.
func (o *output) end() {
	defer o.Unlock()
	if o.closed || o.pending.size() == 0 {
		o.pending.recycle()
		o.pending = nil
		return
	}
	o.measure()
	if !o.writerRunning {
		o.writerRunning = true
		go o.write()
	}
}

// endReply is end for bytes that the client asked for, which started at the given size.
func (o *output) endReply(sizeBefore int) {
	o.pending.replyBytes += o.pending.size() - sizeBefore
	o.end()
}

func (o *output) measure() {
	var size, replies int
	for _, part := range [...]*outgoing{o.pending, o.writing} {
		if part != nil {
			size, replies = size+part.size(), replies+part.replyBytes
		}
	}
	o.waitingBytes = size
	o.congested.Store(size >= congestedBytes || o.closed)
	o.backlogged.Store(replies >= maxReplyBytes)
}

func (o *output) send(channel uint16, m wire.Method) {
	out := o.begin()
	defer o.endReply(out.size())
	out.buffer = wire.AppendMethod(out.buffer, channel, m)
}

// sendHeartbeat sends one unless other bytes are still on their way.
func (o *output) sendHeartbeat() {
	out := o.begin()
	defer o.end()
	if !o.writerRunning {
		out.buffer = wire.AppendHeartbeat(out.buffer)
	}
}

func (o *output) write() {
	for o.Lock(); o.pending != nil; o.Lock() {
		out := o.pending
		o.pending, o.writing = nil, out
		o.Unlock()
		o.connection.countBytes(0, out.size())
		err := out.writeTo(o.connection.socket, o.noteProgress)
		o.writes.Add(1)
		if err != nil {
			o.connection.abort(err)
		}
		o.Lock()
		o.writing = nil
		o.measure()
		starved := len(o.starved)
		o.progress.Broadcast()
		o.Unlock()
		out.recycle()
		// Their next deliveries are encoded here, so a backlog drains with no hand-off.
		for ; starved > 0 && o.wakeNext(); starved-- {
		}
	}
	o.writerRunning = false
	o.progress.Broadcast()
	o.Unlock()
}

// wakeNext offers room, if there is any, to the consumer that has waited
// longest. The others keep their places, so that one backlog starves no other.
func (o *output) wakeNext() bool {
	o.Lock()
	if o.congested.Load() || len(o.starved) == 0 {
		o.Unlock()
		return false
	}
	c := o.starved[0]
	o.starved[0], o.starved = nil, o.starved[1:]
	c.starved.Store(false)
	o.Unlock()
	c.wake()
	return true
}

// noteProgress takes reading for a sign of life while the client's heartbeats are left unread.
func (o *output) noteProgress() {
	if o.backlogged.Load() {
		o.connection.pulse.reads.Add(2)
	}
}

// hasRoom reports whether a consumer may be sent more. If not, it is woken when it may.
func (o *output) hasRoom(c *consumer) bool {
	if !o.congested.Load() {
		return true
	} else if c.starved.Load() {
		return false
	}
	o.Lock()
	defer o.Unlock()
	if !o.congested.Load() {
		return true
	}
	c.starved.Store(true)
	o.starved = append(o.starved, c)
	return false
}

// awaitReplies waits while the client is far behind in reading its answers.
func (o *output) awaitReplies() {
	o.Lock()
	defer o.Unlock()
	for o.backlogged.Load() && !o.closed && !o.interrupted {
		o.progress.Wait()
	}
}

// interrupt ends awaitReplies for good, as the connection is about to close.
func (o *output) interrupt() {
	o.Lock()
	defer o.Unlock()
	o.interrupted = true
	o.progress.Broadcast()
}

// finish waits until all is written or the socket fails. The channels and the
// pulse have stopped, so nothing more is added.
func (o *output) finish() {
	o.Lock()
	defer o.Unlock()
	for o.writerRunning {
		o.progress.Wait()
	}
}

// discard drops what is waiting, and all that comes later.
func (o *output) discard() {
	o.Lock()
	defer o.Unlock()
	o.closed, o.pending, o.starved = true, nil, nil
	o.congested.Store(true)
	o.progress.Broadcast()
}
