package bench

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const maxLatencyMicros = int64(time.Hour / time.Microsecond)

// Latency gives percentiles in microseconds, to within one percent.
type Latency struct {
	P50  int64 `json:"p50_us"`
	P90  int64 `json:"p90_us"`
	P99  int64 `json:"p99_us"`
	P999 int64 `json:"p99_9_us"`
	Max  int64 `json:"max_us"`
}

// latencies is one goroutine's histogram. Messages sent and received together
// have the same latency, so it records runs of equal values.
type latencies struct {
	histogram *hdrhistogram.Histogram
	micros    int64
	repeats   int64
}

func newLatencies() *latencies {
	return &latencies{histogram: hdrhistogram.New(1, maxLatencyMicros, 2)}
}

func (l *latencies) record(micros int64) {
	if micros != l.micros {
		l.flush()
		l.micros = micros
	}
	l.repeats++
}

func (l *latencies) flush() {
	_ = l.histogram.RecordValues(min(max(l.micros, 0), maxLatencyMicros), l.repeats) // In range, so it cannot fail.
	l.repeats = 0
}

func (l *latencies) add(other *latencies) {
	other.flush()
	l.histogram.Merge(other.histogram)
}

// percentiles returns nil if nothing was recorded.
func (l *latencies) percentiles() *Latency {
	l.flush()
	h := l.histogram
	if h.TotalCount() == 0 {
		return nil
	}
	return &Latency{h.ValueAtPercentile(50), h.ValueAtPercentile(90), h.ValueAtPercentile(99), h.ValueAtPercentile(99.9), h.Max()}
}
