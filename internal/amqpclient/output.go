package amqpclient

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

const (
	// publishRoomBytes is how much may wait for the socket before publishers wait too.
	publishRoomBytes = 256 << 10
	// keptBufferBytes bounds the buffers that are reused, so that a large body's is given up.
	keptBufferBytes = 1 << 20
)

// output writes frames in the background. All that is added during one write goes in the next.
type output struct {
	stream io.Writer
	due    chan struct{}

	mu      sync.Mutex
	pending []byte
	// taken closes when the writer next takes what is pending. It is nil if nobody waits for that.
	taken chan struct{}
}

func newOutput(stream io.Writer) *output {
	return &output{stream: stream, due: make(chan struct{}, 1)}
}

// add buffers what encode appends, until flush. It never waits for the socket.
func (o *output) add(encode func(dst []byte) []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = encode(o.pending)
}

func (o *output) flush() {
	select {
	case o.due <- struct{}{}:
	default:
	}
}

func (o *output) send(channel uint16, method wire.Method) {
	o.add(func(dst []byte) []byte { return wire.AppendMethod(dst, channel, method) })
	o.flush()
}

// crowded returns nil if less than limit is pending, and otherwise a channel that closes when it is taken.
func (o *output) crowded(limit int) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.pending) < limit {
		return nil
	}
	if o.taken == nil {
		o.taken = make(chan struct{})
	}
	o.flush()
	return o.taken
}

// swap returns what is pending, and buffers in spare from now on.
func (o *output) swap(spare []byte) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.taken != nil {
		close(o.taken)
		o.taken = nil
	}
	frames := o.pending
	o.pending = spare
	return frames
}

// run writes until ctx ends. A write has no deadline, as a broker with an alarm reads
// nothing for as long as that lasts. A failure is left to the reader, which may yet find the broker's reason.
func (o *output) run(ctx context.Context, heartbeat time.Duration) {
	var beat <-chan time.Time
	if heartbeat > 0 {
		ticker := time.NewTicker(heartbeat / 2)
		defer ticker.Stop()
		beat = ticker.C
	}
	var spare []byte
	for {
		select {
		case <-ctx.Done():
			return
		case <-beat:
			o.add(wire.AppendHeartbeat)
		case <-o.due:
		}
		frames := o.swap(spare)
		if len(frames) > 0 {
			if _, err := o.stream.Write(frames); err != nil {
				return
			}
		}
		spare = nil
		if cap(frames) <= keptBufferBytes {
			spare = frames[:0]
		}
	}
}
