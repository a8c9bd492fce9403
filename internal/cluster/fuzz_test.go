package cluster

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs/simfs"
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

// FuzzHost checks that whatever a peer sends, its leaving frees the queue of its consumers and loans.
func FuzzHost(f *testing.F) {
	standIn := []byte("the queue's log!")
	about := func(kind uint64, numbers ...uint64) []byte {
		return field.AppendNumbers(append(field.AppendBytes(field.AppendNumbers(nil, kind, 1), standIn), 0), numbers...)
	}
	publish := append(about(msgPublish, 1, 0, 0), sampleBatch()...)
	f.Add(field.AppendBytes(nil, publish, about(msgGet, 0), field.AppendNumbers(nil, msgSettle, 2, 1, 1, 1), about(msgStatus), about(msgPurge)))
	f.Add(field.AppendBytes(nil, publish, about(msgConsume, 0, 0, 0), field.AppendNumbers(nil, msgStart, 1, 5, 1),
		field.AppendNumbers(nil, msgGrant, 1, 9), field.AppendNumbers(nil, msgCredit, 1, 9), field.AppendNumbers(nil, msgUnsubscribe, 2, 1)))
	f.Add(field.AppendBytes(nil, appendMessage(field.AppendBytes(field.AppendNumbers(nil, msgReply, 0), "/", "name"), &sampleMessage), about(msgDelete, 0, 0)))
	f.Add(field.AppendBytes(nil, about(msgConsume, 0, 0, 0), about(msgConsume, 0, 0, 0)))
	f.Add(field.AppendBytes(nil, publish, field.AppendBytes(field.AppendNumbers(nil, msgListening, 1), "/", "name"),
		appendGob(about(msgInspect), &broker.Inspection{Query: queue.Query{Count: 1}})))
	n := boot(f, "a", simfs.New(1))
	f.Fuzz(func(t *testing.T, messages []byte) {
		n.t = t
		n.declare("q")
		log := n.served.List(meta.KindQueue)[0].(*meta.Queue).Log
		h := &host{node: n.Node, broker: n.served, out: mesh.NewOutbox(io.Discard), consumers: map[uint64]*guest{}, lent: map[uint64]loan{}}
		for r := (field.Reader{Rest: bytes.ReplaceAll(messages, standIn, log[:])}); r.More() && h.handle(r.Bytes()) == nil; {
			h.calls.Wait()
		}
		h.calls.Wait()
		h.dismiss()
		if home, _ := n.served.Home(log); home != nil {
			if status, _ := home.Status(); status.Consumers+status.Unacked > 0 {
				t.Fatalf("the peer left %+v", status)
			}
			_, _ = home.Purge() // It only keeps the disk small.
		}
	})
}

// FuzzRemoteQueues checks that whatever a peer answers, a call ends exactly once.
func FuzzRemoteQueues(f *testing.F) {
	delivery := appendDelivery(field.AppendNumbers(nil, msgDeliver, 7), 1, &queue.Delivery{Message: sampleMessage})
	f.Add(field.AppendBytes(nil, appendResult(nil, 1, queue.ErrInUse), delivery, field.AppendNumbers(nil, msgWant, 7),
		field.AppendNumbers(nil, msgUnused, 7, 3), field.AppendNumbers(nil, msgCancelled, 7)))
	f.Fuzz(func(t *testing.T, messages []byte) {
		var stream []byte
		for r := (field.Reader{Rest: messages}); r.More(); {
			message := r.Bytes()
			stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(message))), message...)
		}
		remote := newRemoteQueues(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(stream), io.Discard})
		remote.consumers[7] = &remoteConsumer{link: remote, id: 7, sink: idleSink{}}
		ended := 0
		remote.start(msgStatus, func(dst []byte) []byte { return dst }, func(*field.Reader, error) { ended++ })
		if err := remote.run(); err == nil || ended != 1 {
			t.Fatalf("the call ended %d times, and the stream with %v", ended, err)
		}
	})
}

