package queue

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// Publishing, consuming, the keeper and a scrub all run at once, and the power fails in their midst.
func TestPowerCutUnderLoad(t *testing.T) {
	const total, batch, stuckEvery = 3000, 10, 97
	for seed := range uint64(8) {
		r := boot(t, simfs.New(seed), setup{
			store: segment.Options{SegmentBytes: 16 << 10, MaxOpenFiles: 2, DirectSyncs: []int{4, -1}[seed%2]},
			node:  msglog.Options{PagerBudget: 128 << 10, UpkeepEvery: 200 * time.Microsecond, CompactAfter: 1, CompressAfter: 1, SleepAfter: 1},
		})
		c, sink := r.consume(ConsumerOptions{}, 100)
		var confirmed atomic.Int64
		var background sync.WaitGroup
		background.Go(func() {
			for first := 0; first < total; first += batch {
				messages := make([]message.Message, batch)
				for i := range messages {
					messages[i].Body = fmt.Appendf(nil, "%0200d", first+i)
				}
				if err := <-r.send(messages...)[0].done; err != nil {
					t.Error(err)
				}
				confirmed.Add(batch)
			}
		})
		background.Go(func() {
			for confirmed.Load() < total {
				r.slot.Scrub(func(int64) bool { return true })
				time.Sleep(time.Millisecond)
			}
		})
		received := 0
		for received < 300*int(seed+1) {
			for _, d := range sink.take(t, 1) {
				equal(t, "body", string(d.Body), fmt.Sprintf("%0200d", received))
				if received%stuckEvery != 0 {
					r.settle(c, Ack, d)
				}
				received++
			}
		}
		promised, disk := int(confirmed.Load()), r.disk.PowerCut()
		background.Wait()
		noDamage(r)
		r.restartOn(disk)

		found, last := map[int]bool{}, -1
		for _, d := range r.getAll() {
			n, err := strconv.Atoi(string(d.Body))
			if check(t, err); n <= last || n < received && !d.Redelivered {
				t.Fatalf("message %d follows %d, flagged %t", n, last, d.Redelivered)
			}
			found[n], last = true, n
		}
		for n := range promised {
			if !found[n] && (n >= received || n%stuckEvery == 0) {
				t.Fatalf("message %d is lost", n)
			}
		}
		r.stop()
		noDamage(r)
	}
}
