package stats

import (
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"
)

func reportOf(ready int, published uint64, names ...string) *Report {
	report := new(Report)
	for _, name := range names {
		share := QueueShare{Key: Key{"/", name}, Serves: ready >= 0, Depth: Depth{Ready: max(ready, 0)}}
		share.Messages[Publish].Count = published
		report.Queues = append(report.Queues, share)
	}
	return report
}

func TestAQueuesPastFollowsItFromNodeToNode(t *testing.T) {
	const elsewhere = -1
	start := time.Unix(1_800_000_000, 0)
	minute := func(n int) time.Time { return start.Add(time.Duration(n) * time.Minute) }
	var past Past
	for _, depths := range [][]int{{5, 7, elsewhere, elsewhere}, {elsewhere, elsewhere, 8, 2}} {
		r := new(recorder)
		for i, ready := range depths[:3] {
			r.record(reportOf(ready, uint64(i), "q"), minute(i), true)
		}
		now := reportOf(depths[3], 10, "q")
		r.addTo(now, Query{VHost: "/", Queue: "q"})
		past.add(&now.Past)
	}
	times := []time.Time{minute(2), minute(1), minute(0)}
	if got := past.ValuesAt(ReadyMessages, 2, times); !slices.Equal(got, []int64{8, 7, 5}) {
		t.Errorf("the depths were %v", got)
	}
	if got := past.ValuesAt(Published, 20, times); !slices.Equal(got, []int64{4, 2, 0}) {
		t.Errorf("the publishes were %v", got)
	}
}

func TestThePastIsBounded(t *testing.T) {
	r, at := new(recorder), time.Now()
	pass := func(report func(step int) *Report) {
		for step := range 200 {
			at = at.Add(queueStep)
			r.record(report(step), at, true)
		}
	}
	pass(func(step int) *Report { return reportOf(step, 0, "q") })
	if kept := len(r.queues[Key{"/", "q"}].changes); kept != int(QueuePast/queueStep) {
		t.Errorf("a busy queue has %d changes", kept)
	}
	if pass(func(int) *Report { return new(Report) }); len(r.queues) > 0 {
		t.Error("a deleted queue is still there")
	}
}

func BenchmarkThePastOf10000BusyQueues(b *testing.B) {
	var names []string
	for i := range 10_000 {
		names = append(names, "queue-"+strconv.Itoa(i))
	}
	inUse := func() float64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return float64(memory.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		before, r, at := inUse(), new(recorder), time.Now()
		for step := range 120 {
			r.record(reportOf(step, uint64(step), names...), at.Add(time.Duration(step)*queueStep), true)
		}
		b.ReportMetric(inUse()-before, "MiB")
		runtime.KeepAlive(r)
	}
}
