package remote

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

var sampleMessage = message.Message{Exchange: []byte("x"), RoutingKey: []byte("k"), Properties: []byte{0, 0}, Body: []byte("body"), TTL: 1 << 40, HasTTL: true}

func sampleBatch() []byte {
	var batch segment.Batch
	batch.Add(&sampleMessage)
	batch.Add(&message.Message{Priority: 3})
	return batch.AppendTo(nil)
}

func FuzzBatchDecode(f *testing.F) {
	f.Add(sampleBatch())
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var batch, again segment.Batch
		if batch.Decode(encoded) != nil {
			return
		}
		visited := 0
		batch.Each(func(int, *message.Message) { visited++ })
		must(t, again.Decode(batch.AppendTo(nil)))
		if visited != batch.Len() || !bytes.Equal(again.AppendTo(nil), batch.AppendTo(nil)) {
			t.Fatalf("visited %d of %d messages, or a second trip changed them", visited, batch.Len())
		}
	})
}

// recording is a stream on which some messages arrive, each a field of the input, and then no more.
type recording struct{ io.Reader }

func recorded(messages []byte) recording {
	var stream []byte
	for r := (field.Reader{Rest: messages}); r.More(); {
		next := r.Bytes()
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(next))), next...)
	}
	return recording{bytes.NewReader(stream)}
}

func (recording) Write(src []byte) (int, error) { return len(src), nil }
func (recording) Close() error                  { return nil }

// callOf is a call that wants a reply, as it is on a stream.
func callOf(name string, body []byte, numbers ...uint64) []byte {
	return field.AppendNumbers(append(field.AppendBytes([]byte{1}, name), body...), numbers...)
}

func encoded[T any](value T) []byte {
	raw, _ := mesh.Marshal(value)
	return raw
}

// FuzzServer checks that whatever a peer sends, its leaving frees the queue of its consumers and of what they held.
func FuzzServer(f *testing.F) {
	standIn := target{Log: segment.LogID([]byte("the queue's log!"))}
	plain := encoded(forQueue[mesh.None]{Target: standIn})
	publish := append(callOf(publishCall.Name, standIn.appendTo(nil), 1, 0, 0), sampleBatch()...)
	consume := callOf(consumeCall.Name, encoded(forQueue[consumeRequest]{standIn, consumeRequest{Consumer: 1}}))
	f.Add(field.AppendBytes(nil, publish, callOf(getCall.Name, standIn.appendTo(nil), 0), callOf(settleCall.Name, nil, 1, 1, 1),
		callOf(statusCall.Name, plain), callOf(purgeCall.Name, plain)))
	f.Add(field.AppendBytes(nil, publish, consume, callOf(startCall.Name, nil, 1, 5, 1), callOf(grantCall.Name, nil, 1, 9),
		callOf(creditCall.Name, nil, 1, 9), callOf(unsubscribeCall.Name, encoded(1))))
	f.Add(field.AppendBytes(nil, callOf(replyCall.Name, appendMessage(field.AppendBytes(nil, "/", "name"), &sampleMessage)),
		callOf(deleteCall.Name, encoded(forQueue[deleteRequest]{Target: standIn}))))
	f.Add(field.AppendBytes(nil, consume, consume))
	f.Add(field.AppendBytes(nil, publish, callOf(listeningCall.Name, encoded(replyAddress{"/", "name"})),
		callOf(inspectCall.Name, encoded(forQueue[broker.Inspection]{standIn, broker.Inspection{Query: queue.Query{Count: 1}}}))))
	n := openNode(f)
	f.Fuzz(func(t *testing.T, messages []byte) {
		n.t = t
		log := n.declare("q")
		stream := mesh.NewStream("peer", recorded(bytes.ReplaceAll(messages, standIn.Log[:], log[:])))
		_ = newServer(stream, n, n, newLender(emptyNode(t), mesh.Unreachable{})).run() // It ends with the recording.
		if local, _ := n.LocalQueue(log); local != nil {
			if status, _ := local.Status(); status.Consumers+status.Unacked > 0 {
				t.Fatalf("the peer left %+v", status)
			}
			_, _ = local.Purge() // It only keeps the disk small.
		}
	})
}

// FuzzClient checks that whatever a peer sends, a call ends exactly once.
func FuzzClient(f *testing.F) {
	delivery := appendDelivery(callOf(deliverCall.Name, nil, 7), 1, &queue.Delivery{Message: sampleMessage}, nil)
	f.Add(field.AppendBytes(nil, []byte("\x01\x00\x03\x00"), delivery, callOf(wantCall.Name, nil, 7),
		callOf(unusedCall.Name, nil, 7, 3), callOf(cancelledCall.Name, nil, 7)))
	f.Fuzz(func(t *testing.T, messages []byte) {
		c := newClient(mesh.NewStream("peer", recorded(messages)), pipeLink{}, emptyNode(t), time.Hour)
		c.add(&consumer{client: c, id: 7, sink: newTestSink()})
		ended := 0
		c.stream.Start(publishCall, mesh.Raw(nil), func([]byte, error) { ended++ })
		if err := c.run(); err == nil || ended != 1 {
			t.Fatalf("the call ended %d times, and the stream with %v", ended, err)
		}
	})
}

