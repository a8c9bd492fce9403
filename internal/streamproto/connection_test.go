package streamproto

import (
	"bytes"
	"compress/gzip"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/socket/sockettest"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

type fields = wire.Fields

func call(key uint16, rest fields) []byte {
	return wire.Append(nil, key, append(fields{}.U32(1), rest...))
}

// play logs in, makes the stream "s" with publisher 0, sends some frames and closes. It returns what it was sent.
func play(t *testing.T, sent []byte) []byte {
	script := slices.Concat(
		call(wire.PeerProperties, fields{}.Pairs()), call(wire.SASLHandshake, nil),
		call(wire.SASLAuthenticate, append(fields{}.Text("PLAIN").U32(uint32(len(sockettest.Login))), sockettest.Login...)),
		wire.Append(nil, wire.Tune, fields{}.U32(1<<20).U32(0)), call(wire.Open, fields{}.Text("/")),
		call(wire.CreateStream, fields{}.Text("s").Pairs()), call(wire.DeclarePublisher, fields{}.U8(0).Text("name").Text("s")),
		sent, call(wire.Close, fields{}.U16(wire.OK).Text("done")),
	)
	options := DefaultOptions()
	options.Endpoints = func() map[string]Endpoint { return map[string]Endpoint{} }
	return sockettest.Play(t, Greeter(options), bytes.NewReader(script)).Answers
}

// gzipped returns a frame with a sub-batch that claims to have so many messages and bytes.
func gzipped(count uint16, size uint32, plain []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(plain)
	_ = w.Close()
	return wire.Append(nil, wire.Publish, append(fields{}.U8(0).U32(1).U64(1).U8(0x90).U16(count).U32(size).U32(uint32(packed.Len())), packed.Bytes()...))
}

var oneMessage = append(fields{}.U32(2), "hi"...)

// badInput has frames by the cause that they must be answered with.
var badInput = map[string][]byte{
	"has 2130706432 bytes":            {0x7f, 0, 0, 0},
	"unknown":                         wire.Append(nil, 999, nil),
	"cut short":                       wire.Append(nil, wire.Publish, fields{}.U8(0).U32(1<<31).U64(1)),
	"more than the 6 bytes":           gzipped(1, 6, make([]byte, 1<<20)),
	"at most 33554432":                gzipped(1, 1<<30, oneMessage),
	"does not have the 2 messages of": gzipped(2, 6, oneMessage),
}

func TestBadInputIsAnsweredWithItsCause(t *testing.T) {
	for cause, sent := range badInput {
		if answers := play(t, sent); !bytes.Contains(answers, []byte(cause)) {
			t.Errorf("no %q in %q", cause, answers[max(0, len(answers)-150):])
		}
	}
}

func FuzzConnection(f *testing.F) {
	f.Add(slices.Concat(gzipped(1, 6, oneMessage), wire.Append(nil, wire.Publish, append(fields{}.U8(0).U32(1).U64(2), oneMessage...)),
		call(wire.Subscribe, fields{}.U8(0).Text("s").U16(wire.AtFirst).U16(1).Pairs("filter.0", "a", "match-unfiltered", "true")),
		wire.Append(nil, wire.Credit, fields{}.U8(0).U16(1)), wire.Append(nil, wire.StoreOffset, fields{}.Text("r").Text("s").U64(0)),
		call(wire.QueryOffset, fields{}.Text("r").Text("s")), call(wire.QuerySequence, fields{}.Text("name").Text("s")), call(wire.Unsubscribe, fields{}.U8(0))))
	f.Add(slices.Concat(call(wire.Metadata, fields{}.U32(1).Text("s")), call(wire.StreamStats, fields{}.Text("s")),
		call(wire.CreateSuperStream, fields{}.Text("x").U32(1).Text("x-0").U32(1).Text("0").Pairs("max-age", "1h")), call(wire.Route, fields{}.Text("0").Text("x")),
		call(wire.Partitions, fields{}.Text("x")), call(wire.DeleteSuperStream, fields{}.Text("x")), call(wire.DeleteStream, fields{}.Text("s"))))
	f.Fuzz(func(t *testing.T, sent []byte) { play(t, sent) })
}

func TestASubscriptionsPropertiesAreBounded(t *testing.T) {
	value := strings.Repeat("v", 30_000)
	for want, pairs := range map[uint16][]string{wire.OK: {"a", value, "b", value}, wire.PreconditionFailed: {"a", value, "b", value, "c", value}} {
		answers := play(t, call(wire.Subscribe, fields{}.U8(0).Text("s").U16(wire.AtFirst).U16(1).Pairs(pairs...)))
		if !bytes.Contains(answers, call(wire.Subscribe|wire.Response, fields{}.U16(want))) {
			t.Errorf("%d properties were not answered with the code %d", len(pairs)/2, want)
		}
	}
}
