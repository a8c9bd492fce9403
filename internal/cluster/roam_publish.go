package cluster

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// maxFlightBytes bounds the unconfirmed batches that a node keeps for one queue, and so slows their publishers.
const maxFlightBytes = 8 << 20

// resends are the batches that a new leader would have to be sent. It drops those that its log has, by source and sequence.
type resends struct {
	source, sequence uint64
	flights          []*flight
	flightBytes      int64
	landed           wake.Signal
}

// flight is a copy of a batch, kept until its outcome is known.
type flight struct {
	batch      segment.Batch
	persistent bool
	receipt    queue.Receipt
	since      time.Time
	// done is guarded by its home's lock. It is reused once it has no holds.
	done  bool
	holds atomic.Int32
}

var flightPool = sync.Pool{New: func() any { return new(flight) }}

func (f *flight) size() int64 { return max(int64(f.batch.Size()), f.batch.BodyBytes) }

func (f *flight) release() {
	if f.holds.Add(-1) == 0 {
		f.batch.Reset()
		f.receipt = nil
		flightPool.Put(f)
	}
}

// attempt is a flight on one route, and implements queue.Receipt.
type attempt struct {
	home    *roamingHome
	flight  *flight
	route   *route
	refused []int
}

func (h *roamingHome) Publish(batch *segment.Batch, persistent bool, receipt queue.Receipt) {
	h.sending.Lock()
	h.mu.Lock()
	r, err := h.usable()
	if err != nil || r != nil && !h.movable() {
		h.mu.Unlock()
		h.sending.Unlock()
		if err == nil {
			r.Publish(batch, persistent, receipt)
		} else {
			report(receipt, nil, err)
		}
		return
	}
	f := h.addFlight(batch, persistent, receipt)
	crowded := h.flightBytes > maxFlightBytes
	if h.mu.Unlock(); r != nil {
		f.holds.Add(1)
		h.send(f, r)
	}
	h.sending.Unlock()
	if f.release(); crowded {
		h.awaitRoom()
	}
}

// addFlight returns a flight with a hold for the caller, who has the lock.
func (h *roamingHome) addFlight(batch *segment.Batch, persistent bool, receipt queue.Receipt) *flight {
	if h.source == 0 {
		h.source = rand.Uint64() | 1
	}
	h.sequence += fsm.SequenceStep
	f := flightPool.Get().(*flight)
	f.batch.CopyFrom(batch)
	f.batch.Source, f.batch.Sequence = h.source, h.sequence
	f.persistent, f.receipt, f.since, f.done = persistent, receipt, time.Now(), false
	f.holds.Store(2)
	h.flights, h.flightBytes = append(h.flights, f), h.flightBytes+f.size()
	return f
}

func (h *roamingHome) awaitRoom() {
	for {
		landed := h.landed.Next()
		h.mu.Lock()
		crowded := h.flightBytes > maxFlightBytes
		if h.mu.Unlock(); !crowded || !h.node.pause(h.node.patience(), landed) {
			return
		}
	}
}

// holdFlights returns the open flights, each with a hold for send. The caller has the lock.
func (h *roamingHome) holdFlights() (open []*flight) {
	for _, f := range h.flights {
		if !f.done {
			f.holds.Add(1)
			open = append(open, f)
		}
	}
	return open
}

// send passes one of the flight's holds to a new attempt.
func (h *roamingHome) send(f *flight, r *route) {
	f.holds.Add(1)
	defer f.release()
	r.Publish(&f.batch, f.persistent, &attempt{home: h, flight: f, route: r})
}

func (a *attempt) Refused(position int) { a.refused = append(a.refused, position) }

func (a *attempt) Synced(err error) {
	defer a.flight.release()
	if isRouteFailure(err) {
		a.home.fail(a.route)
	} else {
		a.home.land(a.flight, a.refused, err)
	}
}

// land reports a flight's outcome, unless that has been done. The caller has a hold on it.
func (h *roamingHome) land(f *flight, refused []int, err error) {
	h.mu.Lock()
	if f.done {
		h.mu.Unlock()
		return
	}
	f.done, h.flightBytes = true, h.flightBytes-f.size()
	for len(h.flights) > 0 && h.flights[0].done {
		h.flights[0].release()
		h.flights[0], h.flights = nil, h.flights[1:]
	}
	h.mu.Unlock()
	h.landed.Raise()
	report(f.receipt, refused, err)
}

func report(receipt queue.Receipt, refused []int, err error) {
	if receipt == nil {
		return
	}
	for _, position := range refused {
		receipt.Refused(position)
	}
	receipt.Synced(err)
}

// abandon ends the flights that began by a time.
func (h *roamingHome) abandon(before time.Time, err error) {
	h.mu.Lock()
	flights := h.holdFlights()
	h.mu.Unlock()
	for _, f := range flights {
		if !f.since.After(before) {
			h.land(f, nil, err)
		}
		f.release()
	}
}
