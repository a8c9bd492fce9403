package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// DefaultSettle outlasts the 5 s for which RabbitMQ's figures of a quorum queue may be stale.
	DefaultSettle = 7 * time.Second
	// maxMovers is how many queues are moved at once. Those that are stuck with messages
	// come on top, up to maxTurns, which keeps their channels within what brokers allow a connection.
	maxMovers, maxTurns = 200, 900
	// turnLength is how long a queue keeps its place while others wait for one.
	turnLength = 5 * time.Second
	// stopTimeout frees the movers that a blocked or silent broker holds up.
	stopTimeout = 5 * time.Second
	// The queues are counted several times within the settling time.
	minPollInterval, maxPollInterval, pollsToSettle = 20 * time.Millisecond, time.Second, 7
)

// Drain moves the messages of one broker's queues into the queues of the same names on another.
// A message leaves the source only once the destination has confirmed it.
type Drain struct {
	From, To Endpoint
	Choice
	// Follow goes on until the context ends.
	Follow bool
	// Settle is how long the queues must stay empty, or refused, before the drain ends.
	Settle time.Duration
	// Prefetch bounds the messages of each queue that are under way.
	Prefetch int
	// UserIDToHeader is for a destination's login that may not publish as other users.
	UserIDToHeader bool
	// Progress, if set, is called after each count of the queues.
	Progress func(Progress)
}

// Progress is the state of all the chosen queues that can be drained.
type Progress struct {
	Moved, Ready, Unacked int64
	// Problem is one of the reasons that messages are not moving, if there are any.
	Problem string
}

type drain struct {
	Drain
	from, to *site
	movers   map[queueID]*mover
	queues   []listedQueue // The latest count.
	// destinations is the latest look at the destination's queues.
	destinations atomic.Pointer[destinations]
}

type destinations struct {
	limits map[queueID]limits
	err    error
}

func (d *drain) lookAtDestinations(ctx context.Context) error {
	found, err := d.to.limits(ctx, d.Choice)
	d.destinations.Store(&destinations{found, err})
	return err
}

// limitsOf returns the limits of a queue at the destination. Any goroutine may call it.
func (d *drain) limitsOf(id queueID) (limits, error) {
	latest := d.destinations.Load()
	l, exists := latest.limits[id]
	if !exists {
		return l, cmp.Or(latest.err, errNoQueue)
	}
	return l, nil
}

func (d *drain) pollInterval() time.Duration {
	return min(max(d.Settle/pollsToSettle, minPollInterval), maxPollInterval)
}

// Run drains until there is no more to do, or until ctx ends, which is not an error.
// The outcome is nil only if nothing was moved.
func (options Drain) Run(ctx context.Context) (*Outcome, error) {
	d := &drain{Drain: options, movers: map[queueID]*mover{}}
	if err := d.open(ctx); err != nil {
		return nil, err
	}
	defer d.disconnect()
	if err := d.checkIdentities(ctx); err != nil {
		return nil, err
	}
	settled, err := d.watch(ctx)
	d.endTurns()
	// Whatever the destination refused returns to its queue before the last count.
	d.disconnect()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return d.conclude(ctx, settled, err)
}

