package amqp

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const longestPulse = 5 * time.Second

var errMissedHeartbeats = errors.New("missed heartbeats from the client")

// pulse sends heartbeats and notices a silent client. It runs on a timer, so
// it goes on however busy or blocked the connection's goroutine is.
type pulse struct {
	// reads is odd while the connection waits for its socket: only then is silence the client's.
	reads atomic.Uint64

	mu                    sync.Mutex
	timer                 *time.Timer
	stopped               bool
	heartbeat, period     time.Duration
	seenReads, seenWrites uint64
	silent, quiet         time.Duration
}

func (c *connection) startPulse(heartbeat time.Duration) {
	p := &c.pulse
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.heartbeat, p.period = heartbeat, longestPulse; heartbeat > 0 {
		p.period = min(heartbeat/2, longestPulse)
	}
	p.timer = time.AfterFunc(p.period, c.beat)
}

func (c *connection) beat() {
	p := &c.pulse
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return
	}
	p.timer.Reset(p.period)
	reads, writes := p.reads.Load(), c.out.writes.Load()
	if p.silent += p.period; reads != p.seenReads || reads%2 == 0 {
		p.silent = 0
	}
	if p.quiet += p.period; writes != p.seenWrites {
		p.quiet = 0
	}
	p.seenReads, p.seenWrites = reads, writes
	switch {
	case p.heartbeat > 0 && p.silent >= 2*p.heartbeat:
		c.abort(errMissedHeartbeats)
	case p.heartbeat > 0 && p.quiet >= p.heartbeat/2:
		c.out.sendHeartbeat()
		p.seenWrites, p.quiet = writes+1, 0
	}
	if c.in.grown.Load() {
		c.post(func() error {
			c.in.shrink()
			return nil
		})
	}
}

func (p *pulse) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped = true; p.timer != nil {
		p.timer.Stop()
	}
}
