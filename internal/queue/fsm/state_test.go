package fsm

import (
	"bytes"
	"encoding/binary"
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/segment"
)

func publishRecord(first segment.MessageID, count uint32, source, sequence uint64) segment.Record {
	var payload []byte
	for _, word := range []uint64{source, sequence, 10 * uint64(count)} {
		payload = binary.LittleEndian.AppendUint64(payload, word)
	}
	return segment.Record{Kind: segment.KindPublish, First: first, Count: count, Payload: payload}
}

func drawEntry(t *rapid.T) segment.Record {
	small := rapid.Uint64Range(0, 40)
	first := rapid.SampledFrom([]segment.Lane{0, 0, 1, 2, DelayLane}).Draw(t, "lane").Start() + segment.MessageID(small.Draw(t, "first"))
	op := opcode(rapid.IntRange(0, int(lastOpcode)).Draw(t, "op"))
	if op == 0 && small.Draw(t, "keys") < 10 {
		first = KeyLane.Start() + segment.MessageID(small.Draw(t, "key"))
	}
	if op == 0 {
		return publishRecord(first, 1+uint32(small.Draw(t, "count")), small.Draw(t, "source"), small.Draw(t, "sequence"))
	}
	c := command{op, small.Draw(t, "number"), small.Draw(t, "reason") % uint64(reasons+1)}
	if op == opSettle {
		c = kept(int64(c.first), Ending(small.Draw(t, "ending"))%endings, 300*Time(small.Draw(t, "time")))
	}
	run := index.Run{First: first, Next: first + 1 + segment.MessageID(small.Draw(t, "length"))}
	return segment.Record{Kind: segment.KindCommand, Payload: index.AppendRun(c.appendTo(nil), run, 0)}
}

// TestMain fixes rapid's seed, unless the command line gives another.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// A replica that restores a snapshot at any point must agree with one that applied every entry.
func TestStateIsDeterministic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		alarm := Alarm{At: 5, InheritedTTL: Limit{Value: 5, Set: true}}
		straight, restored := State{Alarm: alarm}, State{Alarm: alarm}
		for i, r := range rapid.SliceOfN(rapid.Custom(drawEntry), 20, 100).Draw(t, "entries") {
			r.Index = uint64(i)
			_, straightErr := straight.Apply(&r)
			_, restoredErr := restored.Apply(&r)
			want := straight.Snapshot()
			if got := restored.Snapshot(); !bytes.Equal(got, want) || (straightErr == nil) != (restoredErr == nil) {
				t.Fatalf("after entry %d: got %x, want %x", i, got, want)
			}
			if err := restored.Restore(want); err != nil || restored.Alarm != alarm {
				t.Fatalf("restoring gave %v and the alarm %v", err, restored.Alarm)
			}
		}
	})
}

func TestCountsAgainstAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c counts
		var all index.Set
		all.Add(index.Run{Next: 20})
		plain := map[segment.MessageID]uint32{7: 5}
		c.put(7, 5)
		draw := func(t *rapid.T) index.Set {
			return all.Take(segment.MessageID(rapid.IntRange(0, 20).Draw(t, "first")), rapid.Uint64Range(0, 20).Draw(t, "count"))
		}
		t.Repeat(map[string]func(*rapid.T){
			"increment": func(t *rapid.T) {
				ids := draw(t)
				for range rapid.IntRange(1, 5).Draw(t, "times") {
					c.increment(ids.Clone())
					for id := range ids.IDs() {
						plain[id]++
					}
				}
			},
			"forget": func(t *rapid.T) {
				ids := draw(t)
				c.forget(&ids)
				for id := range ids.IDs() {
					delete(plain, id)
				}
			},
			"": func(t *rapid.T) {
				limit := rapid.Uint32Range(0, 12).Draw(t, "limit")
				above := c.above(uint64(limit), &all)
				for id := range all.IDs() {
					if c.of(id) != plain[id] || above.Contains(id) != (plain[id] > limit) {
						t.Fatalf("%v has %d, want %d; those above %d are %v", id, c.of(id), plain[id], limit, slices.Collect(above.Runs()))
					}
				}
			},
		})
	})
}

func TestReturnsOfAWholeBacklogTakeNoRoom(t *testing.T) {
	var s State
	s.live.Add(index.Run{Next: 20_000_000})
	for range 3 {
		s.countReturn(&s.live)
	}
	if size := len(s.Snapshot()); size > 100 || s.Returns(19_999_999) != 3 {
		t.Errorf("the snapshot has %d bytes, and the last message %d returns", size, s.Returns(19_999_999))
	}
}