func (d *drain) open(ctx context.Context) (err error) {
	if d.Prefetch < 1 || d.Prefetch > math.MaxUint16 {
		return fmt.Errorf("the prefetch must be from 1 to %d", math.MaxUint16)
	} else if d.Settle <= 0 {
		return errors.New("the time to settle must be more than 0")
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if d.from, err = d.From.open(ctx); err != nil {
		return err
	}
	if d.to, err = d.To.open(ctx); err != nil {
		return err
	}
	d.queues, err = d.from.census(ctx, d.Choice)
	if err == nil && len(d.queues) == 0 && (d.VHost != "" || d.Queues != nil) {
		return fmt.Errorf("no queue at %s matches the choice", d.from.api.Address())
	}
	if err != nil {
		return err
	}
	d.discountStreams(d.queues)
	return d.lookAtDestinations(ctx)
}

// checkIdentities needs one vhost that both logins can use. The others' faults show queue by queue.
func (d *drain) checkIdentities(ctx context.Context) (first error) {
	for _, q := range slices.CompactFunc(slices.Clone(d.queues), func(a, b listedQueue) bool { return a.VHost == b.VHost }) {
		err := d.from.checkIdentity(ctx, string(q.VHost), d.to)
		if err == nil {
			err = d.to.checkIdentity(ctx, string(q.VHost), d.from)
		}
		if err == nil {
			return nil
		} else if first == nil {
			first = fmt.Errorf("vhost '%s': %w", q.VHost, err)
		}
	}
	return first
}

func (d *drain) disconnect() {
	d.from.disconnect()
	d.to.disconnect()
}

// watch keeps movers at work until the queues have settled, or ctx ends.
func (d *drain) watch(ctx context.Context) (settled bool, err error) {
	poll := time.NewTicker(d.pollInterval())
	defer poll.Stop()
	for busyAt, countedAt := time.Now(), time.Now(); ; {
		if busy := d.observe(); busy || err != nil {
			busyAt = time.Now()
		}
		isQuiet := !d.Follow && countedAt.Sub(busyAt) >= d.Settle
		var risk error
		if isQuiet {
			risk = d.checkGivingUp(ctx)
		}
		d.report(cmp.Or(err, risk))
		switch {
		case d.Follow:
		case err != nil && time.Since(countedAt) >= d.Settle:
			return false, err
		case isQuiet && risk == nil:
			return true, nil
		}
		d.schedule(ctx)
		select {
		case <-ctx.Done():
			return false, nil
		case <-poll.C:
		}
		var queues []listedQueue
		if queues, err = d.from.census(ctx, d.Choice); err == nil {
			d.queues, countedAt = d.discountStreams(queues), time.Now()
		} else if ctx.Err() != nil {
			return false, nil
		}
		_ = d.lookAtDestinations(ctx) // The movers stop, and give the reason.
	}
}

// checkGivingUp refuses to end the drain if the source would drop a message that it then got back.
func (d *drain) checkGivingUp(ctx context.Context) (err error) {
	var sources map[queueID]limits
	for id, m := range d.movers {
		if m.meter.Pending() == 0 || !m.countsReturns.Load() {
			continue
		}
		if sources == nil {
			if sources, err = d.from.limits(ctx, d.Choice); err != nil {
				return err
			}
		}
		if l, exists := sources[id]; exists && l.returns != noLimit && m.meter.MostReturns() >= l.returns {
			return fmt.Errorf("queue '%s' in vhost '%s': %s; waiting, as its delivery limit would drop messages that were given back", id.Name, id.VHost, m.problem())
		}
	}
	return nil
}

// observe reports whether any message has just moved, or may yet.
func (d *drain) observe() (busy bool) {
	for _, m := range d.movers {
		progressed := m.observe()
		m.noteQuiet(progressed, d.pollInterval())
		busy = busy || progressed
	}
	return busy || slices.ContainsFunc(d.queues, d.isAwaited)
}

func (d *drain) isAwaited(q listedQueue) bool {
	if q.untouchable() != "" || q.isEmpty() {
		return false
	}
	m := d.movers[q.queueID]
	// An alarm passes. A consumer may yet give back what it holds, even where other messages are refused.
	return m == nil || m.problem() == "" || m.meter.Alarm() != "" || q.Unacked > m.meter.Pending()
}

// schedule gives every queue a mover. If there are too many, those that have messages take turns.
func (d *drain) schedule(ctx context.Context) {
	var waiting []*mover
	for _, q := range d.queues {
		if q.untouchable() != "" || q.isEmpty() && len(d.queues) > maxMovers {
			continue
		}
		if d.movers[q.queueID] == nil {
			d.movers[q.queueID] = newMover(q)
		}
		if m := d.movers[q.queueID]; m.ended == nil {
			waiting = append(waiting, m)
		}
	}
	free := d.freePlaces()
	slices.SortStableFunc(waiting, func(a, b *mover) int { return a.began.Compare(b.began) })
	for _, m := range waiting[:min(free, len(waiting))] {
		m.begin(ctx, d)
	}
	if len(waiting) > free {
		d.makeRoom()
	}
}

func (d *drain) freePlaces() int {
	turns, moving := 0, 0
	for _, m := range d.movers {
		if m.ended == nil {
			continue
		}
		turns++
		if !m.isStuck() {
			moving++
		}
	}
	return max(0, min(maxMovers-moving, maxTurns-turns))
}

// makeRoom asks the movers that are done, or have had their turn, to stop.
func (d *drain) makeRoom() {
	for id, m := range d.movers {
		at, listed := slices.BinarySearchFunc(d.queues, id, listedQueue.compare)
		if m.ended != nil && (!listed || d.queues[at].isEmpty() || time.Since(m.began) > turnLength) {
			m.yielding.Store(true)
		}
	}
}

func (d *drain) endTurns() {
	defer time.AfterFunc(stopTimeout, d.disconnect).Stop()
	for _, m := range d.movers {
		if m.observe(); m.ended != nil {
			m.stop()
		}
	}
	for _, m := range d.movers {
		m.end()
	}
}

func (d *drain) report(failure error) {
	if d.Progress == nil {
		return
	}
	var p Progress
	for _, m := range d.movers {
		p.Moved += m.moved
	}
	for _, q := range d.queues {
		if q.untouchable() != "" || q.isEmpty() {
			continue
		}
		p.Ready, p.Unacked = p.Ready+q.ready(), p.Unacked+q.Unacked
		if m := d.movers[q.queueID]; m != nil && p.Problem == "" && m.problem() != "" {
			p.Problem = fmt.Sprintf("queue '%s' in vhost '%s': %s", q.Name, q.VHost, m.problem())
		} else if q.Ready == nil && p.Problem == "" {
			p.Problem = fmt.Sprintf("queue '%s' in vhost '%s' has no figures yet", q.Name, q.VHost)
		}
	}
	if failure != nil {
		p.Problem = failure.Error()
	}
	d.Progress(p)
}
