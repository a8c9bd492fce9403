package mesh

import (
	"io"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/wake"
)

const (
	// A buffer larger than restingBytes is given up once nothing has needed it for restAfter.
	restingBytes = 16 << 10
	restAfter    = time.Second
)

// sender writes in the background, and all that is added during one write goes
// in the next. After a write fails, the rest is dropped.
type sender struct {
	dst io.Writer

	mu             sync.Mutex
	drained        sync.Cond
	pending, spare []byte
	writing        bool
	err            error
	// swollen says that rest is due to run, and burst that a write since it last did was large.
	swollen, burst bool
}

func newSender(dst io.Writer) *sender {
	s := &sender{dst: dst}
	s.drained.L = &s.mu
	return s
}

// add has what encode appends sent, and never waits for the writer.
func (s *sender) add(encode Encoder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = encode(s.pending)
	if s.err != nil {
		s.pending = nil
	} else if !s.writing {
		s.writing = true
		go s.write()
	}
}

func (s *sender) write() {
	wake.GrowStack()
	var out []byte
	var err error
	for {
		out = s.swap(out, err)
		if out == nil {
			return
		}
		_, err = s.dst.Write(out)
	}
}

// swap takes back the bytes of a write with its outcome, and returns those of the next. It returns nil when the writer is to end.
func (s *sender) swap(written []byte, err error) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.drained.Broadcast()
	s.err = err
	s.burst = s.burst || len(written) > restingBytes
	if written != nil && cap(written) <= keptBufferBytes {
		s.spare = written
	}
	if len(s.pending) > 0 && s.err == nil {
		next := s.pending
		s.pending, s.spare = s.spare[:0], nil
		return next
	}
	s.writing = false
	if !s.swollen && max(cap(s.pending), cap(s.spare)) > restingBytes {
		s.swollen = true
		time.AfterFunc(restAfter, s.rest)
	}
	return nil
}

// rest gives up the buffers that a burst has left, unless it goes on.
func (s *sender) rest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.writing:
		s.swollen = false // The write's end looks again.
	case s.burst:
		s.burst = false
		time.AfterFunc(restAfter, s.rest)
	default:
		s.pending, s.spare, s.swollen = nil, nil, false
	}
}

// awaitBelow waits until less than limit is unsent, or a write has failed.
func (s *sender) awaitBelow(limit int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.pending) >= limit && s.err == nil {
		s.drained.Wait()
	}
	return s.err
}
