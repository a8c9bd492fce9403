package bench

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/warrenmq/warren/amqp/wire"
)

func bodiesOf(size int, isJSON bool) *bodies {
	c := DefaultConfig()
	c.BodyBytes, c.JSONBodies = size, isJSON
	return newBodies(&c)
}

func (b *bodies) appendBody(dst []byte, s stamp) []byte {
	return append(b.appendStamp(dst, s), b.filler(s)...)
}

func TestEveryByteOfABodyCounts(t *testing.T) {
	want := stamp{stream: 7, sequence: 1 << 40, sentMicros: 123456}
	for _, b := range []*bodies{bodiesOf(16, false), bodiesOf(100, false), bodiesOf(300, true)} {
		body := b.appendBody(nil, want)
		if got, intact := b.parse(body); got != want || !intact {
			t.Fatalf("got %+v, %v", got, intact)
		}
		for i := range body {
			damaged := bytes.Clone(body)
			damaged[i] ^= 1
			if got, intact := b.parse(damaged); got == want && intact {
				t.Errorf("a change in byte %d of %d went unseen", i, len(body))
			}
		}
	}
}

func TestBinaryBodiesDoNotCompress(t *testing.T) {
	compressor, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{16, 1024} {
		var sent []byte
		for b, n := bodiesOf(size, false), uint64(0); len(sent) < minFillerPoolBytes; n++ {
			sent = b.appendBody(sent, stamp{sequence: n})
		}
		if packed := len(compressor.EncodeAll(sent, nil)); packed < len(sent)*99/100 {
			t.Errorf("%d-byte bodies shrank from %d to %d bytes", size, len(sent), packed)
		}
	}
}

func TestJSONBodiesAreValidAtEverySize(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for size := minJSONBytes; size < 2000; size++ {
		filler := make([]byte, size-len(jsonStamp))
		fillWithJSON(filler, len(filler), random)
		if body := append(appendJSONStamp(nil, stamp{}), filler...); !json.Valid(body) {
			t.Fatalf("invalid at %d bytes: %s", size, body)
		}
	}
}

// exchangeOne returns a function that does both ends' work for one message.
func exchangeOne(t testing.TB, size int, isJSON bool) func() {
	config := DefaultConfig()
	config.BodyBytes, config.JSONBodies = size, isJSON
	bodies := newBodies(&config)
	e := newEncoder(&config, bodies, 0, wire.MinFrameMax)
	c := &consumer{
		config: &config, bodies: bodies, ledgers: []*ledger{newLedger(&config, 0)}, latency: newLatencies(),
		assembler: assembler{subscriptions: 1, bodyBytes: uint64(size)},
	}
	var frames []byte
	publishBytes := len(wire.AppendMethod(nil, 1, &wire.BasicPublish{RoutingKey: config.QueueName(0)}))
	deliver := wire.AppendDeliver(nil, 1, "0", 1, false, nil, nil)
	return func() {
		frames, c.acks = e.appendNext(frames[:0], 0), c.acks[:0]
		for _, unparsed := range [][]byte{deliver, frames[publishBytes:]} {
			for len(unparsed) > 0 {
				frame, n, _ := wire.ParseFrame(unparsed, wire.MinFrameMax)
				if err := c.take(frame, 0); err != nil {
					t.Fatal(err)
				}
				unparsed = unparsed[n:]
			}
		}
	}
}

func TestMessagesDoNotAllocate(t *testing.T) {
	for size, isJSON := range map[int]bool{16: false, 1024: true, 10_000: false} {
		if n := testing.AllocsPerRun(1000, exchangeOne(t, size, isJSON)); n != 0 {
			t.Errorf("%v allocations per message of %d bytes", n, size)
		}
	}
}

func BenchmarkMessage(b *testing.B) {
	oneMessage := exchangeOne(b, 16, false)
	for b.Loop() {
		oneMessage()
	}
}