func TestSnapshotHasTheHolesOnce(t *testing.T) {
	const span = 1 << 20
	var state, restored State
	for id := segment.MessageID(0); id < span; id += 2 {
		state.live.Add(index.One(id))
	}
	holes := len(state.Snapshot())
	returned := state.live.Clone()
	returned.Remove(index.One(1000))
	state.countReturn(&returned)
	state.live.Add(index.Run{First: span, Next: 9 * span})

	raw := state.Snapshot()
	if err := restored.Restore(raw); err != nil || len(raw) > holes+100 {
		t.Fatalf("a snapshot of %d bytes, where the holes take %d, gave %v", len(raw), holes, err)
	}
	for id, want := range map[segment.MessageID]uint32{0: 1, 1: 0, 1000: 0, span - 2: 1, span: 0} {
		if got := restored.Returns(id); got != want {
			t.Errorf("message %d has come back %d times, want %d", id, got, want)
		}
	}
}

func TestOldestSourceIsForgotten(t *testing.T) {
	var s State
	for source := range uint64(maxSources + 1) {
		r := publishRecord(segment.MessageID(source), 1, source+1, 1)
		r.Index = source
		if _, err := s.Apply(&r); err != nil {
			t.Fatal(err)
		}
	}
	if s.IsResend(segment.Publish{Source: 1, Sequence: 1}) || !s.IsResend(segment.Publish{Source: 2, Sequence: 1}) {
		t.Error("the oldest source alone should have been forgotten")
	}
}

func TestUnknownSectionIsRefused(t *testing.T) {
	s := sampleState()
	if err := s.Restore(field.AppendSection(s.Snapshot(), 31, nil)); err == nil || s.live.Len() != 100 {
		t.Errorf("got %v, and %d messages", err, s.live.Len())
	}
}

func TestLongCommandIsSplit(t *testing.T) {
	var s State
	var odd index.Set
	for id := segment.MessageID(1); odd.Len() < 200_000; id += 20 {
		s.live.Add(index.Run{First: id - 1, Next: id + 1})
		odd.Add(index.One(id))
	}
	s.bytes = 1000
	var commands Commands
	commands.add(copiedTo(segment.LogID{1, 15: 2}), &odd)
	commands.add(settled(400), new(odd.Take(0, 150_000)))
	for i := range commands.Len() {
		if err := s.applyCommand(commands.At(i)); err != nil || len(commands.At(i)) > segment.MaxPayloadBytes {
			t.Fatalf("command %d has %d bytes: %v", i, len(commands.At(i)), err)
		}
	}
	if copied := s.sparse.copied[segment.LogID{1, 15: 2}]; commands.Len() != 4 || s.bytes != 600 || copied.Len() != 50_000 {
		t.Errorf("%d commands left %d bytes and %d copies", commands.Len(), s.bytes, copied.Len())
	}
}

func sampleState() (s State) {
	r := publishRecord(0, 100, 1, 1)
	_, _ = s.Apply(&r)
	s.countReturn(new(s.live.Take(3, 1)))
	s.doom(new(s.live.Take(5, 1)), Expired)
	return s
}

func checkRoundTrip(t *testing.T, s *State) {
	var again State
	want := s.Snapshot()
	if err := again.Restore(want); err != nil || !bytes.Equal(again.Snapshot(), want) {
		t.Fatalf("%x came back as %x: %v", want, again.Snapshot(), err)
	}
}

func FuzzCommand(f *testing.F) {
	for op := range lastOpcode + 2 {
		f.Add(index.AppendRun(command{op, 10, 1}.appendTo(nil), index.Run{First: 2, Next: 9}, 0))
	}
	f.Add(append([]byte{0x81, 0x02, 0, 0}, 0, 1)) // Opcode 257 is not opcode 1.
	f.Fuzz(func(t *testing.T, raw []byte) {
		s := sampleState()
		before := s.Snapshot()
		err := s.applyCommand(raw)
		if err == nil && (raw[0] == 0 || raw[0] > byte(lastOpcode)) {
			t.Fatal("an unknown command was skipped")
		}
		if err != nil && !bytes.Equal(s.Snapshot(), before) {
			t.Fatal("a command that was refused changed the state")
		}
		checkRoundTrip(t, &s)
	})
}

func FuzzSnapshot(f *testing.F) {
	s := sampleState()
	f.Add(s.Snapshot())
	_ = s.applyCommand(index.AppendRun(kept(10, EndAcked, 5000).appendTo(nil), index.One(7), 0))
	_ = s.applyCommand(PositionCommand(Position{"reader", 3}, true))
	_ = s.applyCommand(index.AppendRun(command{opPostpone, 9000, 8000}.appendTo(nil), index.One(8), 0))
	_, _ = s.Apply(new(publishRecord(KeyLane.Start(), 3, 0, 0)))
	f.Add(s.Snapshot())
	f.Fuzz(func(t *testing.T, raw []byte) {
		var s State
		if s.Restore(raw) == nil {
			checkRoundTrip(t, &s)
		}
	})
}
