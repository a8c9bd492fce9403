package queue

import (
	"errors"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/segment"
)

func TestPinnedMessagesOutlastTheirConsumption(t *testing.T) {
	const token, count = 7, 40
	r := start(t, setup{store: segment.Options{SegmentBytes: 4 << 10}})
	pin := func(step PinStep) {
		_, err := r.Pin(token, step)
		check(t, err)
	}
	drain := func() {
		r.settle(nil, Ack, r.getAll()...)
		r.log.RunUpkeep()
	}
	fill := func() {
		for range count {
			r.confirm(message.Message{Body: []byte(strings.Repeat("x", 500))})
		}
	}
	fill()
	pin(BeginPin)
	fill()
	drain()
	pin(FixPin)
	fill()
	drain()
	page, err := r.Browse(Query{Pin: token, Count: 10 * count, MaxBody: -1})
	check(t, err)
	equal(t, "pinned messages", len(page.Entries), 2*count)

	pin(EndPin)
	r.log.RunUpkeep()
	equal(t, "segments left", len(filesEnding(r.disk, segment.Extension)), 1)
	_, err = r.Browse(Query{Pin: token})
	equal(t, "the pin is gone", errors.Is(err, msglog.ErrPinGone), true)
}
