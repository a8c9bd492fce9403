// Package streamclient is a small and fast client of the stream protocol, for benchmarks and tests. It passes messages as their bytes.
package streamclient

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/streamproto/wire"
)

// patience bounds the wait for a response.
const patience = 30 * time.Second

// Events are a connection's callbacks, which run on its goroutine. What they are given lasts until they return.
type Events struct {
	// Confirmed has a code other than wire.OK for a message that is refused.
	Confirmed func(id uint64, code uint16)
	Message   func(offset uint64, encoded []byte)
	// FrameEnded, if set, follows each frame of those.
	FrameEnded func()
}

// Conn has at most one publisher and one subscription, each numbered 0. One goroutine makes its requests.
type Conn struct {
	socket    net.Conn
	events    Events
	ctx       context.Context
	end       context.CancelCauseFunc
	responses chan wire.Reader
	// batch has the entries since the last Flush, after room for their frame's head.
	batch   wire.Fields
	entries uint32
}

// Dial logs in to the virtual host "/".
func Dial(address, user, password string, events Events) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, err
	}
	return Open(socket, user, password, events)
}

// Open is Dial on a socket that is connected.
func Open(socket net.Conn, user, password string, events Events) (*Conn, error) {
	c := &Conn{socket: socket, events: events, responses: make(chan wire.Reader, 1)}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	go func() { c.Abort(c.read()) }()
	login := "\x00" + user + "\x00" + password
	_, err := c.Call(wire.PeerProperties, wire.Fields{}.Pairs("product", "Warren"))
	if err == nil {
		_, err = c.Call(wire.SASLHandshake, nil)
	}
	if err == nil {
		_, err = c.Call(wire.SASLAuthenticate, append(wire.Fields{}.Text("PLAIN").U32(uint32(len(login))), login...))
	}
	if err == nil {
		c.Send(wire.Tune, wire.Fields{}.U32(1<<20).U32(0))
		_, err = c.Call(wire.Open, wire.Fields{}.Text("/"))
	}
	if err != nil {
		c.Abort(err)
		return nil, err
	}
	return c, nil
}

// Done closes when the connection has ended, as it does if the broker drops its stream. Err then says why.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Err is nil while it works.
func (c *Conn) Err() error { return context.Cause(c.ctx) }

// Abort closes the socket.
func (c *Conn) Abort(cause error) {
	c.end(cause)
	_ = c.socket.Close() // There is nobody left to tell.
}

// Write sends some bytes. A failure ends the connection.
func (c *Conn) Write(frames []byte) {
	if _, err := c.socket.Write(frames); err != nil {
		c.Abort(err)
	}
}

// Send writes a frame that has no response.
func (c *Conn) Send(key uint16, fields wire.Fields) { c.Write(wire.Append(nil, key, fields)) }

// Call makes a request, and returns what follows its response's code. A refusal is a *wire.Error.
func (c *Conn) Call(key uint16, fields wire.Fields) (response wire.Reader, err error) {
	c.Send(key, append(wire.Fields{}.U32(1), fields...))
	select {
	case response = <-c.responses:
	case <-c.Done():
		if len(c.responses) == 0 {
			return response, c.Err()
		}
		response = <-c.responses
	case <-time.After(patience):
		return response, fmt.Errorf("command %d has no response", key)
	}
	if code := response.U16(); code != wire.OK {
		return response, wire.Errorf(code, "command %d was refused with code %d", key, code)
	}
	return response, nil
}

// Declare makes the publisher. One with a name is deduplicated.
func (c *Conn) Declare(stream, name string) error {
	_, err := c.Call(wire.DeclarePublisher, wire.Fields{}.U8(0).Text(name).Text(stream))
	return err
}

// Subscribe starts the subscription at an offset. It gives credit back as each chunk is read.
func (c *Conn) Subscribe(stream string, offset uint64, credit uint16) error {
	_, err := c.Call(wire.Subscribe, wire.Fields{}.U8(0).Text(stream).U16(wire.AtOffset).U64(offset).U16(credit))
	return err
}

const publishHeadBytes = 13

// Publish gathers a message until Flush, and returns how many bytes are gathered.
func (c *Conn) Publish(id uint64, encoded []byte) int {
	if c.entries == 0 {
		c.batch = append(c.batch[:0], make([]byte, publishHeadBytes)...)
	}
	c.batch, c.entries = append(c.batch.U64(id).U32(uint32(len(encoded))), encoded...), c.entries+1
	return len(c.batch)
}

// Flush sends the gathered messages as one frame.
func (c *Conn) Flush() {
	if c.entries > 0 {
		wire.AppendHead(c.batch[:0], wire.Publish, len(c.batch)-8).U8(0).U32(c.entries)
		c.Write(c.batch)
		c.entries = 0
	}
}

func (c *Conn) read() error {
	in := bufio.NewReaderSize(c.socket, 32<<10)
	var frame []byte
	for {
		var size [wire.SizeBytes]byte
		if _, err := io.ReadFull(in, size[:]); err != nil {
			return err
		}
		length := int(binary.BigEndian.Uint32(size[:]))
		frame = slices.Grow(frame[:0], length)[:length]
		if _, err := io.ReadFull(in, frame); err != nil {
			return err
		}
		r := wire.Reader{Rest: frame}
		if err := cmp.Or(c.handle(&r), r.Err()); err != nil {
			return err
		}
		if c.events.FrameEnded != nil {
			c.events.FrameEnded()
		}
	}
}

func (c *Conn) handle(r *wire.Reader) error {
	switch key, _ := r.U16(), r.U16(); key {
	case wire.Deliver:
		return c.takeChunk(r)
	case wire.PublishConfirm, wire.PublishError:
		for _, count := r.U8(), r.U32(); count > 0 && r.Err() == nil; count-- {
			id, code := r.U64(), wire.OK
			if key == wire.PublishError {
				code = r.U16()
			}
			c.events.Confirmed(id, code)
		}
	case wire.MetadataUpdate:
		return wire.Errorf(r.U16(), "the broker has dropped the stream %s", r.Text())
	case wire.Close:
		r.U32()
		return wire.Errorf(r.U16(), "the broker has closed the connection: %s", r.Text())
	case wire.ConsumerUpdate: // A single active consumer starts from the first message.
		c.Send(key|wire.Response, wire.Fields{}.U32(r.U32()).U16(wire.OK).U16(wire.AtFirst))
	case wire.Tune, wire.Heartbeat, wire.Credit | wire.Response:
	default:
		r.U32()
		c.responses <- wire.Reader{Rest: bytes.Clone(r.Rest)}
	}
	return nil
}

func (c *Conn) takeChunk(r *wire.Reader) error {
	r.Take(3) // The subscription, and the chunk's magic number and type.
	count := r.U16()
	r.Take(20) // Its records, its time and its epoch.
	offset, crc, size := r.U64(), r.U32(), r.U32()
	r.Take(8)
	entries := wire.Reader{Rest: r.Take(int(size))}
	if crc32.ChecksumIEEE(entries.Rest) != crc {
		return fmt.Errorf("the chunk at offset %d has a wrong checksum", offset)
	}
	c.Send(wire.Credit, wire.Fields{}.U8(0).U16(1))
	for i := range uint64(count) {
		c.events.Message(offset+i, entries.Take(int(entries.U32())))
	}
	return entries.Err()
}
