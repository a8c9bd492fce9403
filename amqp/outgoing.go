package amqp

import (
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/message"
)

const (
	// keptOutputBytes bounds the buffers that are reused.
	keptOutputBytes = 1 << 20
	// writeStepBytes is how much a slow client must read to be seen reading.
	writeStepBytes = 1 << 20
)

// outgoing is frames to write: those in buffer, with the frames of any large bodies in between.
type outgoing struct {
	buffer     []byte
	larges     []largeContent
	largeBytes int
	// replyBytes counts the frames that the client asked for, and that no credit limits.
	replyBytes int
}

// largeContent is a body that is read and framed a piece at a time, as the socket takes it.
type largeContent struct {
	// at is where in the buffer its frames belong.
	at       int
	body     *body.Body
	channel  uint16
	frameMax int
}

var outgoings = sync.Pool{New: func() any { return new(outgoing) }}

func (o *outgoing) size() int { return len(o.buffer) + o.largeBytes }

// appendContent adds a content header, and a message's body.
func (o *outgoing) appendContent(channel uint16, properties []byte, m *message.Message, frameMax int) {
	o.buffer = wire.AppendContentHeader(o.buffer, channel, uint64(m.BodySize()), properties)
	if m.Large == nil {
		o.buffer = wire.AppendBody(o.buffer, channel, m.Body, frameMax)
		return
	}
	o.larges = append(o.larges, largeContent{at: len(o.buffer), body: m.Large.Hold(), channel: channel, frameMax: frameMax})
	o.largeBytes += m.BodySize()
}

// writeTo writes it all, and calls progressed after each step.
func (o *outgoing) writeTo(socket net.Conn, progressed func()) error {
	written := 0
	for i := range o.larges {
		large := &o.larges[i]
		if err := writeInSteps(socket, o.buffer[written:large.at], progressed); err != nil {
			return err
		}
		written = large.at
		if err := large.writeTo(socket, progressed); err != nil {
			return err
		}
	}
	return writeInSteps(socket, o.buffer[written:], progressed)
}

func writeInSteps(socket net.Conn, frames []byte, progressed func()) error {
	for step := range slices.Chunk(frames, writeStepBytes) {
		if _, err := socket.Write(step); err != nil {
			return err
		}
		progressed()
	}
	return nil
}

// writeTo fails if a piece has been damaged since the body was verified. AMQP has no way to take a body back, so the connection ends.
func (l *largeContent) writeTo(socket net.Conn, progressed func()) error {
	var framing []byte
	var parts net.Buffers
	for piece, err := range l.body.All() {
		if err != nil {
			return fmt.Errorf("reading a body that is half sent: %w", err)
		}
		framing, parts = framing[:0], parts[:0]
		for part := range slices.Chunk(piece, l.frameMax-wire.FrameOverhead) {
			start := len(framing)
			framing = append(wire.AppendFrameStart(framing, wire.FrameBody, l.channel, len(part)), wire.FrameEnd)
			parts = append(parts, framing[start:len(framing)-1], part, framing[len(framing)-1:])
		}
		unwritten := parts // Writing uses the list up.
		if _, err = unwritten.WriteTo(socket); err != nil {
			return err
		}
		progressed()
	}
	return nil
}

// recycle follows the write, or stands in for it. The frames may be nil.
func (o *outgoing) recycle() {
	if o == nil {
		return
	}
	for _, large := range o.larges {
		large.body.Release()
	}
	if cap(o.buffer) <= keptOutputBytes {
		*o = outgoing{buffer: o.buffer[:0]}
		outgoings.Put(o)
	}
}
