package suite

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/warrenmq/warren/bench"
)

const (
	backlogBodyBytes = 16
	// rateSampleMessages is how many are published to measure one rate.
	rateSampleMessages = 1_000_000
)

func backlogScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("One queue is filled with persistent, confirmed 16 B messages. "+
		"Each round publishes %s more to it and as many to an empty queue, then consumes as many from each. "+
		"A restart is timed from starting the process, after kill -9, to the first delivery; the page cache stays warm. "+
		"The node is then killed, `warren store rebuild-index` is timed, and the files are evicted from the page cache. "+
		"At last the queue is drained, and must hold exactly the unacked messages, intact and in order. "+
		"Beside the peers, each broker is filled, killed, started with a cold cache and drained, once.",
		number(float64(s.scaled(rateSampleMessages))))
	for _, depth := range []uint64{s.scaled(1_000_000), s.scaled(10_000_000), s.scaled(100_000_000)} {
		column := number(float64(depth)) + " queued"
		if !s.picked.MatchString(column) {
			continue
		}
		err := s.testbed.withServer(ctx, nil, func(srv *server) error {
			return measureBacklog(ctx, s, newQueue(srv, "backlog", s.config(backlogBodyBytes)), depth, column)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", column, err)
		}
	}
	return compareBacklogs(ctx, s, s.scaled(1_000_000))
}

func measureBacklog(ctx context.Context, s *session, q *queue, depth uint64, column string) error {
	s.announce(column + ", fill")
	filled, err := q.fill(ctx, depth)
	if err != nil {
		return err
	}
	s.table.add("Fill", column, perSecond, filled.PublishRate)
	if cost := filled.BrokerCost; cost != nil {
		s.table.addBytes("Anonymous memory when full", column, cost.AnonymousBytes)
		s.table.addBytes("Anonymous memory, peak while filling", column, cost.PeakAnonymousBytes)
	}
	for round := range s.Rounds {
		s.announce(fmt.Sprintf("%s, publish rates, round %d of %d", column, round+1, s.Rounds))
		if err := comparePublishRates(ctx, s, q, round, column); err != nil {
			return err
		}
	}
	if err := measureRestarts(ctx, s, q, column); err != nil {
		return err
	}
	if err := measureFullRebuild(ctx, s, q, column); err != nil {
		return err
	}
	s.announce(column + ", drain and check")
	drained, err := q.finish(ctx)
	if err != nil {
		return err
	}
	s.table.add("Drain, "+coldCache, column, perSecond, drained.ConsumeRate)
	return nil
}

// measureFullRebuild leaves the server running, with a cold cache.
func measureFullRebuild(ctx context.Context, s *session, q *queue, column string) error {
	s.announce(column + ", rebuild the index")
	srv := q.server
	srv.kill()
	if _, err := deleteIndexes(srv.dataDir()); err != nil {
		return err
	}
	started := time.Now()
	if output, err := exec.CommandContext(ctx, s.Executable, "store", "rebuild-index", "--data-dir", srv.dataDir()).CombinedOutput(); err != nil {
		return fmt.Errorf("rebuild-index: %w: %s", err, output)
	}
	s.table.addTime("Rebuilding every index", column, time.Since(started))
	if err := coolPageCache(srv.dataDir()); err != nil {
		return err
	}
	return srv.start(ctx)
}

// inAlternateOrder runs two queues, so that over the rounds neither always runs in the other's wake.
func inAlternateOrder(round int, queues [2]*queue, run func(*queue) (*bench.Result, error)) (results [2]*bench.Result, err error) {
	for turn := range queues {
		i := (turn + round) % len(queues)
		if results[i], err = run(queues[i]); err != nil {
			return results, err
		}
	}
	return results, nil
}

// comparePublishRates leaves the backlog as deep as it found it.
func comparePublishRates(ctx context.Context, s *session, full *queue, round int, column string) error {
	sample := s.scaled(rateSampleMessages)
	empty := newQueue(full.server, "empty", full.config)
	results, err := inAlternateOrder(round, [2]*queue{empty, full}, func(q *queue) (*bench.Result, error) { return q.fill(ctx, sample) })
	if err != nil {
		return err
	}
	rates := [2]float64{results[0].PublishRate, results[1].PublishRate}
	s.table.add("Publish to an empty queue", column, perSecond, rates[0])
	s.table.add("Publish to the backlog", column, perSecond, rates[1])
	s.table.add("Backlog's rate against the empty queue's", column, percent, 100*rates[1]/rates[0])
	if _, err := empty.finish(ctx); err != nil {
		return err
	}
	_, err = full.drain(ctx, sample)
	return err
}

func measureRestarts(ctx context.Context, s *session, q *queue, column string) error {
	for _, keepIndexes := range []bool{true, false} {
		for round := range s.Rounds {
			s.announce(fmt.Sprintf("%s, restart %d of %d, keeping indexes: %t", column, round+1, s.Rounds, keepIndexes))
			if err := measureRestart(ctx, s, q, column, keepIndexes); err != nil {
				return err
			}
		}
	}
	return nil
}

func measureRestart(ctx context.Context, s *session, q *queue, column string, keepIndexes bool) error {
	// A crash may forget acks, but not those logged before a confirmed publish.
	if _, err := q.fill(ctx, 1); err != nil {
		return err
	}
	srv, event := q.server, "kill -9"
	srv.kill()
	if !keepIndexes {
		event += " and deleting every .idx"
		deleted, err := deleteIndexes(srv.dataDir())
		if err != nil {
			return err
		}
		s.announce(fmt.Sprint("deleted ", deleted, " index files"))
	}
	start := time.Now()
	if err := srv.start(ctx); err != nil {
		return err
	}
	conn, err := holdFirst(ctx, srv.url(), q.name())
	if err != nil {
		return err
	}
	s.table.addTime("First delivery after "+event, column, time.Since(start))
	if usage, ok := srv.usage(); ok {
		s.table.addBytes("Anonymous memory after "+event, column, usage.AnonymousBytes)
	}
	return conn.Close()
}