// FuzzInspection checks that a look into a queue changes nothing, and that an action counts what it takes.
func FuzzInspection(f *testing.F) {
	for _, call := range []broker.Inspection{
		{Query: queue.Query{Offset: 1, Count: 5, MaxBody: 2, Search: []byte("body"), HasFrom: true, From: 1}},
		{Query: queue.Query{Pin: 1, Count: -1, MaxBody: -1}, PinStep: 1},
		{User: "u", Action: broker.Action{Verb: broker.Remove, IDs: []segment.MessageID{1, 1, 9}}},
		{User: "u", Action: broker.Action{Verb: broker.Move, Queue: "other", HasProperties: true, Properties: []byte{0, 0}}},
		{User: "u", Action: broker.Action{Verb: broker.Return}},
	} {
		seed, err := json.Marshal(call)
		must(f, err)
		f.Add(seed)
	}
	n := boot(f, "a", simfs.New(1))
	f.Fuzz(func(t *testing.T, text []byte) {
		var call broker.Inspection
		if json.Unmarshal(text, &call) != nil || call.Action.Queue == "q" || call.Action.RoutingKey == "q" {
			return
		}
		n.t = t
		var homes []broker.Home
		for _, name := range []string{"q", "other"} {
			n.declare(name)
			home, _ := n.served.Home(n.served.Lookup(meta.QueueKey("/", name)).(*meta.Queue).Log)
			_, err := home.Purge()
			must(t, err)
			homes = append(homes, home)
		}
		var batch segment.Batch
		for range 3 {
			batch.Add(&message.Message{RoutingKey: []byte("other"), Properties: []byte{0, 0}, Body: []byte("body")})
		}
		homes[0].Publish(&batch, true, nil)
		found, _ := homes[0].Inspect(call)
		taken := found.Done
		if call.Action.Keep {
			taken = 0
		}
		if status, err := homes[0].Status(); err != nil || status.Ready != 3-taken || len(found.Entries) > 3 {
			t.Fatalf("it found %+v, and left %+v: %v", found, status, err)
		}
	})
}

// answering is a peer that gives every call the same result.
type answering struct {
	link   *remoteQueues
	result []byte
}

func (a *answering) Read([]byte) (int, error) { return 0, io.EOF }

func (a *answering) Write(calls []byte) (int, error) {
	_ = mesh.ReadMessages(bytes.NewReader(calls), func(call []byte) error { // It ends with the bytes.
		r := field.Reader{Rest: call}
		_, id := r.Number(), r.Number()
		_ = a.link.handle(append(field.AppendNumbers(nil, msgResult, id), a.result...)) // The call hears of a bad result too.
		return nil
	})
	return len(calls), nil
}

type heardReceipt struct {
	refused []int
	outcome chan error
}

func (r *heardReceipt) Refused(position int) { r.refused = append(r.refused, position) }
func (r *heardReceipt) Synced(err error)     { r.outcome <- err }

// FuzzResults gives each kind of call any result. One that is cut short confirms nothing, and refusals stay within the batch.
func FuzzResults(f *testing.F) {
	success := field.AppendBytes(field.AppendNumbers(nil, 0), "")
	f.Add(field.AppendNumbers(slices.Clone(success), 1, 0, 1, 2, 1<<63))
	f.Add(appendDelivery(field.AppendNumbers(slices.Clone(success), 4), 1, &queue.Delivery{Message: sampleMessage}))
	f.Add(appendGob(slices.Clone(success), &broker.Findings{Page: queue.Page{Entries: []queue.Entry{{Message: sampleMessage}}}}))
	f.Add(field.AppendBytes(field.AppendNumbers(nil, 99), "a refusal"))
	f.Add([]byte{})
	f.Add(append(slices.Clone(success), 0x80))
	f.Fuzz(func(t *testing.T, result []byte) {
		other := &answering{result: result}
		other.link = newRemoteQueues(other)
		home := &remoteHome{link: func() *remoteQueues { return other.link }}
		var batch segment.Batch
		must(t, batch.Decode(sampleBatch()))
		receipt := &heardReceipt{outcome: make(chan error, 1)}
		home.Publish(&batch, true, receipt)
		r := &field.Reader{Rest: result}
		code, _ := r.Number(), r.Text()
		for r.More() {
			r.Number()
		}
		if err := <-receipt.outcome; (err == nil) != (code == 0 && r.Err() == nil) {
			t.Fatalf("the publish ended with %v", err)
		} else if refused := receipt.refused; len(refused) > 0 && (!slices.IsSorted(refused) || refused[0] < 0 || slices.Max(refused) >= batch.Len()) {
			t.Fatalf("%v of %d messages were refused", refused, batch.Len())
		}
		deliveries := 0
		got, getErr := home.Get(false, func(*queue.Delivery, int) { deliveries++ })
		_, statusErr := home.Status()
		_, inspectErr := home.Inspect(broker.Inspection{})
		if got != (deliveries == 1) || got && getErr != nil || code != 0 && (statusErr == nil || inspectErr == nil) {
			t.Fatalf("%d deliveries, and the errors %v", deliveries, errors.Join(getErr, statusErr, inspectErr))
		}
	})
}
