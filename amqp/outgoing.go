package amqp

import (
	"bytes"
	"net"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/segment"
)

const (
	// keptOutputBytes bounds the buffers that are reused.
	keptOutputBytes = 1 << 20
	// writeStepBytes is how much a slow client must read to be seen reading.
	writeStepBytes = 1 << 20
)

// outgoing is frames to write: earlier pieces, some of them borrowed bodies, and then the rest of buffer.
type outgoing struct {
	pieces net.Buffers
	buffer []byte
	// cut is where in buffer the last piece ended.
	cut           int
	borrowedBytes int
	// replyBytes counts the frames that the client asked for, and that no credit limits.
	replyBytes int
}

var outgoings = sync.Pool{New: func() any { return new(outgoing) }}

func (o *outgoing) size() int { return len(o.buffer) + o.borrowedBytes }

// isBorrowed reports whether appendContent keeps a body, where it would copy a smaller one.
func isBorrowed(body []byte) bool { return len(body) > segment.MaxRecordBytes }

// lasting returns a body that appendContent can be given, though the original is about to change.
func lasting(body []byte) []byte {
	if isBorrowed(body) {
		return bytes.Clone(body)
	}
	return body
}

// appendContent adds a content header and a body.
func (o *outgoing) appendContent(channel uint16, properties, body []byte, frameMax int) {
	o.buffer = wire.AppendContentHeader(o.buffer, channel, uint64(len(body)), properties)
	if !isBorrowed(body) {
		o.buffer = wire.AppendBody(o.buffer, channel, body, frameMax)
		return
	}
	o.borrowedBytes += len(body)
	for part := range slices.Chunk(body, frameMax-wire.FrameOverhead) {
		o.buffer = wire.AppendFrameStart(o.buffer, wire.FrameBody, channel, len(part))
		o.pieces = append(o.pieces, o.buffer[o.cut:], part)
		o.cut = len(o.buffer)
		o.buffer = append(o.buffer, wire.FrameEnd)
	}
}

// writeTo writes it all, and calls progressed after each step.
func (o *outgoing) writeTo(socket net.Conn, progressed func()) error {
	if len(o.pieces) == 0 && len(o.buffer) <= writeStepBytes {
		_, err := socket.Write(o.buffer)
		progressed()
		return err
	}
	rest := append(o.pieces, o.buffer[o.cut:])
	for len(rest) > 0 {
		var step net.Buffers
		step, rest = splitBuffers(rest, writeStepBytes)
		if _, err := step.WriteTo(socket); err != nil {
			return err
		}
		progressed()
	}
	return nil
}

// splitBuffers splits off up to size bytes.
func splitBuffers(all net.Buffers, size int) (first, rest net.Buffers) {
	for size > 0 && len(all) > 0 {
		n := min(size, len(all[0]))
		first = append(first, all[0][:n])
		size -= n
		all[0] = all[0][n:]
		if len(all[0]) == 0 {
			all = all[1:]
		}
	}
	return first, all
}

func (o *outgoing) recycle() {
	if cap(o.buffer) <= keptOutputBytes {
		*o = outgoing{buffer: o.buffer[:0]}
		outgoings.Put(o)
	}
}
