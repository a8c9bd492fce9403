package mesh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/warrenmq/warren/internal/field"
)

// A call is a number and its request. Its answer is that number, whether it failed, and the reply or the error's text.

var errLinkEnded = errors.New("the link to the node has ended")

// StreamCaller makes calls on a stream, any number at once.
type StreamCaller struct {
	stream io.Reader
	out    *Outbox

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan outcome
}

// NewCaller returns a caller, which needs Run.
func NewCaller(stream io.ReadWriter) *StreamCaller {
	return &StreamCaller{stream: stream, out: NewOutbox(stream), waiting: map[uint64]chan outcome{}}
}

// Run reads the answers until the stream fails, and then fails the calls.
func (c *StreamCaller) Run() error {
	err := ReadMessages(c.stream, func(message []byte) error {
		d := field.Reader{Rest: message}
		id, failed := d.Number(), d.Flag()
		if d.Err() != nil {
			return d.Err()
		}
		if done := c.take(id); done != nil && failed {
			done <- outcome{err: errors.New(string(d.Rest))}
		} else if done != nil && len(message) > keptBufferBytes {
			done <- outcome{reply: d.Rest} // A message that large is never reused.
		} else if done != nil {
			done <- outcome{reply: bytes.Clone(d.Rest)}
		}
		return nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, done := range c.waiting {
		done <- outcome{err: errLinkEnded}
	}
	c.waiting = nil
	return err
}

func (c *StreamCaller) take(id uint64) chan outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.waiting, id)
	return c.waiting[id]
}

// Call sends the request that encode appends, and waits for its reply.
func (c *StreamCaller) Call(ctx context.Context, encode func(dst []byte) []byte) ([]byte, error) {
	done := make(chan outcome, 1)
	c.mu.Lock()
	if c.waiting == nil {
		c.mu.Unlock()
		return nil, errLinkEnded
	}
	c.last++
	id := c.last
	c.waiting[id] = done
	c.mu.Unlock()
	c.out.Send(func(dst []byte) []byte { return encode(field.AppendNumbers(dst, id)) })
	select {
	case o := <-done:
		return o.reply, o.err
	case <-ctx.Done():
		c.take(id)
		return nil, ctx.Err()
	}
}

var requestBuffers = sync.Pool{New: func() any { return new([]byte) }}

// ServeCalls answers a Caller until the stream fails. Each call has a goroutine, and its request lasts for that.
func ServeCalls(stream io.ReadWriter, handle func(request []byte) ([]byte, error)) error {
	out := NewOutbox(stream)
	return ReadMessages(stream, func(message []byte) error {
		d := field.Reader{Rest: message}
		id := d.Number()
		if d.Err() != nil {
			return d.Err()
		}
		request := requestBuffers.Get().(*[]byte)
		*request = append((*request)[:0], d.Rest...)
		go func() {
			reply, err := handle(*request)
			if requestBuffers.Put(request); err != nil {
				reply = []byte(err.Error())
			}
			out.Send(func(dst []byte) []byte { return append(field.AppendNumbers(dst, id, field.Flag(err != nil)), reply...) })
		}()
		return nil
	})
}
