package segment

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/warrenmq/warren/internal/message"
)

const fuzzSeed = 0x1234_5678_9abc_def0

func FuzzRecord(f *testing.F) {
	f.Add(appendRecord(nil, Record{Kind: KindCommand, Index: 3, Payload: []byte("payload")}, fuzzSeed, 0))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if r, err := DecodeRecord(raw, fuzzSeed, 0); err == nil {
			equal(t, "encoding", string(appendRecord(nil, r, fuzzSeed, 0)), string(raw[:r.End]))
		}
		framed := appendRecord(nil, Record{Kind: KindChunk, Payload: raw[:min(len(raw), MaxPayloadBytes)]}, fuzzSeed, 9)
		_, err := DecodeRecord(framed, fuzzSeed, 9)
		check(t, err)
		_, err = DecodeRecord(framed, fuzzSeed, 10)
		equal(t, "at another offset", err, ErrCorrupt)
	})
}

// Whatever surrounds a record, a scan finds it and accounts for every byte.
func FuzzScan(f *testing.F) {
	wanted := le.AppendUint32(nil, marker(fuzzSeed))
	f.Add([]byte{}, []byte{}, uint16(0))
	f.Add(wanted, wanted[:3], uint16(1))
	f.Add(le.AppendUint32(wanted, MaxPayloadBytes), wanted, uint16(4094))
	f.Fuzz(func(t *testing.T, before, after []byte, padding uint16) {
		raw := append(make([]byte, padding), before...)
		offset := int64(len(raw))
		raw = append(appendRecord(raw, Record{Kind: KindCommand, Payload: []byte("x")}, fuzzSeed, 0), after...)
		var end int64
		found := false
		for r, err := range Scan(bytes.NewReader(raw), fuzzSeed, 0) {
			check(t, err)
			equal(t, "offset", r.Offset, end)
			end, found = r.End, found || r.Kind == KindCommand && r.Offset == offset
		}
		equal(t, "end", end, int64(len(raw)))
		equal(t, "found", found, true)
	})
}

func FuzzMessages(f *testing.F) {
	var batch Batch
	batch.Add(&message.Message{Time: 5, HasTTL: true, TTL: 7, Priority: 2, Exchange: []byte("x"), Body: make([]byte, 500)})
	batch.Add(&message.Message{Time: 5, Exchange: []byte("x"), Properties: []byte("p")})
	r := batch.record(0)
	f.Add(bytes.Clone(r.Payload), false)
	r.compress(publishPrefixBytes, nil)
	f.Add(r.Payload, true)
	f.Fuzz(func(t *testing.T, payload []byte, compressed bool) {
		r := Record{Kind: KindPublish, Count: 1, Payload: payload}
		if compressed {
			r.Flags = FlagCompressed
		}
		walk, err := r.Messages(nil)
		if err != nil {
			equal(t, "the error is damage", errors.Is(err, ErrCorrupt), true)
			return
		}
		if compressed && len(walk.rest) > MaxRecordBytes {
			t.Fatalf("expanded to %d bytes", len(walk.rest))
		}
		var batch Batch
		var want []message.Message
		for walk.Next() && batch.Add(&walk.Message) {
			want = append(want, normal(walk.Message))
		}
		batch.Each(func(position int, m *message.Message) {
			if !reflect.DeepEqual(normal(*m), want[position]) {
				t.Fatalf("got %+v, want %+v", *m, want[position])
			}
		})
	})
}

// normal makes empty fields nil.
func normal(m message.Message) message.Message {
	for _, field := range []*[]byte{&m.Exchange, &m.RoutingKey, &m.Properties, &m.Body} {
		*field = append([]byte(nil), *field...)
	}
	return m
}

func FuzzHeader(f *testing.F) {
	header := Header{Log: LogID{1}, Name: Name{2, 3, 4}, Independent: true, Descriptor: []byte("queue")}
	encode := func(t testing.TB, h Header) []byte {
		r, err := DecodeRecord(h.appendTo(nil, Record{}), h.Name.Seed, 0)
		check(t, err)
		return r.Payload
	}
	f.Add(encode(f, header))
	f.Fuzz(func(t *testing.T, payload []byte) {
		h, err := decodeHeader(payload)
		if err != nil || len(payload) > MaxPayloadBytes {
			return
		}
		if again, err := decodeHeader(encode(t, h)); err != nil || !reflect.DeepEqual(again, h) {
			t.Fatalf("got %+v and %v, want %+v", again, err, h)
		}
		name, ok := ParseName(h.Name.String())
		equal(t, "the name parses", ok && name == h.Name, true)
	})
}
