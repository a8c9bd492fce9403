package queue

import (
	"bytes"
	"encoding/binary"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/index"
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
	first := segment.Lane(rapid.IntRange(0, 2).Draw(t, "lane")).Start() + segment.MessageID(small.Draw(t, "first"))
	op := opcode(rapid.IntRange(0, int(opCopied)).Draw(t, "op"))
	if op == 0 {
		return publishRecord(first, 1+uint32(small.Draw(t, "count")), small.Draw(t, "source"), small.Draw(t, "sequence"))
	}
	c := command{op, small.Draw(t, "number"), small.Draw(t, "reason") % uint64(reasons+1)}
	run := index.Run{First: first, Next: first + 1 + segment.MessageID(small.Draw(t, "length"))}
	return segment.Record{Kind: segment.KindCommand, Payload: index.AppendRun(c.appendTo(nil), run, 0)}
}

// A replica that restores a snapshot at any point must agree with one that applied every entry.
func TestStateIsDeterministic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var straight, restored state
		for i, r := range rapid.SliceOfN(rapid.Custom(drawEntry), 20, 100).Draw(t, "entries") {
			r.Index = uint64(i)
			straight.apply(&r)
			restored.apply(&r)
			want := straight.snapshot(alarm{5, 6})
			if got := restored.snapshot(alarm{5, 6}); !bytes.Equal(got, want) {
				t.Fatalf("after entry %d: got %x, want %x", i, got, want)
			}
			var wake alarm
			var err error
			restored, wake, err = restore(want)
			check(t, err)
			equal(t, "alarm", wake, alarm{5, 6})
		}
	})
}

func TestOldestSourceIsForgotten(t *testing.T) {
	var s state
	for source := range uint64(maxSources + 1) {
		r := publishRecord(segment.MessageID(source), 1, source+1, 1)
		r.Index = source
		s.apply(&r)
	}
	equal(t, "oldest is known", s.isResend(segment.Publish{Source: 1, Sequence: 1}), false)
	equal(t, "second is known", s.isResend(segment.Publish{Source: 2, Sequence: 1}), true)
}

func sampleState() (s state) {
	r := publishRecord(0, 100, 1, 1)
	s.apply(&r)
	s.countReturn(index.One(3))
	s.doom(index.One(5), Expired)
	return s
}

func checkRoundTrip(t *testing.T, s *state) {
	want := s.snapshot(alarm{})
	again, _, err := restore(want)
	check(t, err)
	equal(t, "snapshot", string(again.snapshot(alarm{})), string(want))
}

func FuzzCommand(f *testing.F) {
	for op := range opCopied + 2 {
		f.Add(index.AppendRun(command{op, 10, 1}.appendTo(nil), index.Run{First: 2, Next: 9}, 0))
	}
	f.Add(append([]byte{0x81, 0x02, 0, 0}, 0, 1)) // Opcode 257 is not opcode 1.
	f.Fuzz(func(t *testing.T, raw []byte) {
		s := sampleState()
		before := string(s.snapshot(alarm{}))
		s.applyCommand(raw)
		if _, _, ok := decodeCommand(raw); !ok || raw[0] > byte(opCopied) {
			equal(t, "state after a malformed or unknown command", string(s.snapshot(alarm{})), before)
		}
		checkRoundTrip(t, &s)
	})
}

func FuzzSnapshot(f *testing.F) {
	s := sampleState()
	f.Add(s.snapshot(alarm{1, 2}))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if s, _, err := restore(raw); err == nil {
			checkRoundTrip(t, &s)
		}
	})
}
