package socket

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// longestTick is the most time between two looks at a connection, whether or not it has heartbeats.
const longestTick = 5 * time.Second

var errMissedHeartbeats = errors.New("missed heartbeats from the client")

// activity is how the goroutines that read and write a socket tell the heartbeat what they have seen.
type activity struct {
	// reads changes with each sign of life from the client. It is odd while the
	// connection waits for the client, as only then is a silence the client's.
	reads  atomic.Uint64
	writes atomic.Uint64
}

// beginWait comes before a wait for the client. Either endWait follows or, if the client has said nothing, cancelWait.
func (a *activity) beginWait()  { a.reads.Add(1) }
func (a *activity) endWait()    { a.reads.Add(1) }
func (a *activity) cancelWait() { a.reads.Add(^uint64(0)) }

// noteLife notes a sign of life, whether or not the connection is waiting.
func (a *activity) noteLife() { a.reads.Add(2) }

// heartbeat decides when to send a heartbeat, and when the client is dead. It runs
// on the server's ticks, so it goes on however busy or blocked the connection's goroutine is.
type heartbeat struct {
	activity activity

	mu      sync.Mutex
	onTick  func(clientDead, heartbeatDue bool)
	stopped bool
	// The first two are the silences that call for a heartbeat and that mean death, or zero. Period is the time between ticks.
	sendAfter, deadAfter, period time.Duration
	seenReads, seenWrites        uint64
	// These say for how long the client has sent nothing, and the broker.
	clientSilent, brokerSilent time.Duration
}

// start has onTick called regularly, until stop returns. Other connections' ticks wait for it, so it must not block.
func (h *heartbeat) start(ticks *ticks, sendAfter, deadAfter time.Duration, onTick func(clientDead, heartbeatDue bool)) {
	h.sendAfter, h.deadAfter, h.onTick = sendAfter, deadAfter, onTick
	h.period = min(cmp.Or(sendAfter, longestTick), cmp.Or(deadAfter/4, longestTick), longestTick)
	ticks.join(h)
}

func (h *heartbeat) tick() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.stopped {
		h.onTick(h.advance())
	}
}

func (h *heartbeat) advance() (clientDead, heartbeatDue bool) {
	reads, writes := h.activity.reads.Load(), h.activity.writes.Load()
	h.clientSilent += h.period
	if isWaiting := reads%2 == 1; reads != h.seenReads || !isWaiting {
		h.clientSilent = 0
	}
	h.brokerSilent += h.period
	if writes != h.seenWrites {
		h.brokerSilent = 0
	}
	h.seenReads, h.seenWrites = reads, writes
	switch {
	case h.deadAfter > 0 && h.clientSilent >= h.deadAfter:
		return true, false
	case h.sendAfter > 0 && h.brokerSilent >= h.sendAfter:
		h.seenWrites++ // The heartbeat's own write must not put off the next.
		h.brokerSilent = 0
		return false, true
	}
	return false, false
}

func (h *heartbeat) stop(ticks *ticks) {
	ticks.leave(h)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = true
}
