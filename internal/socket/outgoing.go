package socket

import (
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/body"
)

const (
	// keptOutputBytes bounds the buffers that are reused.
	keptOutputBytes = 4 << 20
	// writeStepBytes is how much a slow client must read to be seen reading.
	writeStepBytes = 1 << 20
)

// Outgoing is frames to write: those in Buffer, with the frames of any large bodies in between.
type Outgoing struct {
	Buffer     []byte
	larges     []largeContent
	largeBytes int
	// replyBytes counts the frames that the client asked for, and that no credit limits.
	replyBytes int
}

// Framing is how a protocol sends a large body: each piece in parts of at most PartBytes, each between a head and a tail.
type Framing struct {
	PartBytes int
	// AppendHead may be nil.
	AppendHead func(dst []byte, partBytes int, isLast bool) []byte
	Tail       []byte
}

// largeContent is a body, whose pieces are read and framed one at a time, as the socket takes them.
type largeContent struct {
	// at is where in the buffer its frames belong.
	at   int
	body *body.Body
	Framing
}

var outgoings = sync.Pool{New: func() any { return new(Outgoing) }}

// Size is how many bytes there are to write.
func (o *Outgoing) Size() int { return len(o.Buffer) + o.largeBytes }

// AppendLarge adds a large body, and holds it until it is written.
func (o *Outgoing) AppendLarge(large *body.Body, framing Framing) {
	o.larges = append(o.larges, largeContent{len(o.Buffer), large.Hold(), framing})
	o.largeBytes += int(large.Size)
}

// writeTo writes it all, and calls progressed after each step.
func (o *Outgoing) writeTo(socket net.Conn, progressed func()) error {
	written := 0
	for i := range o.larges {
		large := &o.larges[i]
		if err := writeInSteps(socket, o.Buffer[written:large.at], progressed); err != nil {
			return err
		}
		written = large.at
		if err := large.writeTo(socket, progressed); err != nil {
			return err
		}
	}
	return writeInSteps(socket, o.Buffer[written:], progressed)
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

// writeTo fails if a piece has been damaged since the body was verified. No protocol can take a body back, so the connection ends.
func (l *largeContent) writeTo(socket net.Conn, progressed func()) error {
	var heads []byte
	var parts net.Buffers
	left := l.body.Size
	for piece, err := range l.body.All() {
		if err != nil {
			return fmt.Errorf("reading a body that is half sent: %w", err)
		}
		heads, parts = heads[:0], parts[:0]
		for part := range slices.Chunk(piece, l.PartBytes) {
			left -= int64(len(part))
			start := len(heads)
			if l.AppendHead != nil {
				heads = l.AppendHead(heads, len(part), left == 0)
			}
			parts = append(parts, heads[start:], part, l.Tail)
		}
		unwritten := slices.DeleteFunc(parts, func(part []byte) bool { return len(part) == 0 }) // Writing uses the list up.
		if _, err = unwritten.WriteTo(socket); err != nil {
			return err
		}
		progressed()
	}
	return nil
}

// recycle follows the write, or stands in for it. The frames may be nil.
func (o *Outgoing) recycle() {
	if o == nil {
		return
	}
	for _, large := range o.larges {
		large.body.Release()
	}
	if cap(o.Buffer) <= keptOutputBytes {
		*o = Outgoing{Buffer: o.Buffer[:0]}
		outgoings.Put(o)
	}
}
