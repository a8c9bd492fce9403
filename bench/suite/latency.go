package suite

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/process"
)

// trial is a workload at half of a broker's full load, under some condition.
type trial struct {
	name      string
	load      workload
	run       func(ctx context.Context, s *session, c *contestant, row string, paced bench.Config) (*bench.Result, error)
	disturbed bool
}

var (
	singleTrials = []trial{
		{"16 B", small, undisturbed, false},
		{"1 KiB", medium, undisturbed, false},
		{"1 KiB, while Warren compacts", medium, whileCompacting, true},
	}
	replicatedTrials = []trial{
		{"Three replicas, 1 KiB", medium, undisturbed, false},
		{"Three replicas, 1 KiB, during a catch-up", medium, whileCatchingUp, true},
	}
)

func latencyScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("Each round finds a broker's full load with 1,000 in flight, and then offers it half of that rate for %s. "+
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
	s.section.chart("p99 latency") // It comes first.
	return withField(ctx, kinds, func(f field) error {
		err := s.warmUp(ctx, f)
		for round := 0; round < s.Rounds && err == nil; round++ {
			err = holdRound(ctx, s, f, trials, round)
		}
		return err
	})
}

func holdRound(ctx context.Context, s *session, f field, trials []trial, round int) error {
	fullLoads := map[[2]string]float64{}
	for _, t := range trials {
		runs, err := takeTurns(ctx, s, f, t.name, round, func(c *contestant) (*bench.Result, error) {
			key := [2]string{c.column, t.load.name}
			if fullLoads[key] == 0 {
				full, err := s.runWorkload(ctx, c, t.load)
				if err != nil {
					return nil, err
				}
				fullLoads[key] = full.rate()
			}
			return offer(ctx, s, c, t, max(int(fullLoads[key]/2), 1))
		})
		if err != nil {
			return err
		}
		addLatencies(s, t.name, runs)
		if err = offerPeersRate(ctx, s, f, t, runs); err != nil {
			return err
		}
	}
	return nil
}

// offerPeersRate repeats Warren's run at the highest rate that a peer was offered.
func offerPeersRate(ctx context.Context, s *session, f field, t trial, runs []entry[*bench.Result]) error {
	rate := 0
	for _, run := range runs {
		if run.peer {
			rate = max(rate, run.value.Config.Rate)
		}
	}
	if rate == 0 || t.disturbed {
		return nil
	}
	return f[0].turn(func() error {
		t.name += ", at a peer's rate"
		result, err := offer(ctx, s, f[0], t, rate)
		if err == nil {
			s.section.table("At the fastest peer's offered rate").add(t.name, "Warren's p99 confirm", milliseconds, fromMicros(result.ConfirmLatency.P99))
		}
		return err
	})
}

func offer(ctx context.Context, s *session, c *contestant, t trial, rate int) (*bench.Result, error) {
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
	result, err := t.run(ctx, s, c, t.name, paced)
	if after, _ := process.Stolen(); err == nil && unknown == nil {
		share := float64(after-before) / float64(time.Since(began)) / float64(runtime.NumCPU())
		s.section.table("Time that the hypervisor held back").add(t.name, c.column, percent, 100*share)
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
	tail := s.section.chart("p99 latency")
	s.compare(tail, row+": confirm", milliseconds, figures(runs, func(r *bench.Result) float64 { return fromMicros(r.ConfirmLatency.P99) }))
	s.compare(tail, row+": delivery", milliseconds, figures(runs, func(r *bench.Result) float64 { return fromMicros(r.EndToEndLatency.P99) }))
	for _, run := range runs {
		s.section.table("Offered rate").add(row, run.column, perSecond, float64(run.value.Config.Rate))
		s.section.table("Median confirm").addTime(row, run.column, time.Duration(run.value.ConfirmLatency.P50)*time.Microsecond)
	}
}
