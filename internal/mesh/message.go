package mesh

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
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
type Outbox struct{ out *sender }

// NewOutbox returns an empty outbox.
func NewOutbox(stream io.Writer) *Outbox { return &Outbox{newSender(stream)} }

// Send adds the message that encode appends. After the stream has failed, it is dropped.
func (o *Outbox) Send(encode func(dst []byte) []byte) {
	o.out.add(func(dst []byte) []byte {
		start := len(dst)
		dst = encode(append(dst, 0, 0, 0, 0))
		binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
		return dst
	})
}

// Await waits while much is unsent. It is how a slow peer slows a publisher.
func (o *Outbox) Await() { _ = o.out.awaitBelow(backlogBytes) } // The stream's reader reports a failure.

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
