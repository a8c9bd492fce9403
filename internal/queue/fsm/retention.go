package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/stats"
)

// forgetPauseMillis spaces out the entries that trim a history, which would otherwise be as many as the acks.
const forgetPauseMillis = 100

// Retention says for how long a stream keeps its messages, or a queue those that have left it.
type Retention struct {
	// Age is in milliseconds.
	Age, Bytes Limit
}

// IsSet reports whether it has either limit. Without one a stream keeps all, and a queue nothing.
func (r *Retention) IsSet() bool { return r.Age.Set || r.Bytes.Set }

func (r *Retention) exceeded(bytes int64) bool { return r.Bytes.Set && bytes > r.Bytes.Value }

func (r *Retention) expiryOf(since Time) Time {
	if !r.Age.Set || since > Never-r.Age.Value {
		return Never
	}
	return since + r.Age.Value
}

// retainsUntil is when a retention next calls for something to go.
func retainsUntil(s *State, config *Config) Time {
	switch {
	case s.stream != nil:
		return s.stream.dueAt(&config.Keep)
	case s.history != nil:
		return s.history.dueAt(&config.Keep)
	}
	return Never
}

// Shed gives up so many of the history's oldest messages, as a disk is filling up.
type Shed struct{ Messages uint64 }

func (e *Shed) apply(m *Machine) {
	if h := m.contents.state.history; h != nil {
		m.out.Commands.forget(new(h.oldest(e.Messages)), false)
	}
}

// Erased takes messages out of the history, and has every copy destroy their bytes.
type Erased struct{ IDs *index.Set }

func (e *Erased) apply(m *Machine) { m.out.Commands.forget(e.IDs, true) }

func (cs *Commands) forget(ids *index.Set, erase bool) {
	if ids.Len() > 0 {
		cs.add(command{op: opForget, second: field.Flag(erase)}, ids)
	}
}

// retainer drops what is past the queue's retention.
type retainer struct {
	// trimmedAt is when it last trimmed the history.
	trimmedAt Time
}

// advance is the last part of a step.
func (r *retainer) advance(now Time, c *contents, out *Effects) {
	state := c.state
	due := retainsUntil(state, &c.config)
	switch {
	case due > now:
		out.wakeBy(due)
	case state.stream != nil:
		dropSegments(now, c, out)
	case r.trimmedAt <= now && now < r.trimmedAt+forgetPauseMillis:
		out.wakeBy(r.trimmedAt + forgetPauseMillis)
	default:
		r.trimmedAt = now
		out.Commands.forget(new(state.history.due(now, &c.config.Keep)), false)
	}
	// The state has yet to see this step's entries.
	if out.Commands.Len() > 0 && (c.config.Keep.IsSet() || state.history != nil) {
		out.wakeBy(now + forgetPauseMillis)
	}
}

func dropSegments(now Time, c *contents, out *Effects) {
	keep := &c.config.Keep
	rest := *c.state.stream
	var dropped tally
	for rest.dueAt(keep) <= now {
		oldest := rest.segments[0]
		exit := stats.Expired
		if keep.exceeded(rest.size) {
			exit = stats.Overflowed
		}
		run := index.Run{Next: oldest.next}
		out.count(exit, c.ready.Remove(run))
		dropped.add(run, oldest.bodyBytes)
		rest.segments, rest.size = rest.segments[1:], rest.size-oldest.size
	}
	out.Commands.add(settled(dropped.bytes), &dropped.ids)
}
