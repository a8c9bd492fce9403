package queue

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

var errProducerGap = errors.New("an earlier message of the producer's was not stored")

// findProduced returns fsm.Published.Repeats for a named producer's batch. It refuses one that
// follows a lost batch, which would otherwise be taken for a repeat when it is sent again.
func findProduced(state *fsm.State, p *segment.Producer) (repeats []int, err error) {
	last := state.LastMark(p.Name)
	if last.Before(p.After) {
		return nil, errProducerGap
	}
	for position, mark := range p.Marks {
		if last.Before(mark) {
			last = mark
			continue
		}
		if repeats == nil {
			repeats = slices.Repeat([]int{fsm.NoRepeat}, len(p.Marks))
		}
		repeats[position] = position
	}
	return repeats, nil
}

// appendMark goes ahead of the record that has a producer's new messages.
func appendMark(w *msglog.Writer, p *segment.Producer) {
	var highest segment.Mark
	for _, mark := range p.Marks {
		if highest.Before(mark) {
			highest = mark
		}
	}
	w.AppendCommand(fsm.ProduceCommand(p.Name, highest))
}

// LastMark returns that of a named producer's last message.
func (s Stream) LastMark(name string) (mark segment.Mark, err error) {
	err = s.call(func(state *fsm.State, _ *msglog.Writer) error {
		mark = state.LastMark(name)
		return nil
	})
	return mark, err
}
