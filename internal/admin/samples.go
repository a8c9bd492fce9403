package admin

import (
	"fmt"
	"strconv"
	"time"

	"github.com/warrenmq/warren/internal/stats"
)

const maxSamples = 10_000

// Sample is a figure's value at a time in Unix milliseconds.
type Sample struct {
	Value int64 `json:"sample"`
	At    int64 `json:"timestamp"`
}

// wantsSamples reports whether a request asks for the past.
func (q query) wantsSamples() bool { return q.Has("lengths_age") || q.Has("msg_rates_age") }

// sampleTimes returns those that KIND_age and KIND_incr ask for, newest first, and none from before a time.
func (q query) sampleTimes(kind string, since time.Time) (times []time.Time, err error) {
	if !q.Has(kind + "_age") {
		return nil, nil
	}
	age, ageErr := strconv.ParseUint(q.Get(kind+"_age"), 10, 32)
	step, stepErr := strconv.ParseUint(q.Get(kind+"_incr"), 10, 32)
	if ageErr != nil || stepErr != nil || step == 0 || age/step > maxSamples {
		return nil, badRequest(fmt.Sprintf("%s_age and %[1]s_incr are seconds, which may give at most %d samples", kind, maxSamples))
	}
	newest := time.Now().Unix() / int64(step) * int64(step)
	for at := newest; at >= max(newest-int64(age), since.Unix()); at -= int64(step) {
		times = append(times, time.Unix(at, 0))
	}
	return times, nil
}

// sampled is an object whose past a request may ask for. Counts is nil if nothing has been counted.
type sampled struct {
	depth  *Depth
	counts *MessageStats
	past   *stats.Past
	kept   time.Duration
}

func (s sampled) addSamples(q query) error {
	since := time.Now().Add(-s.kept)
	if s.past.Since.After(since) {
		since = s.past.Since
	}
	lengths, err := q.sampleTimes("lengths", since)
	if err != nil {
		return err
	}
	rates, err := q.sampleTimes("msg_rates", since)
	if d := s.depth; d != nil && lengths != nil {
		s.fill(&d.MessagesDetails, stats.AllMessages, int64(d.Messages), lengths)
		s.fill(&d.ReadyDetails, stats.ReadyMessages, int64(d.Ready), lengths)
		s.fill(&d.UnackedDetails, stats.UnackedMessages, int64(d.Unacked), lengths)
	}
	if m := s.counts; m != nil && rates != nil {
		s.fill(&m.PublishDetails, stats.Published, int64(m.Publish), rates)
		s.fill(&m.DeliverGetDetails, stats.Delivered, int64(m.DeliverGet), rates)
		s.fill(&m.AckDetails, stats.Acked, int64(m.Ack), rates)
	}
	return err
}

func (s sampled) fill(details *Rate, figure stats.Figure, now int64, times []time.Time) {
	values, past := s.past.ValuesAt(figure, now, times), new(Samples)
	for i, value := range values {
		past.Samples = append(past.Samples, Sample{value, times[i].UnixMilli()})
		past.Average += float64(value) / float64(len(values))
	}
	if last := len(values) - 1; last > 0 {
		past.AverageRate = float64(values[0]-values[last]) / times[0].Sub(times[last]).Seconds()
	}
	details.past = past
}

// Samples are what a Rate has besides, if the past was asked for.
type Samples struct {
	Samples     []Sample `json:"samples"`
	Average     float64  `json:"avg"`
	AverageRate float64  `json:"avg_rate"`
}
