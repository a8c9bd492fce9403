package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const raceRunTime = 1500 * time.Millisecond

// rateTable is the caption of the table in which a scenario compares rates.
const rateTable = "Rate"

// errSitsOut is a contestant's answer to a workload that does not apply to it.
var errSitsOut = errors.New("the workload does not apply")

// entry is what a contestant achieved in one round.
type entry[V any] struct {
	*contestant
	value V
}

// takeTurns measures each contestant once, unless the row was not picked, and returns their entries in the
// field's order. A peer that fails is noted and left out of the row, so that it does not cost the others their figures.
func takeTurns[V any](ctx context.Context, s *session, f field, row string, round int, measure func(*contestant) (V, error)) ([]entry[V], error) {
	if !s.picked.MatchString(row) {
		return nil, nil
	}
	entries := make([]entry[V], len(f))
	for turn := range f {
		i := (turn + round) % len(f) // None always runs in another's wake.
		c := f[i]
		if slices.Contains(c.failed, row) {
			continue
		}
		s.announce(fmt.Sprintf("%s, round %d of %d, %s", row, round+1, s.Rounds, c.column))
		err := c.turn(func() (err error) {
			entries[i].value, err = measure(c)
			return err
		})
		switch {
		case err == nil:
			entries[i].contestant = c
		case errors.Is(err, errSitsOut):
		case c.peer && ctx.Err() == nil:
			c.failed = append(c.failed, row)
			s.note(fmt.Sprintf("%s failed %q in round %d: %s.", c.column, row, round+1, plainText(err.Error())))
		default:
			return nil, fmt.Errorf("%s, on %s: %w", row, c.column, err)
		}
	}
	return slices.DeleteFunc(entries, func(e entry[V]) bool { return e.contestant == nil }), nil
}

func (s *session) note(text string) {
	s.announce(text)
	s.section.Notes = append(s.section.Notes, text)
}

// figures takes one figure from each entry.
func figures[V any](entries []entry[V], of func(V) float64) (taken []entry[float64]) {
	for _, e := range entries {
		taken = append(taken, entry[float64]{e.contestant, of(e.value)})
	}
	return taken
}

// compare adds one round's figures, and Warren's ratio to each peer. More is better for a rate, and less for the rest.
func (t *Table) compare(row, unit string, entries []entry[float64]) {
	for _, e := range entries {
		t.add(row, e.column, unit, e.value)
		if own := entries[0].value; e.peer && own > 0 && e.value > 0 {
			ratio := e.value / own
			if unit == perSecond || unit == queuesPerSecond {
				ratio = 1 / ratio
			}
			cell := t.find(row, e.column)
			cell.Ratios = append(cell.Ratios, ratio)
		}
	}
}

func (s *session) runTime() time.Duration {
	return max(time.Duration(s.scaled(uint64(raceRunTime))), 20*time.Millisecond)
}

func (s *session) raceMethod() string {
	return fmt.Sprintf("Each run publishes for %s.", s.runTime())
}

// race runs each workload on each contestant, round after round.
func (s *session) race(ctx context.Context, f field, workloads []workload, record func(workload, []entry[outcome]) error) error {
	if !slices.ContainsFunc(workloads, func(w workload) bool { return s.picked.MatchString(w.name) }) {
		return nil
	}
	if err := s.warmUp(ctx, f); err != nil {
		return err
	}
	for round := range s.Rounds {
		for _, w := range workloads {
			runs, err := takeTurns(ctx, s, f, w.name, round, func(c *contestant) (outcome, error) { return s.runWorkload(ctx, c, w) })
			if err == nil && len(runs) > 0 {
				err = record(w, runs)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) warmUp(ctx context.Context, f field) error {
	for _, c := range f {
		s.announce("warm up " + c.column)
		err := c.turn(func() error {
			config, err := s.prepare(ctx, c, medium)
			if config.Duration /= 2; err == nil {
				_, err = medium.drive(ctx, config)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("warm up %s: %w", c.column, err)
		}
	}
	return nil
}

// addRates adds the rates, and what Warren's run cost.
func (s *session) addRates(w workload, runs []entry[outcome]) error {
	s.section.table(rateTable).compare(w.name, perSecond, figures(runs, outcome.rate))
	own, detail := runs[0].value, s.section.table("Warren's runs")
	if own.ConfirmLatency != nil {
		detail.add(w.name, "Median confirm", milliseconds, fromMicros(own.ConfirmLatency.P50))
		detail.add(w.name, "p99 confirm", milliseconds, fromMicros(own.ConfirmLatency.P99))
	}
	if own.BrokerCost != nil && own.GeneratorCost != nil {
		detail.add(w.name, "The node's CPU per message", microseconds, 1e6*own.BrokerCost.CPUSeconds/own.messages())
		detail.add(w.name, "The generator's", microseconds, 1e6*own.GeneratorCost.CPUSeconds/own.messages())
	}
	return nil
}

func fromMicros(micros int64) (millis float64) { return float64(micros) / 1000 }
