package queue

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// Offline is a queue's log and state with no machine, for tools that work on a stopped node. Nothing expires.
type Offline struct {
	*msglog.Offline
	state *fsm.State
}

// OpenOffline recovers a queue's log as a boot would.
func OpenOffline(store *msglog.Store, spec msglog.Spec) (*Offline, error) {
	state := new(fsm.State)
	log, err := store.OpenOffline(spec, state)
	state.SkipDelivered()
	state.Alarm = fsm.Alarm{} // A tool may change the head, so the next boot has to look at it.
	return &Offline{log, state}, err
}

// Live returns the messages that are not settled, without any half-made copies of them.
func (o *Offline) Live() index.Set { return o.state.Contents() }

// History returns the messages that have left, and are kept.
func (o *Offline) History() index.Set { return o.state.History(fsm.NotKept) }

// Keys returns the messages that stand for deduplication keys.
func (o *Offline) Keys() *index.Set {
	keys, _ := o.state.Keys()
	return keys
}

// Retained returns all three.
func (o *Offline) Retained() index.Set {
	retained := o.Live()
	retained.AddSet(new(o.History()))
	retained.AddSet(o.Keys())
	return retained
}

// Offsets returns the run from a stream's oldest message to its next.
func (o *Offline) Offsets() index.Run { return o.state.Offsets() }

// Positions returns those of a stream's named readers.
func (o *Offline) Positions() []fsm.Position { return o.state.Positions() }

// Each visits the history and then the live messages, each in order of ID, and returns how many were unreadable.
func (o *Offline) Each(visit func(segment.MessageID, *message.Message, fsm.Fate) error) (lost uint64, err error) {
	scanner := o.NewScanner()
	defer scanner.Close()
	each := func(ids index.Set, fateOf func(segment.MessageID) fsm.Fate) error {
		for run := range ids.Runs() {
			for id := run.First; id < run.Next; id++ {
				m, unreadable, err := scanner.ReadWhole(id)
				if unreadable.Len() > 0 {
					next := min(unreadable.Next, run.Next)
					lost += uint64(next - id)
					id = next - 1
					continue
				}
				if err == nil {
					err = visit(id, m, fateOf(id))
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
	history := o.state.History(fsm.NotKept)
	departureOf := o.state.Departures(&history)
	departed := func(id segment.MessageID) fsm.Fate { return fsm.Fate{Left: departureOf(id)} }
	// What was restored is the oldest.
	restored := index.Run{First: fsm.HistoryLane.Start(), Next: fsm.HistoryLane.Limit()}
	if err = each(history.Part(restored), departed); err != nil {
		return lost, err
	}
	history.Remove(restored)
	if err = each(history, departed); err != nil {
		return lost, err
	}
	err = each(o.Live(), o.state.Fate)
	return lost, err
}

// BeginStream readies a stream for messages from another store.
func (o *Offline) BeginStream(config *fsm.Config, positions []fsm.Position) error {
	writer, err := o.Writer()
	if err != nil {
		return err
	}
	appendAll(writer, o.state.SegmentSizeCommands(config))
	for _, position := range positions {
		writer.AppendCommand(fsm.PositionCommand(position, true))
	}
	return o.Broken()
}

// SkipTo gives a stream's next message an offset, unless it has passed that.
func (o *Offline) SkipTo(next segment.MessageID) error {
	writer, err := o.Writer()
	if err != nil {
		return err
	}
	writer.AppendCommand(fsm.SkipCommand(next))
	return o.Broken()
}

// Append adds messages that share a lane and a fate.
func (o *Offline) Append(batch *segment.Batch, lane segment.Lane, fate fsm.Fate) error {
	writer, err := o.Writer()
	if err != nil {
		return err
	}
	appendAll(writer, o.state.CancelCommands())
	run, _, err := appendToLane(writer, o.state, batch, lane)
	if err != nil {
		return err
	}
	appendAll(writer, fsm.FateCommands(run, batch.BodyBytes, fate))
	return o.Broken()
}

// Restart settles lost messages, and durably starts a new segment, after which
// any of the present ones may be rewritten or removed.
func (o *Offline) Restart(lost *index.Set) error {
	commands := o.state.LossCommands(lost)
	raw := make([][]byte, commands.Len())
	for i := range raw {
		raw[i] = commands.At(i)
	}
	return o.Offline.Restart(raw...)
}

// Salvage replaces a file that is not the active one with its intact retained messages, compressed if asked.
func (o *Offline) Salvage(old *segment.File, compress bool) error {
	return o.Offline.Salvage(old, new(o.Retained()), compress)
}

// Explain says in words what a record of a queue's log does.
func Explain(r *segment.Record) string {
	if r.Kind == segment.KindCommand {
		return fsm.Explain(r.Payload)
	}
	return msglog.Explain(r)
}
