package queue

import (
	"cmp"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/queue/fsm"
)

const (
	// idleAfter is how long a queue is unused before it is shown as idle.
	idleAfter = 5 * time.Second
	// Status waits for at most so many turns, and so long, for a cold head. A long expiry is seen in progress.
	trimTurns    = 4
	trimPatience = 2 * time.Second
)

// Status returns the counts, with the messages at the head that are due to go already gone.
func (q *Queue) Status() (Status, error) {
	q.log.Lock()
	defer q.log.Unlock()
	if err := q.log.Refusal(); err != nil {
		return Status{}, err
	}
	if q.surveyed != nil || q.log.IsBlank() {
		return q.currentStatus(), nil
	}
	if err := q.log.Serve(); err != nil {
		return Status{}, err
	}
	if q.alarm.isDue() {
		q.driver.run()
	}
	turns := 0
	q.log.AwaitWhile(trimPatience, func() bool {
		turns++
		return q.driver.machine.IsTrimming() && turns <= trimTurns
	})
	status := q.currentStatus()
	status.Appetite = q.driver.appetite()
	return status, nil
}

// currentStatus is zero for a queue that this node does not serve, or that has yet to be looked at.
func (q *Queue) currentStatus() Status {
	switch {
	case q.driver != nil:
		return q.driver.machine.Status()
	case q.surveyed != nil:
		return *q.surveyed
	}
	return Status{}
}

// Report is a queue as an observer sees it.
type Report struct {
	// Status has all the messages of a copy that only follows as ready.
	Status
	Serves bool
	// IdleSince is zero while it is in use.
	IdleSince time.Time
	// Positions are those of a stream's named readers, where it is served.
	Positions []fsm.Position
	// Utilisation is the share of the last seconds in which its consumers kept up.
	Utilisation float64
}

// statusCache lets observers do without a queue's lock while a slow disk holds it.
type statusCache struct {
	mu   sync.Mutex
	last Report
	// refreshed is set while a goroutine waits for the queue's lock, and closes once it has had it.
	refreshed chan struct{}
}

// Report returns the counts, and neither opens the queue nor counts as using it.
// If the queue is still busy when giveUp closes, they are those of the last report.
func (q *Queue) Report(giveUp <-chan struct{}) Report {
	locked := q.log.TryLock()
	if locked {
		q.cache.store(q.report())
		q.log.Unlock()
	} else {
		select {
		case <-q.cache.refresh(q):
		case <-giveUp:
		}
	}
	report := q.cache.load()
	report.Serves = q.log.LeaderEpoch() != 0 && !q.log.IsStopping()
	return report
}

func (q *Queue) report() Report {
	switch {
	case q.log.Stopped() != nil:
		return Report{}
	case !q.log.IsOpen():
		return Report{Status: q.currentStatus(), IdleSince: q.created, Positions: q.surveyedPositions}
	case q.driver == nil:
		return Report{Status: stateOf(q.log).Status()}
	}
	report := Report{Status: q.currentStatus(), Positions: q.driver.state.Positions()}
	report.Utilisation = q.driver.utilisation.at(time.Now().UnixMilli())
	lastUsed, unused := q.log.LastUsed()
	lastUsed = cmp.Or(lastUsed, q.created)
	if unused && time.Since(lastUsed) >= idleAfter {
		report.IdleSince = lastUsed
	}
	return report
}

// refresh returns a channel that closes once the cache is newer than the call.
func (c *statusCache) refresh(q *Queue) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refreshed == nil {
		c.refreshed = make(chan struct{})
		go func() {
			q.log.Lock()
			defer q.log.Unlock()
			c.store(q.report())
		}()
	}
	return c.refreshed
}

func (c *statusCache) store(report Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = report
	if c.refreshed != nil {
		close(c.refreshed)
		c.refreshed = nil
	}
}

func (c *statusCache) load() Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}
