package stats

import (
	"slices"
	"sync"
	"time"
)

const (
	// sampleEvery is the least time between two kept samples, so a rate covers that to twice that.
	sampleEvery = 2500 * time.Millisecond
	// forgetAfter is how long a sample that nobody has asked about is good for.
	forgetAfter = 10 * time.Minute
	// shortestSpan keeps two requests in a row from making a rate out of one batch.
	shortestSpan = 100 * time.Millisecond
	// A report that meets a used object for the first time is taken again after resampleAfter,
	// so that it has rates. That happens at most once in resampleEvery.
	resampleAfter = 250 * time.Millisecond
	resampleEvery = 5 * time.Second
)

// series is the figures of one object that have rates: its counters, and then any depth.
type series struct {
	counters []*Counter
	depth    *Depth
}

type sample struct {
	at             time.Time
	counts         []uint64
	ready, unacked int
}

func (s *sample) take(now time.Time, of series) {
	s.at, s.counts = now, s.counts[:0]
	for _, c := range of.counters {
		s.counts = append(s.counts, c.Count)
	}
	if of.depth != nil {
		s.ready, s.unacked = of.depth.Ready, of.depth.Unacked
	}
}

// precedes reports whether the sample is an earlier one of the series. It is not if it is very
// old, or if a counter has fallen, as when a queue is declared again under its name.
func (s *sample) precedes(now time.Time, of series) bool {
	for i, count := range s.counts {
		if of.counters[i].Count < count {
			return false
		}
	}
	return now.Sub(s.at) < forgetAfter
}

// history is an object's last two samples.
type history struct {
	older, newer sample
	seen         time.Time
}

// rate sets the series' rates, and keeps a sample if one is due.
// The series was read some time between began and now.
func (h *history) rate(began, now time.Time, of series) {
	h.seen = now
	switch {
	case began.Before(h.newer.at):
		// A quicker request has overtaken this one, whose counts may be the earlier.
	case !h.newer.precedes(now, of):
		h.older.take(now, of)
		h.newer.take(now, of)
	case now.Sub(h.newer.at) >= sampleEvery:
		h.older, h.newer = h.newer, h.older
		h.newer.take(now, of)
	}
	span := now.Sub(h.older.at)
	if span < shortestSpan {
		return
	}
	for i, c := range of.counters {
		c.Rate = float64(c.Count-min(c.Count, h.older.counts[i])) / span.Seconds()
	}
	if d := of.depth; d != nil {
		d.ReadyRate = float64(d.Ready-h.older.ready) / span.Seconds()
		d.UnackedRate = float64(d.Unacked-h.older.unacked) / span.Seconds()
	}
}

// sampler remembers one node's earlier reports. Each node works out its own
// rates, so that one which restarts or falls silent puts no jump in the sums.
type sampler struct {
	mu        sync.Mutex
	histories map[Parts]map[Key]*history
	// These say when it last forgot what nobody asks about, and last asked for a report to be taken again.
	swept, resampled time.Time
	// These belong to the report that is being rated.
	began, now time.Time
	scratch    []*Counter
	// lacksHistory says that an object in it has been used, and has no earlier sample.
	lacksHistory bool
}

// addRates fills in a report's rates, and says whether it should be taken again for want of earlier samples.
func (s *sampler) addRates(began time.Time, query Query, r *Report) (resample bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.began, s.now = began, time.Now()
	s.lacksHistory = false
	if query.Parts.Has(Nodes) {
		c := &r.Node.Churn
		s.rate(Nodes, Key{}, nil, nil, &c.ConnectionsOpened, &c.ConnectionsClosed, &c.ChannelsOpened, &c.ChannelsClosed,
			&c.QueuesDeclared, &c.QueuesCreated, &c.QueuesDeleted)
	}
	for i := range r.Connections {
		c := &r.Connections[i]
		s.rate(Connections, Key{Name: c.Name}, nil, nil, &c.ReceivedBytes, &c.SentBytes)
	}
	for i := range r.Channels {
		s.rate(Channels, Key{Name: r.Channels[i].Name}, &r.Channels[i].Messages, nil)
	}
	for i := range r.Queues {
		if q := &r.Queues[i]; q.Serves {
			s.rate(Queues, q.Key, &q.Messages, &q.Depth)
		} else {
			s.rate(queuesElsewhere, q.Key, &q.Messages, nil)
		}
	}
	for i := range r.Exchanges {
		x := &r.Exchanges[i]
		s.rate(Exchanges, Key{x.VHost, x.Name}, nil, nil, &x.PublishIn, &x.PublishOut)
	}
	for i := range r.Links {
		s.rate(Links, r.Links[i].key(), nil, nil, &r.Links[i].Moved)
	}
	for name, v := range r.VHosts {
		if name != "" {
			s.rate(VHosts, Key{Name: name}, &v.Messages, &v.Depth, &v.ReceivedBytes, &v.SentBytes, &v.Routed)
		}
	}
	s.forget(query)
	if !s.lacksHistory || s.now.Sub(s.resampled) < resampleEvery {
		return false
	}
	s.resampled = s.now
	return true
}

// queuesElsewhere keeps a queue's history apart while another node serves it, as its depth is not this node's.
const queuesElsewhere = Audit << 1

// rate sets the rates of one object, whose messages and depth may be nil.
func (s *sampler) rate(part Parts, key Key, messages *Messages, depth *Depth, others ...*Counter) {
	if s.histories[part] == nil {
		s.histories[part] = map[Key]*history{}
	}
	h := s.histories[part][key]
	if h == nil {
		h = new(history)
		s.histories[part][key] = h
	}
	s.scratch = append(s.scratch[:0], others...)
	if messages != nil {
		for event := range messages {
			s.scratch = append(s.scratch, &messages[event])
		}
	}
	isNew := s.now.Sub(h.seen) >= forgetAfter
	if isNew && slices.ContainsFunc(s.scratch, func(c *Counter) bool { return c.Count > 0 }) {
		s.lacksHistory = true
	}
	h.rate(s.began, s.now, series{s.scratch, depth})
	clear(s.scratch)
}

// forget drops the objects that a whole listing no longer has, and now and then those that nobody asks about.
func (s *sampler) forget(query Query) {
	sweeping := s.now.Sub(s.swept) >= forgetAfter
	if sweeping {
		s.swept = s.now
	}
	for part, histories := range s.histories {
		whole := query.VHost == "" && query.Parts.Has(part)
		if !whole && !sweeping {
			continue
		}
		for key, h := range histories {
			isGone := whole && h.seen.Before(s.began)
			if isGone || s.now.Sub(h.seen) >= forgetAfter {
				delete(histories, key)
			}
		}
	}
}
