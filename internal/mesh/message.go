package mesh

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
)

const (
	// maxMessageBytes has room for the largest body that a broker can be set to take.
	maxMessageBytes = 1 << 30
	keptBufferBytes = 1 << 20
	// backlogBytes is how much may wait in an outbox before Await does.
	backlogBytes = 2 << 20
)

// Outbox sends length-prefixed messages on a stream. Adding one never waits,
// and all that gathers during one write goes in the next.
type Outbox struct {
	stream io.Writer

	mu             sync.Mutex
	drained        sync.Cond
	pending, spare []byte
	writing        bool
	failed         bool
}

// NewOutbox returns an empty outbox.
func NewOutbox(stream io.Writer) *Outbox {
	o := &Outbox{stream: stream}
	o.drained.L = &o.mu
	return o
}

// Send adds the message that encode appends. After the stream has failed, it is dropped.
func (o *Outbox) Send(encode func(dst []byte) []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	start := len(o.pending)
	o.pending = encode(append(o.pending, 0, 0, 0, 0))
	binary.BigEndian.PutUint32(o.pending[start:], uint32(len(o.pending)-start-4))
	if o.failed {
		o.pending = nil
	} else if !o.writing {
		o.writing = true
		go o.write()
	}
}

func (o *Outbox) write() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) > 0 && !o.failed {
		out := o.pending
		o.pending, o.spare = o.spare[:0], nil
		o.drained.Broadcast()
		o.mu.Unlock()
		_, err := o.stream.Write(out)
		if o.mu.Lock(); cap(out) <= keptBufferBytes {
			o.spare = out
		}
		o.failed = err != nil
	}
	o.writing = false
	o.drained.Broadcast()
}

// Await waits while much is unsent. It is how a slow peer slows a publisher.
func (o *Outbox) Await() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) >= backlogBytes && !o.failed {
		o.drained.Wait()
	}
}

// ReadMessages hands each message of a stream to handle, until either fails. A message lasts for its call.
func ReadMessages(stream io.Reader, handle func(message []byte) error) error {
	in := bufio.NewReaderSize(stream, frameBytes)
	var kept []byte
	var prefix [4]byte
	for {
		if _, err := io.ReadFull(in, prefix[:]); err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint32(prefix[:]))
		if size > maxMessageBytes {
			return fmt.Errorf("a message of %d bytes is larger than %d", size, maxMessageBytes)
		}
		message := kept
		if size > cap(kept) {
			if message = make([]byte, size); size <= keptBufferBytes {
				kept = message
			}
		}
		if _, err := io.ReadFull(in, message[:size]); err != nil {
			return err
		}
		if err := handle(message[:size]); err != nil {
			return err
		}
	}
}
