package wire

import (
	"errors"
	"testing"

	"github.com/warrenmq/warren/internal/message"
)

// relay returns a function that does a broker's wire work for one message.
func relay(t testing.TB) func() {
	headers := message.AppendTable(nil, message.Table{{Name: "trace", Value: message.String("abc")}})
	sent := message.Properties{Flags: message.FlagHeaders | message.FlagDeliveryMode, Headers: headers, DeliveryMode: message.Persistent}
	in := AppendMethod(nil, 1, &BasicPublish{RoutingKey: "orders"})
	in = AppendContentHeader(in, 1, 16, sent.Append(nil))
	body, out := make([]byte, 16), make([]byte, 0, MinFrameMax)
	return func() {
		method, n, err1 := ParseFrame(in, MinFrameMax)
		header, _, err2 := ParseFrame(in[n:], MinFrameMax)
		publish, err3 := ParsePublish(method.Payload)
		size, raw, err4 := ParseContentHeader(header.Payload)
		var properties message.Properties
		err5 := properties.Parse(raw)
		_, found := message.FindField(properties.Headers, "CC")
		out = AppendAck(out[:0], 1, 7, true)
		_, _, err6 := ParseAck(out[frameStartBytes : len(out)-1])
		out = AppendDeliver(out, 1, "consumer", 7, false, publish.Exchange, publish.RoutingKey)
		out = AppendContentHeader(out, 1, size, raw)
		out = AppendBody(out, 1, body, MinFrameMax)
		if err := errors.Join(err1, err2, err3, err4, err5, err6); err != nil || found {
			t.Fatal(err, found)
		}
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(100, relay(t)); n != 0 {
		t.Errorf("%v allocations per message", n)
	}
}

func TestHotParsersRefuseWrongLengths(t *testing.T) {
	publish := payloadOf(t, AppendMethod(nil, 1, &BasicPublish{Exchange: "x", RoutingKey: "key"}))
	for n := range publish {
		_, err := ParsePublish(publish[:n])
		wantError(t, err, FrameError, "basic.publish")
	}
	_, _, err := ParseAck(make([]byte, ackBytes+1))
	wantError(t, err, FrameError, "basic.ack")
}

func BenchmarkRelay(b *testing.B) {
	oneMessage := relay(b)
	for b.Loop() {
		oneMessage()
	}
}
