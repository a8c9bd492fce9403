package suite

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/bench"
)

// backlogCosts is how a broker fares with a backlog.
type backlogCosts struct {
	filled, drained *bench.Result
	restart         time.Duration
}

// compareBacklogs leaves out the foreign peers, which the suite cannot restart.
func compareBacklogs(ctx context.Context, s *session, depth uint64) error {
	row := number(float64(depth)) + " queued"
	if len(s.testbed.peers.among(singleKinds...)) == 0 || !s.picked.MatchString(row) {
		return nil
	}
	return s.testbed.withSingles(ctx, singleKinds, func(f field) error {
		runs, err := takeTurns(ctx, s, f, row, 0, func(c *contestant) (backlogCosts, error) { return bearBacklog(ctx, s, c, depth) })
		add := func(row, unit string, of func(backlogCosts) float64) {
			s.section.table(number(float64(depth))+" queued, beside the peers").compare(row, unit, figures(runs, of))
		}
		add("Fill", perSecond, func(c backlogCosts) float64 { return c.filled.PublishRate })
		add("Anonymous memory, peak while filling", mebibytes, func(c backlogCosts) float64 {
			return float64(c.filled.BrokerCost.PeakAnonymousBytes) / (1 << 20)
		})
		add("First delivery after kill -9, "+coldCache, seconds, func(c backlogCosts) float64 { return c.restart.Seconds() })
		add("Drain after that", perSecond, func(c backlogCosts) float64 { return c.drained.ConsumeRate })
		return err
	})
}

func bearBacklog(ctx context.Context, s *session, c *contestant, depth uint64) (costs backlogCosts, err error) {
	if c.foreign {
		return costs, errSitsOut
	}
	config := s.configFor(c, backlogBodyBytes)
	config.Mode, config.Messages, config.BrokerPID = bench.Fill, depth, c.pids[0]
	if costs.filled, err = bench.Run(ctx, config); err != nil {
		return costs, err
	}
	started, err := c.restartCold(ctx)
	if err != nil {
		return costs, err
	}
	conn, err := holdFirst(ctx, c.url, config.QueueName(0))
	if err != nil {
		return costs, err
	}
	costs.restart = time.Since(started)
	if err := conn.Close(); err != nil {
		return costs, err
	}
	config.Mode, config.Messages, config.BrokerPID = bench.Drain, 0, c.pids[0]
	if costs.drained, err = bench.Run(ctx, config); err == nil && costs.drained.Consumed != depth {
		err = fmt.Errorf("%d of %d confirmed messages were left after kill -9", costs.drained.Consumed, depth)
	}
	return costs, err
}

// restartCold kills a single node and evicts its files. It returns when it started the node again.
func (c *contestant) restartCold(ctx context.Context) (started time.Time, err error) {
	restart := func(kill func(), dir string, start func(context.Context) error, pid func() int) (time.Time, error) {
		kill()
		c.pauses = false // There is no process to signal until it has started.
		if err := coolPageCache(dir); err != nil {
			return time.Time{}, err
		}
		started := time.Now()
		if err := start(ctx); err != nil {
			return started, err
		}
		c.pids[0], c.pauses = pid(), true
		return started, nil
	}
	if c.peer {
		n := c.rabbit.Nodes[0]
		return restart(n.Kill, n.Dir(), n.Start, n.PID)
	}
	srv := c.servers[0]
	return restart(srv.kill, srv.dataDir(), srv.start, srv.pid)
}
