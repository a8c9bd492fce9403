package stream

import (
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// Start is where a reader begins. The zero value is the next message to be published.
type Start struct {
	Kind StartKind
	// Value is an offset for AtOffset, and Unix milliseconds for AtTime.
	Value int64
}

// StartKind is the kind of a Start.
type StartKind uint8

// The kinds. The first message is AtOffset zero.
const (
	AtNext StartKind = iota
	AtLast
	AtOffset
	// AtTime is the first message that arrived then or later, or else the next.
	AtTime
)

// MaxOffset is above any that a message will have.
const MaxOffset = 1 << 47

// Locate returns the offset at which a reader begins, on the stream's leader. A reader with a
// name goes on from its stored position. If it has none, its start is stored, so that it misses nothing from now on.
func Locate(leader *queue.Queue, start Start, name string) (segment.MessageID, error) {
	if name == "" {
		return locateStart(leader, start)
	}
	if next, found, err := leader.Stream().Position(name); found || err != nil {
		return next, err
	}
	next, err := locateStart(leader, start)
	if err != nil {
		return 0, err
	}
	return next, leader.Stream().StorePosition(fsm.Position{Name: name, Next: next})
}

func locateStart(leader *queue.Queue, start Start) (segment.MessageID, error) {
	offsets, err := leader.Stream().Offsets()
	switch {
	case err != nil:
		return 0, err
	case start.Kind == AtOffset:
		return max(start.offset(), offsets.First), nil
	case start.Kind == AtNext || offsets.Len() == 0:
		return offsets.Next, nil
	case start.Kind == AtLast:
		return offsets.Next - 1, nil
	}
	for query := (queue.Query{Since: max(start.Value, 1), Count: 1}); ; {
		page, err := leader.Browse(query)
		switch {
		case err != nil:
			return 0, err
		case len(page.Entries) > 0:
			return min(page.Entries[0].ID, offsets.Next), nil
		case !page.More:
			return offsets.Next, nil
		}
		query.From, query.HasFrom = page.Next, true
	}
}

func (s Start) offset() segment.MessageID { return segment.MessageID(min(max(s.Value, 0), MaxOffset)) }
