package cluster

import (
	"bytes"
	"encoding/binary"
	"io"
	"testing"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

var sampleMessage = segment.Message{Exchange: []byte("x"), RoutingKey: []byte("k"), Properties: []byte{0, 0}, Body: []byte("body"), TTL: 1 << 40, HasTTL: true}

func sampleBatch() []byte {
	var batch segment.Batch
	batch.Add(&sampleMessage)
	batch.Add(&segment.Message{Priority: 3})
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
		batch.Each(func(int, *segment.Message) { visited++ })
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
