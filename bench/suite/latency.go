package suite

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/process"
)

// trial is a workload at a share of the slowest broker's full load, under some condition.
type trial struct {
	name string
	load workload
	run  func(ctx context.Context, s *session, c *contestant, row string, paced bench.Config) (*bench.Result, error)
}

var (
	singleTrials = []trial{
		{"16 B", small, undisturbed},
		{"1 KiB", medium, undisturbed},
		{"1 KiB, compacting", medium, whileCompacting},
	}
	replicatedTrials = []trial{
		{"Three replicas", medium, undisturbed},
		{"Three replicas, catching up", medium, whileCatchingUp},
	}
	loadShares = []struct {
		name  string
		share float64
	}{{"a tenth", 0.1}, {"half", 0.5}}
)

// The tables of the scenario.
const (
	medianConfirms   = "Confirm, p50"
	tailConfirms     = "Confirm, p99"
	medianDeliveries = "Delivery, p50"
	tailDeliveries   = "Delivery, p99"
	offeredRates     = "Offered rate"
)

func latencyScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("Each round finds the slowest broker's full load with 1,000 in flight, and then offers every broker a tenth and half of that rate for %s. "+
		"Latency counts from when a message was due, so a stall is charged to every message that it delays, "+
		"and so is the generator's own pause of up to 0.5 ms between writes. "+
		"For compaction, another queue is filled with %s messages of 1 KiB and three in every five are consumed; the run begins with the first rewrite, "+
		"and fails unless more follow. The peers are left undisturbed in that row, as their compaction cannot be started at will. "+
		"For a catch-up, another quorum queue with %s messages of 1 KiB gets a third member, on each broker, and the run lasts until that has them all.",
		s.runTime(), number(float64(sparseMessages(s))), number(float64(s.scaled(joinedMessages))))
	if err := holdTrials(ctx, s, s.testbed.withSingles, []kind{classic, quorum}, singleTrials); err != nil {
		return err
	}
	return holdTrials(ctx, s, s.testbed.withClusters, []kind{quorum}, replicatedTrials)
}

func holdTrials(ctx context.Context, s *session, withField func(context.Context, []kind, func(field) error) error, kinds []kind, trials []trial) error {
	if !slices.ContainsFunc(trials, func(t trial) bool { return s.picked.MatchString(t.name) }) {
		return nil
	}
	return withField(ctx, kinds, func(f field) error {
		err := s.warmUp(ctx, f)
		for round := 0; round < s.Rounds && err == nil; round++ {
			err = holdRound(ctx, s, f, trials, round)
		}
		return err
	})
}

func holdRound(ctx context.Context, s *session, f field, trials []trial, round int) (err error) {
	fullLoads := map[string]float64{}
	for _, t := range trials {
		if !s.picked.MatchString(t.name) {
			continue
		}
		if fullLoads[t.load.name] == 0 {
			if fullLoads[t.load.name], err = slowestFullLoad(ctx, s, f, t, round); err != nil {
				return err
			}
		}
		for _, load := range loadShares {
			row, rate := t.name+", "+load.name, max(int(load.share*fullLoads[t.load.name]), 1)
			runs, err := takeTurns(ctx, s, f, row, round, func(c *contestant) (*bench.Result, error) { return offer(ctx, s, c, t, row, rate) })
			if err != nil {
				return err
			}
			s.section.table(offeredRates).add(row, "Every broker", perSecond, float64(rate))
			addLatencies(s, row, runs)
		}
	}
	return nil
}

func slowestFullLoad(ctx context.Context, s *session, f field, t trial, round int) (float64, error) {
	runs, err := takeTurns(ctx, s, f, t.name, round, func(c *contestant) (outcome, error) { return s.runWorkload(ctx, c, t.load) })
	slowest := math.Inf(1)
	for _, run := range runs {
		slowest = min(slowest, run.value.rate())
	}
	return slowest, err
}

func offer(ctx context.Context, s *session, c *contestant, t trial, row string, rate int) (*bench.Result, error) {
	paced, err := s.prepare(ctx, c, t.load)
	if err != nil {
		return nil, err
	}
	// A count, unlike a time, leaves no late message unsent and so unmeasured.
	paced.Messages, paced.Duration = uint64(float64(rate)*paced.Duration.Seconds())+1, 0
	paced.Rate, paced.InFlight = rate, pacedInFlight
	flushDisks()
	began := time.Now()
	before, unknown := process.Stolen()
	result, err := t.run(ctx, s, c, row, paced)
	if after, _ := process.Stolen(); err == nil && unknown == nil {
		share := float64(after-before) / float64(time.Since(began)) / float64(runtime.NumCPU())
		s.section.table("Time that the hypervisor held back").add(row, c.column, percent, 100*share)
	}
	if err == nil && result.Published == 0 {
		err = errors.New("the run was too short to send anything")
	}
	return result, err
}

func undisturbed(ctx context.Context, s *session, c *contestant, row string, paced bench.Config) (result *bench.Result, err error) {
	err = s.profiled(ctx, c, row+" paced", func() (err error) {
		result, err = bench.Run(ctx, paced)
		return err
	})
	return result, err
}

func addLatencies(s *session, row string, runs []entry[*bench.Result]) {
	add := func(caption string, micros func(*bench.Result) int64) {
		s.section.table(caption).compare(row, milliseconds, figures(runs, func(r *bench.Result) float64 { return fromMicros(micros(r)) }))
	}
	add(medianConfirms, func(r *bench.Result) int64 { return r.ConfirmLatency.P50 })
	add(tailConfirms, func(r *bench.Result) int64 { return r.ConfirmLatency.P99 })
	add(medianDeliveries, func(r *bench.Result) int64 { return r.EndToEndLatency.P50 })
	add(tailDeliveries, func(r *bench.Result) int64 { return r.EndToEndLatency.P99 })
}
