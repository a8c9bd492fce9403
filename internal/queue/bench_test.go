package queue

import (
	"fmt"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// flow publishes, receives and acks batches on a real disk, and allocates nothing itself.
type flow struct {
	queue    *Queue
	consumer *Consumer
	batch    segment.Batch
	body     []byte
	held     []Held
	receipt  *receipt
	arrived  chan struct{}
}

const flowBatch = 200

func (f *flow) Ready() bool { return true }
func (f *flow) Take() bool  { return true }
func (f *flow) Cancelled()  {}

func (f *flow) Deliver(deliveries []Delivery) {
	for i := range deliveries {
		f.held = append(f.held, Held{ID: deliveries[i].ID, Size: len(deliveries[i].Body)})
	}
	if len(f.held) == flowBatch {
		f.arrived <- struct{}{}
	}
}

func newFlow(tb testing.TB, size int) *flow {
	store, err := segment.OpenStore(vfs.OS{}, tb.TempDir(), segment.Options{})
	check(tb, err)
	f := &flow{body: make([]byte, size), receipt: newReceipt(), arrived: make(chan struct{}, 1)}
	slot := NewSlot(msglog.NewStore(store, msglog.Options{}), msglog.Spec{Declaration: new(owner)}, fsm.Config{}, new(owner))
	f.queue = slot.Current()
	tb.Cleanup(func() {
		check(tb, slot.Close())
		check(tb, store.Close())
	})
	f.consumer, err = f.queue.Consume(ConsumerOptions{}, f)
	check(tb, err)
	f.queue.Start(f.consumer, 0)
	return f
}

func (f *flow) round(tb testing.TB) {
	f.batch.Reset()
	f.held = f.held[:0]
	m := message.Message{Time: time.Now().UnixMilli(), Body: f.body}
	for range flowBatch {
		f.batch.Add(&m)
	}
	f.queue.Publish(&f.batch, true, f.receipt)
	<-f.arrived
	f.queue.Settle(f.consumer, f.held, Ack)
	check(tb, <-f.receipt.done)
}

func TestNothingIsAllocatedPerMessage(t *testing.T) {
	f := newFlow(t, 16)
	perBatch := testing.AllocsPerRun(50, func() { f.round(t) })
	if t.Logf("%v allocations for a batch of %d", perBatch, flowBatch); perBatch > flowBatch/10 {
		t.Error("that is more than a batch's own")
	}
}

// One operation is one message, confirmed, delivered and acked.
func BenchmarkPublishDeliverAck(b *testing.B) {
	for _, size := range []int{16, 1024} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			f := newFlow(b, size)
			b.ResetTimer()
			perBatch := testing.AllocsPerRun(b.N/flowBatch+1, func() { f.round(b) })
			b.ReportMetric(perBatch/flowBatch, "allocs/msg")
		})
	}
}
