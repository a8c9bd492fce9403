package fsm

import (
	"strconv"
	"testing"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// streamDriver runs a stream's machine, whose messages each fill a record of recordBytes.
type streamDriver struct {
	t       *testing.T
	state   State
	machine *Machine
	out     Effects
}

const recordBytes = segment.FramingBytes + 24

func newStreamDriver(t *testing.T, config Config) *streamDriver {
	d := &streamDriver{t: t}
	d.machine = New(&d.state, config)
	d.step(0, new(Resumed))
	return d
}

func (d *streamDriver) step(now Time, events ...Event) {
	d.machine.Step(now, events, &d.out)
	for i := range d.out.Commands.Len() {
		if err := d.state.applyCommand(d.out.Commands.At(i)); err != nil {
			d.t.Fatal(err)
		}
	}
}

func (d *streamDriver) publish(now Time) {
	r := publishRecord(d.state.NextID(0), 1, 0, 0)
	r.Time = now
	run, err := d.state.Apply(&r)
	if err != nil {
		d.t.Fatal(err)
	}
	d.step(now, &Appended{Run: run, Bytes: 10})
}

func (d *streamDriver) has(want index.Run) {
	d.t.Helper()
	status := d.machine.Status()
	if status.Offsets != want || uint64(status.Ready) != want.Len() || uint64(status.ReadyBytes) != 10*want.Len() {
		d.t.Errorf("got %+v, want the offsets %v", status, want)
	}
	checkRoundTrip(d.t, &d.state)
}

func TestAStreamDropsWholeSegmentsBySize(t *testing.T) {
	d := newStreamDriver(t, Config{SegmentBytes: 10 * recordBytes, Keep: Retention{Bytes: Limit{25 * recordBytes, true}}})
	for range 25 {
		d.publish(1)
	}
	d.has(index.Run{Next: 25})
	d.publish(1)
	d.has(index.Run{First: 10, Next: 26})
}

func TestAStreamDropsByAgeAndKeepsItsNewestSegment(t *testing.T) {
	d := newStreamDriver(t, Config{SegmentBytes: 10 * recordBytes, Keep: Retention{Age: Limit{1000, true}}})
	for i := range 25 {
		d.publish(Time(i))
	}
	d.step(1008)
	d.has(index.Run{Next: 25})
	if d.out.WakeAt != 1009 {
		t.Errorf("it wakes at %d, and not when its first segment's last message is due", d.out.WakeAt)
	}
	d.step(1009)
	d.has(index.Run{First: 10, Next: 25})
	d.step(1_000_000)
	d.has(index.Run{First: 20, Next: 25})
}

func TestAStreamOfTinySegmentsHasASmallState(t *testing.T) {
	d := newStreamDriver(t, Config{SegmentBytes: 1})
	for range 3 * maxStreamSegments {
		d.publish(1)
	}
	d.has(index.Run{Next: 3 * maxStreamSegments})
	if got := d.state.Status().Segments; got != maxStreamSegments {
		t.Errorf("it has %d segments", got)
	}
}

func TestAStreamForgetsTheProducerThatHasBeenQuietForLongest(t *testing.T) {
	var state State
	var entries uint64
	produce := func(name string, id uint64) {
		if err := state.applyCommand(ProduceCommand(name, segment.Mark{ID: id})); err != nil {
			t.Fatal(err)
		}
		r := publishRecord(state.NextID(0), 1, 0, 0)
		entries++
		r.Index = entries
		if _, err := state.Apply(&r); err != nil {
			t.Fatal(err)
		}
	}
	for n := range MaxProducers {
		produce(strconv.Itoa(n), 1)
	}
	produce("0", 2)
	if err := state.Restore(state.Snapshot()); err != nil {
		t.Fatal(err)
	}
	produce("one more", 3)
	for name, want := range map[string]uint64{"0": 2, "1": 0, "2": 1, "one more": 3} {
		if got := state.LastMark(name).ID; got != want {
			t.Errorf("the last ID of %q is %d, want %d", name, got, want)
		}
	}
}
