package amqpclient

import (
	"errors"
	"io"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
)

const (
	// maxFrameBytes bounds a frame from the broker. It is far above frame_max, because RabbitMQ
	// sends a message's properties in one frame however large they have grown.
	maxFrameBytes = 16 << 20

	// The read buffer starts small, and doubles up to busyReadBytes while reads fill it.
	firstReadBytes = 8 << 10
	busyReadBytes  = 256 << 10
)

var errHungUp = errors.New("the broker closed the socket")

// input splits a stream into frames.
type input struct {
	stream io.Reader
	buffer []byte
	// parsed is how much of the buffer has been returned as frames.
	parsed int
}

// next returns a frame if a whole one has been read. Its payload lasts until fill.
func (in *input) next() (frame wire.Frame, found bool, err error) {
	frame, size, err := wire.ParseFrame(in.buffer[in.parsed:], maxFrameBytes)
	in.parsed += size
	return frame, size > 0, err
}

// fill waits for more bytes.
func (in *input) fill() error {
	wasFull := len(in.buffer) == cap(in.buffer)
	in.buffer = slices.Delete(in.buffer, 0, in.parsed)
	in.parsed = 0
	isFull := len(in.buffer) == cap(in.buffer)
	if isFull || wasFull && cap(in.buffer) < busyReadBytes {
		in.buffer = slices.Grow(in.buffer, max(2*cap(in.buffer), firstReadBytes)-len(in.buffer))
	}
	count, err := in.stream.Read(in.buffer[len(in.buffer):cap(in.buffer)])
	in.buffer = in.buffer[:len(in.buffer)+count]
	switch {
	case count > 0:
		return nil // An error comes again at the next read.
	case errors.Is(err, io.EOF):
		return errHungUp
	}
	return err
}
