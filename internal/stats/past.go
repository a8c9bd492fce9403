package stats

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

// A node notes how its totals have changed every totalStep, and its queues every queueStep.
const (
	totalStep, TotalPast = 10 * time.Second, 24 * time.Hour
	queueStep, QueuePast = time.Minute, time.Hour
)

// A look visits every queue. So that idle ones stay free, the totals' step is once
// more as long for each queuesPerStep, and past maxQueuesWithPast only the totals are kept.
const queuesPerStep, maxQueuesWithPast = 10_000, 20_000

// Figure is one of those whose past is kept.
type Figure int

// The figures. The last three only grow.
const (
	AllMessages Figure = iota
	ReadyMessages
	UnackedMessages
	Published
	Delivered
	Acked
	figureCount
)

// Figures are their values at one moment.
type Figures [figureCount]int64

// FiguresOf returns those of a queue or a sum.
func FiguresOf(d *Depth, m *Messages) Figures {
	return Figures{int64(d.Total()), int64(d.Ready), int64(d.Unacked), int64(m[Publish].Count), int64(m.DeliverGet().Count), int64(m[Ack].Count)}
}

// Change is how a node's share of the figures moved in the step that ended at a Unix second. The nodes' changes add up, wherever a queue was served.
type Change struct {
	Until uint32
	By    [figureCount]int32
}

// Past is what has happened since a time. Steps in which nothing did are left out.
type Past struct {
	Since   time.Time
	Changes []Change
}

func (p *Past) add(other *Past) {
	if other.Since.After(p.Since) {
		p.Since = other.Since
	}
	p.Changes = append(p.Changes, other.Changes...)
}

// ValuesAt works back from a figure's present value to each of some times, which go back too.
func (p *Past) ValuesAt(figure Figure, value int64, times []time.Time) (values []int64) {
	changes := slices.SortedFunc(slices.Values(p.Changes), func(a, b Change) int { return cmp.Compare(b.Until, a.Until) })
	for _, at := range times {
		for ; len(changes) > 0 && int64(changes[0].Until) > at.Unix(); changes = changes[1:] {
			value -= int64(changes[0].By[figure])
		}
		values = append(values, max(value, 0))
	}
	return values
}

// timeline is the past of one queue, or of the totals.
type timeline struct {
	last    Figures
	changes []Change
}

func (s *timeline) changeTo(now Figures, until uint32) Change {
	change := Change{Until: until}
	for figure := range figureCount {
		by := now[figure] - s.last[figure]
		if figure >= Published {
			by = max(by, 0) // Its queue has been declared anew.
		}
		change.By[figure] = int32(min(max(by, math.MinInt32), math.MaxInt32))
	}
	return change
}

func (s *timeline) note(now Figures, at time.Time, keep time.Duration) {
	oldest := uint32(at.Add(-keep).Unix())
	s.changes = slices.DeleteFunc(s.changes, func(c Change) bool { return c.Until <= oldest })
	if now != s.last {
		s.changes = append(s.changes, s.changeTo(now, uint32(at.Unix())))
	}
	if s.last = now; len(s.changes) == 0 {
		s.changes = nil
	}
}

// recorder keeps a node's past.
type recorder struct {
	mu sync.Mutex
	// These are zero until its first look at each.
	since, queuesSince time.Time
	total              timeline
	queues             map[Key]*timeline
}

func totalOf(report *Report) Figures {
	var sum VHost
	for _, v := range report.VHosts {
		sum.Add(v)
	}
	return FiguresOf(&sum.Depth, &sum.Messages)
}

// figures has no depth unless the node serves the queue.
func (q *QueueShare) figures() Figures {
	if q.Serves {
		return FiguresOf(&q.Depth, &q.Messages)
	}
	return FiguresOf(new(Depth), &q.Messages)
}

// record takes the first report as the start, and not as a change.
func (r *recorder) record(report *Report, at time.Time, hasQueues bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.since.IsZero() {
		r.since, r.total.last = at, totalOf(report)
	}
	r.total.note(totalOf(report), at, TotalPast)
	if !hasQueues {
		return
	}
	isFirst := r.queuesSince.IsZero()
	if isFirst {
		r.queuesSince, r.queues = at, map[Key]*timeline{}
	}
	now := make(map[Key]Figures, len(report.Queues))
	for i := range report.Queues {
		key := report.Queues[i].Key
		if now[key] = report.Queues[i].figures(); r.queues[key] == nil {
			r.queues[key] = new(timeline)
		}
	}
	for key, s := range r.queues {
		if isFirst {
			s.last = now[key]
		}
		if s.note(now[key], at, QueuePast); s.changes == nil && s.last == (Figures{}) {
			delete(r.queues, key)
		}
	}
}

func (r *recorder) forgetQueues() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queuesSince, r.queues = time.Time{}, nil
}

// addTo gives a report the past of its query's queue, or else of its totals. The step that is under way is a change too.
func (r *recorder) addTo(report *Report, query Query) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept, now, since := &r.total, totalOf(report), r.since
	if query.Queue != "" {
		kept, now = cmp.Or(r.queues[Key{query.VHost, query.Queue}], new(timeline)), Figures{}
		since = r.queuesSince
		if len(report.Queues) > 0 {
			now = report.Queues[0].figures()
		}
	}
	report.Past = Past{cmp.Or(since, time.Now()), append(slices.Clone(kept.changes), kept.changeTo(now, math.MaxUint32))}
}

// RecordPast keeps the node's past until ctx ends. Its steps end at the same moments on every node.
func (c *Collector) RecordPast(ctx context.Context) {
	for at, isFirst := time.Now(), true; ; isFirst = false {
		query, queues := Query{Parts: VHosts, Local: true, Raw: true}, c.countQueues()
		if queues > maxQueuesWithPast {
			c.past.forgetQueues()
		} else if isFirst || at.Equal(at.Truncate(queueStep)) {
			query.Parts |= Queues
		}
		c.past.record(c.Report(query), at, query.Parts.Has(Queues))
		step := totalStep * time.Duration(1+queues/queuesPerStep)
		at = time.Now().Truncate(step).Add(step)
		select {
		case <-time.After(time.Until(at)):
		case <-ctx.Done():
			return
		}
	}
}

func (c *Collector) countQueues() (count int) {
	for _, reporter := range c.options.Local {
		if catalog, ok := reporter.(Catalog); ok {
			for _, v := range catalog.Declared(Query{Parts: VHosts}).VHosts {
				count += v.Queues
			}
		}
	}
	return count
}
