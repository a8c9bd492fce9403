package v1

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/socket/sockettest"
)

func frames(performatives ...amqptype.Value) (encoded []byte) {
	for _, p := range performatives {
		encoded = frame.Append(encoded, 0, p)
	}
	return encoded
}

// play logs in, begins a session, sends some frames and closes. It returns what it was sent.
func play(t *testing.T, sent []byte) []byte {
	script := slices.Concat(greeting(100), sent, frames(amqptype.Composite(frame.CodeClose)))
	return sockettest.Play(t, Greeter(DefaultOptions()), bytes.NewReader(script)).Answers
}

func attach(handle uint32, receives bool, address string) []byte {
	far := frame.Terminus{frame.Address: amqptype.String(address)}
	a := frame.Attach{Name: address, Handle: handle, Receives: receives, Source: far.Encode(frame.CodeSource), Target: far.Encode(frame.CodeTarget)}
	return frames(a.Encode())
}

func transfer(t frame.Transfer, sections ...amqptype.Value) []byte {
	payload := slices.Concat(sections...)
	return append(t.AppendHead(nil, 0, len(payload)), payload...)
}

var data = amqptype.Numbered(0x75, amqptype.Binary("body"))

func nested(depth int) (v amqptype.Value) {
	for range depth {
		v = amqptype.List(v, amqptype.Uint(1))
	}
	return v
}

// badInput has frames, and the condition that they must be answered with.
func badInput() map[string]struct {
	sent      []byte
	condition string
} {
	sending := func(rest ...[]byte) []byte {
		return slices.Concat(attach(0, false, "/queues/q"), slices.Concat(rest...))
	}
	annotated := func(v amqptype.Value) amqptype.Value {
		return amqptype.Numbered(0x72, amqptype.Map(amqptype.Symbol("x-a"), v))
	}
	return map[string]struct {
		sent      []byte
		condition string
	}{
		"a frame that is too large":   {[]byte("\x7f\x00\x00\x00\x02\x00\x00\x00"), frame.FramingError},
		"a frame that is too small":   {[]byte("\x00\x00\x00\x04\x02\x00\x00\x00"), frame.FramingError},
		"no performative":             {frames(amqptype.String("text")), frame.DecodeError},
		"a deep performative":         {frames(amqptype.Composite(frame.CodeFlow, nested(amqptype.MaxDepth))), "nested more than 64"},
		"a field of the wrong type":   {frames(amqptype.Composite(frame.CodeAttach, amqptype.Uint(1))), frame.InvalidField},
		"a second open":               {frames(new(frame.Open{Container: "c"}).Encode()), frame.IllegalState},
		"a transfer before an attach": {transfer(frame.Transfer{}, data), frame.UnattachedHandle},
		"a handle in use":             {sending(attach(0, false, "/exchanges/amq.direct")), "amqp:session:handle-in-use"},
		"a handle past the limit":     {attach(256, false, "/queues/q"), "handle"},
		"a range that runs backwards": {frames(new(frame.Disposition{OfReceiver: true, First: 5, Last: 3, Settled: true, State: accepted}).Encode()), "before its first"},
		"sections out of order":       {sending(transfer(frame.Transfer{}, annotated(amqptype.Uint(1)), amqptype.Composite(0x70), data)), "out of order"},
		"no body":                     {sending(transfer(frame.Transfer{}, amqptype.Composite(0x70))), "no body"},
		"a body that is cut short":    {sending(transfer(frame.Transfer{}, data[:len(data)-1])), "cut short"},
		"a deep annotation":           {sending(transfer(frame.Transfer{}, annotated(nested(amqptype.MaxDepth)), data)), "nested more than 64"},
	}
}

func TestBadInputIsAnsweredWithItsCause(t *testing.T) {
	for name, bad := range badInput() {
		if answers := play(t, bad.sent); !bytes.Contains(answers, []byte(bad.condition)) {
			t.Errorf("%s: no %q in %q", name, bad.condition, answers[max(0, len(answers)-200):])
		}
	}
}

func FuzzConnection(f *testing.F) {
	for _, bad := range badInput() {
		f.Add(bad.sent)
	}
	flow := frame.Flow{IncomingWindow: 100, HasHandle: true, Handle: 1, Credit: 5, Drain: true, Echo: true}
	modified := frame.Disposition{OfReceiver: true, Last: 1, Settled: true, State: amqptype.Composite(frame.Modified, amqptype.Bool(true))}
	f.Add(slices.Concat(attach(0, false, "/queues/q"), attach(1, true, "/queues/q"), transfer(frame.Transfer{More: true}, data[:3]), transfer(frame.Transfer{}, data[3:]),
		frames(flow.Encode(), modified.Encode(), new(frame.Detach{Handle: 1, Closed: true}).Encode(), amqptype.Composite(frame.CodeEnd))))
	f.Add(slices.Concat(managementLinks("m", 0), transfer(frame.Transfer{}, request("1", "GET", "/queues/q"), amqptype.Numbered(0x77, nil)), frames(flow.Encode())))

	// Opening a broker takes far longer than playing an input, so many share one.
	const inputsPerBroker = 200
	var server *socket.Server
	var log panicLog
	closeServer := func() {
		if server != nil {
			_ = server.Broker.Close()
		}
	}
	f.Cleanup(closeServer)
	hello, inputs := greeting(100), 0
	f.Fuzz(func(t *testing.T, sent []byte) {
		if log.report = t.Error; inputs%inputsPerBroker == 0 {
			closeServer()
			server = sockettest.OpenServer(t, &log)
		}
		inputs++
		sockettest.PlayTo(server, Greeter(DefaultOptions()), bytes.NewReader(slices.Concat(hello, sent)), io.Discard)
	})
}
