package bench

import (
	"fmt"
	"sync/atomic"
)

const confirmedSlot = -1

// window tracks a publisher's unconfirmed messages. One goroutine sends and
// another confirms; they meet only at the two counters, once per batch.
type window struct {
	sentMicros []int64 // A ring, by delivery tag less one; a power of two long.
	size       uint64
	sent       atomic.Uint64
	confirmed  atomic.Uint64 // All up to here are. Later ones may be too.

	// The confirming goroutine's.
	settled uint64 // What confirmed will be at the end of the batch.
	latency *latencies
}

func newWindow(size int) *window {
	slots := 1
	for slots < size {
		slots *= 2
	}
	return &window{sentMicros: make([]int64, slots), size: uint64(size), latency: newLatencies()}
}

func (w *window) slot(index uint64) *int64 { return &w.sentMicros[index&uint64(len(w.sentMicros)-1)] }

func (w *window) unconfirmed() uint64 { return w.sent.Load() - w.confirmed.Load() }

func (w *window) confirm(tag uint64, multiple bool, nowMicros int64) error {
	sent := w.sent.Load()
	if tag == 0 && multiple {
		tag = sent
	}
	if tag > sent {
		return fmt.Errorf("the broker confirmed message %d, but only %d were sent", tag, sent)
	}
	from := w.settled
	if !multiple {
		from = tag - 1
		if tag <= w.settled || *w.slot(from) == confirmedSlot {
			return fmt.Errorf("the broker confirmed message %d twice", tag)
		}
	}
	for i := from; i < tag; i++ {
		if slot := w.slot(i); *slot != confirmedSlot {
			w.latency.record(nowMicros - *slot)
			*slot = confirmedSlot
		}
	}
	if multiple {
		w.settled = max(w.settled, tag)
	}
	for w.settled < sent && *w.slot(w.settled) == confirmedSlot {
		w.settled++
	}
	return nil
}

// release lets the sender reuse the settled slots, and returns how many.
func (w *window) release() uint64 { return w.settled - w.confirmed.Swap(w.settled) }
