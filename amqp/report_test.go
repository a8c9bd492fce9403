package amqp

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
)

func (r *rig) snapshot() *stats.Snapshot {
	synctest.Wait()
	collector := stats.NewCollector(stats.Options{Local: []stats.Reporter{r.server.Broker.Reporter, r.server}})
	return collector.Snapshot(r.Context(), stats.Query{Parts: stats.Nodes | stats.Connections | stats.Channels | stats.Queues})
}

func TestStuckAndBlockedConnectionIsReportedAndClosed(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.dial(0)
		c.fill("q", 100, 64<<10)
		c.write(methods(1, &wire.BasicConsume{Queue: "q"}))
		r.disk.SetCapacity(rigDiskFreeLimit)
		time.Sleep(time.Second)
		if s := r.snapshot(); s.Connections[0].State != stats.Blocking || !s.Nodes[0].DiskAlarm || s.Nodes[0].MemoryAlarm {
			t.Errorf("under the alarm: %+v, %+v", s.Connections, s.Nodes)
		}
		c.write(publishFrames(1, "q", nil))
		s := r.snapshot()
		if got := s.Connections[0]; got.State != stats.Blocked || got.PendingBytes < congestedBytes {
			t.Errorf("after a publish: %+v", got)
		}
		if q := s.Queues[1]; q.Depth.Unacked == 0 || q.Depth.Unacked != s.Channels[0].Unacked || q.Depth.Ready+q.Depth.Unacked != 100 {
			t.Errorf("the queue has %+v, and the channel %d unacked", q.Depth, s.Channels[0].Unacked)
		}
		r.server.CloseConnection(s.Connections[0].Name, "enough")
		if s = r.snapshot(); len(s.Connections) != 0 || s.Queues[1].Depth.Ready != 100 {
			t.Errorf("after the close: %+v, %+v", s.Connections, s.Queues[1].Depth)
		}
	})
}

func TestLookingDoesNotRenewExpiry(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.dial(0)
		c.write(methods(1, &wire.QueueDeclare{Queue: "brief", Arguments: message.Table{}.With("x-expires", message.Int32(10_500))}))
		await[*wire.QueueDeclareOk](c)
		// A snapshot takes a moment, to measure its rates.
		for began := time.Now(); time.Since(began) < 9*time.Second; time.Sleep(time.Second / 4) {
			r.snapshot()
		}
		if q := r.snapshot().Queues[0]; q.Name != "brief" || q.State != stats.Idle || q.IdleSince.IsZero() {
			t.Errorf("before it expires: %+v", q)
		}
		if time.Sleep(2 * time.Second); len(r.snapshot().Queues) != 2 {
			t.Error("it has not expired")
		}
	})
}

func TestOpenTransactionIsReported(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.dial(0)
		c.write(methods(1, &wire.TxSelect{}), publishFrames(1, "q", nil), publishFrames(1, "q", nil))
		if ch := r.snapshot().Channels[0]; !ch.Transactional || ch.Uncommitted != 2 || ch.Messages[stats.Publish].Count != 0 {
			t.Errorf("before the commit: %+v", ch)
		}
		c.write(methods(1, &wire.TxCommit{}))
		await[*wire.TxCommitOk](c)
		if ch := r.snapshot().Channels[0]; ch.Uncommitted != 0 || ch.Messages[stats.Publish].Count != 2 {
			t.Errorf("after it: %+v", ch)
		}
	})
}
