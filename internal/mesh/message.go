package mesh

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"
)

const (
	// maxMessageBytes has room for the largest body that a broker can be set to take.
	maxMessageBytes = 1 << 30
	// keptBufferBytes is the largest buffer that is reused. It has room for any batch.
	keptBufferBytes = 3 << 20
)

// addMessage sends what encode appends, after its length.
func (s *sender) addMessage(encode Encoder) {
	s.add(func(dst []byte) []byte {
		start := len(dst)
		dst = encode(append(dst, 0, 0, 0, 0))
		binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
		return dst
	})
}

// readMessages hands each message of a stream to handle, until either fails. A message lasts for its call.
func readMessages(stream io.Reader, handle func(message []byte) error) error {
	in := bufio.NewReaderSize(stream, frameBytes)
	var prefix [4]byte
	for {
		_, err := io.ReadFull(in, prefix[:])
		if err != nil {
			return err
		}
		switch size := binary.BigEndian.Uint32(prefix[:]); {
		case size <= frameBytes:
			err = handleInPlace(in, int(size), handle)
		case size <= keptBufferBytes:
			err = handlePooled(in, int(size), handle)
		case size <= maxMessageBytes:
			err = handleLarge(in, int(size), handle)
		default:
			err = fmt.Errorf("a message of %d bytes is larger than %d", size, maxMessageBytes)
		}
		if err != nil {
			return err
		}
	}
}

func handleInPlace(in *bufio.Reader, size int, handle func([]byte) error) error {
	message, err := in.Peek(size)
	if err == nil {
		err = handle(message[:size:size])
	}
	if err == nil {
		_, err = in.Discard(size)
	}
	return err
}

// messageBuffers is shared so that a stream keeps nothing of its largest message.
var messageBuffers = sync.Pool{New: func() any { return new([]byte) }}

func handlePooled(in io.Reader, size int, handle func([]byte) error) error {
	buffer := messageBuffers.Get().(*[]byte)
	defer messageBuffers.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], size)[:size]
	if _, err := io.ReadFull(in, *buffer); err != nil {
		return err
	}
	return handle(*buffer)
}

// handleLarge allocates in steps as the bytes arrive, so a wrong length costs little.
func handleLarge(in io.Reader, size int, handle func([]byte) error) error {
	const stepBits = 3
	shift := 0
	for size>>shift > keptBufferBytes {
		shift += stepBits
	}
	var message []byte
	for ; shift >= 0; shift -= stepBits {
		grown := make([]byte, size>>shift)
		if _, err := io.ReadFull(in, grown[copy(grown, message):]); err != nil {
			return err
		}
		message = grown
	}
	return handle(message)
}