// FuzzInspection checks that a look into a queue changes nothing, and that an action counts what it takes.
func FuzzInspection(f *testing.F) {
	for _, call := range []broker.Inspection{
		{Query: queue.Query{Offset: 1, Count: 5, MaxBody: 2, Search: []byte("body"), HasFrom: true, From: 1}},
		{Query: queue.Query{Pin: 1, Count: -1, MaxBody: -1}, PinStep: 1},
		{User: "u", Action: broker.Action{Verb: broker.Remove}, Query: queue.Query{IDs: []segment.MessageID{1, 1, 9}}},
		{User: "u", Action: broker.Action{Verb: broker.Move, Queue: "other", HasProperties: true, Properties: []byte{0, 0}}},
		{User: "u", Action: broker.Action{Verb: broker.Return}},
	} {
		seed, err := json.Marshal(call)
		must(f, err)
		f.Add(seed)
	}
	n := openNode(f)
	f.Fuzz(func(t *testing.T, text []byte) {
		var call broker.Inspection
		if json.Unmarshal(text, &call) != nil || call.Action.Queue == "q" || call.Action.RoutingKey == "q" {
			return
		}
		n.t = t
		var locals []broker.QueueHandle
		for _, name := range []string{"q", "other"} {
			local, _ := n.LocalQueue(n.declare(name))
			_, err := local.Purge()
			must(t, err)
			locals = append(locals, local)
		}
		var batch segment.Batch
		for range 3 {
			batch.Add(&message.Message{RoutingKey: []byte("other"), Properties: []byte{0, 0}, Body: []byte("body")})
		}
		locals[0].Publish(&batch, true, nil)
		found, _ := locals[0].Inspect(call)
		taken := found.Done
		if call.Action.Keep {
			taken = 0
		}
		if status, err := locals[0].Status(); err != nil || status.Ready != 3-taken || len(found.Entries) > 3 {
			t.Fatalf("it found %+v, and left %+v: %v", found, status, err)
		}
	})
}

// FuzzReplies gives each kind of call any reply. One that is cut short confirms nothing, and refusals stay within the batch.
func FuzzReplies(f *testing.F) {
	f.Add(false, field.AppendNumbers(nil, 1, 0, 1, 2, 1<<63))
	f.Add(false, appendDelivery(field.AppendNumbers(nil, 4), 1, &queue.Delivery{Message: sampleMessage}, nil))
	f.Add(false, encoded(broker.Findings{Page: queue.Page{Entries: []queue.Entry{{Message: sampleMessage}}}}))
	f.Add(true, []byte{})
	f.Add(false, []byte{})
	f.Add(false, []byte{0x80})
	f.Fuzz(func(t *testing.T, fails bool, reply []byte) {
		var failure error
		if fails {
			failure = errors.New("a refusal")
		}
		var mux mesh.Mux
		for _, m := range []mesh.Method{publishCall, getCall, mesh.Method(statusCall), mesh.Method(inspectCall)} {
			mux.HandleInOrder(m, func(r mesh.Request) error {
				r.Reply(failure, mesh.Raw(reply))
				return nil
			})
		}
		client, _ := connect(t, func(stream *mesh.Stream) error { return stream.Serve(&mux) })
		local := client.Queue(segment.LogID{}, 0)
		var batch segment.Batch
		must(t, batch.Decode(sampleBatch()))
		receipt := newTestReceipt()
		local.Publish(&batch, true, receipt)
		r := &field.Reader{Rest: reply}
		for r.More() {
			r.Number()
		}
		if err := <-receipt.outcome; (err == nil) != (!fails && r.Err() == nil) {
			t.Fatalf("the publish ended with %v", err)
		} else if refused := receipt.refused; len(refused) > 0 && (!slices.IsSorted(refused) || refused[0] < 0 || slices.Max(refused) >= batch.Len()) {
			t.Fatalf("%v of %d messages were refused", refused, batch.Len())
		}
		deliveries := 0
		got, getErr := local.Get(false, func(*queue.Delivery, int) { deliveries++ })
		_, statusErr := local.Status()
		_, inspectErr := local.Inspect(broker.Inspection{})
		if got != (deliveries == 1) || got && getErr != nil || fails && (statusErr == nil || inspectErr == nil) {
			t.Fatalf("%d deliveries, and the errors %v", deliveries, errors.Join(getErr, statusErr, inspectErr))
		}
	})
}
