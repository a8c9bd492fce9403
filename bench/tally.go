package bench

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// tally is the clock and the counts that a run's goroutines share.
type tally struct {
	config       *Config
	initialDepth uint64
	start        time.Time

	published atomic.Uint64 // Confirmed, or written if confirms are off.
	consumed  atomic.Uint64
	expected  atomic.Uint64 // What consumed must reach; out of reach until publishing has ended.
	timeIsUp  atomic.Bool   // Config.Meanwhile has returned.
	// onComplete is called when the last message that is due has been consumed.
	onComplete func()
}

func newTally(config *Config, initialDepth uint64, onComplete func()) *tally {
	t := &tally{config: config, initialDepth: initialDepth, onComplete: sync.OnceFunc(onComplete)}
	t.expected.Store(math.MaxUint64)
	return t
}

// clock returns the time since the load began.
func (t *tally) clock() time.Duration { return time.Since(t.start) }

// enqueued returns how many messages the queues have held, counting each copy.
func (t *tally) enqueued() uint64 {
	return t.initialDepth + t.published.Load()*uint64(t.config.copies())
}

// toConsume returns how many deliveries are due, given what has been published.
func (t *tally) toConsume() uint64 {
	if t.config.partialDrain() {
		return t.config.Messages
	}
	return t.enqueued()
}

func (t *tally) endPublishing() {
	t.expected.Store(t.toConsume())
	t.countConsumed(0)
}

func (t *tally) countConsumed(n uint64) {
	consumed := t.consumed.Add(n)
	if consumed >= t.expected.Load() {
		t.onComplete()
	}
}
