package segment

import (
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// maxBlockedSyncs bounds the threads that wait in the kernel for syncs.
const maxBlockedSyncs = 64

// syncer runs every log's sync rounds. A few busy logs sync their own files in
// parallel; more than that share one write and one sync of the journal.
type syncer struct {
	store   *Store
	threads chan struct{}
	running sync.WaitGroup

	mu         sync.Mutex
	direct     int
	journaling bool
	queued     []*Log
	crowd      crowd
}

// crowdTime is how long a log counts as busy after it has asked for a sync.
const crowdTime = 50 * time.Millisecond

// crowd counts the busy logs. When work is slow to arrive, few of them wait at any one
// moment, and yet a sync for each would take most of the node's time.
type crowd struct {
	// period numbers the present stretch of crowdTime.
	period            int64
	present, previous int
}

func (c *crowd) note(l *Log) {
	period := int64(time.Since(processStart)/crowdTime) + 2 // Above any log's that has yet to be counted.
	switch period - c.period {
	case 0:
	case 1:
		c.period, c.present, c.previous = period, 0, c.present
	default:
		c.period, c.present, c.previous = period, 0, 0
	}
	if l.commit.countedIn != period {
		l.commit.countedIn = period
		c.present++
	}
}

// isCrowded is called with the lock held.
func (s *syncer) isCrowded() bool {
	return max(s.crowd.present, s.crowd.previous) > 4*s.store.options.DirectSyncs
}

func (s *syncer) init(store *Store) {
	s.store, s.threads = store, make(chan struct{}, maxBlockedSyncs)
}

// schedule runs the log's next round.
func (s *syncer) schedule(l *Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.crowd.note(l)
	hasRoom := !s.journaling && s.direct < s.store.options.DirectSyncs && !s.isCrowded()
	if hasRoom || l.config.Class != Durable {
		s.startDirect(l)
		return
	}
	s.queued = append(s.queued, l)
	if !s.journaling {
		s.journaling = true
		s.running.Go(s.runJournal)
	}
}

func (s *syncer) startDirect(l *Log) {
	s.direct++
	s.running.Go(func() {
		again := true
		for crowded := false; again && !crowded; {
			r := l.beginRound()
			again = r.finish(s.syncFiles(&r))
			s.mu.Lock()
			if crowded = s.journaling; crowded || !again {
				s.direct--
			}
			s.mu.Unlock()
		}
		if again {
			s.schedule(l)
		}
	})
}

func (s *syncer) syncFiles(r *round) error {
	s.threads <- struct{}{}
	defer func() { <-s.threads }()
	return r.syncFiles()
}

func (s *syncer) runJournal() {
	var logs []*Log
	var rounds []round
	for s.takeQueued(&logs) {
		rounds = rounds[:0]
		for _, l := range logs {
			if r := l.beginRound(); journalable(&r) {
				rounds = append(rounds, r)
			} else {
				s.bypassJournal(r)
			}
		}
		written := len(rounds) > 0 && s.store.journal.commit(rounds)
		for i := range rounds {
			if written {
				s.finish(&rounds[i], nil)
			} else {
				s.bypassJournal(rounds[i])
			}
		}
	}
}

// takeQueued swaps in the waiting logs. When they are few, it sends them to
// sync their own files instead, and ends the journal's turn.
func (s *syncer) takeQueued(logs *[]*Log) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	*logs, s.queued = s.queued, (*logs)[:0]
	if len(*logs) > 0 && (len(*logs)+s.direct > s.store.options.DirectSyncs || s.isCrowded()) {
		return true
	}
	s.journaling = false
	for _, l := range *logs {
		s.startDirect(l)
	}
	return false
}

func (s *syncer) bypassJournal(r round) {
	s.running.Go(func() { s.finish(&r, s.syncFiles(&r)) })
}

func (s *syncer) finish(r *round, err error) {
	if r.finish(err) {
		s.schedule(r.log)
	}
}

// inParallel calls action for each file, several at a time, and returns the files it failed for.
func inParallel(files []*File, action func(*File) error) map[*File]error {
	var mu sync.Mutex
	failures := map[*File]error{}
	var group errgroup.Group
	group.SetLimit(4)
	for _, file := range files {
		group.Go(func() error {
			if err := action(file); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[file] = err
			}
			return nil
		})
	}
	_ = group.Wait() // Each failure is in the map.
	return failures
}
