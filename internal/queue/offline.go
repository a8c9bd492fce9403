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

// Each visits the live messages in order of ID, and returns how many were unreadable.
func (o *Offline) Each(visit func(*message.Message, fsm.Fate) error) (lost uint64, err error) {
	scanner := o.NewScanner()
	defer scanner.Close()
	live := o.Live()
	for run := range live.Runs() {
		for id := run.First; id < run.Next; id++ {
			m, unreadable, err := scanner.ReadWhole(id)
			if unreadable.Len() > 0 {
				next := min(unreadable.Next, run.Next)
				lost += uint64(next - id)
				id = next - 1
				continue
			}
			if err == nil {
				err = visit(m, o.state.Fate(id))
			}
			if err != nil {
				return lost, err
			}
		}
	}
	return lost, nil
}

// Append adds messages that share a lane and a fate.
func (o *Offline) Append(batch *segment.Batch, lane segment.Lane, fate fsm.Fate) error {
	writer, err := o.Writer()
	if err != nil {
		return err
	}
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

// Salvage replaces a file that is not the active one with its intact live messages, compressed if asked.
func (o *Offline) Salvage(old *segment.File, compress bool) error {
	return o.Offline.Salvage(old, new(o.Live()), compress)
}

// Explain says in words what a record of a queue's log does.
func Explain(r *segment.Record) string {
	if r.Kind == segment.KindCommand {
		return fsm.Explain(r.Payload)
	}
	return msglog.Explain(r)
}
