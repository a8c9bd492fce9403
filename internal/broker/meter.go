package broker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/stats"
)

// maxFlows bounds the exchanges and queues that one channel's counts are itemised by, and the exchanges that a queue's are.
const maxFlows = 1024

// Meter counts one channel's events: in all, for each exchange and queue, and in its virtual host's and the node's sums.
// Any goroutine may use it.
type Meter struct {
	own      stats.Tally
	vhost    *vhost
	node     *nodeTraffic
	protocol *protocolTraffic

	mu    sync.Mutex
	flows map[flowKey]*flow
	// misses counts the flows that were asked for and not found, since those of deleted objects were last dropped.
	misses int
}

// flowKey has an exchange, a queue or both, as a stats.Flow does.
type flowKey struct {
	exchange *exchange
	queue    *Queue
}

func (k flowKey) isGone() bool {
	return k.exchange != nil && k.exchange.deleted.Load() || k.queue != nil && k.queue.declaration.isRemoved()
}

type flow struct {
	counts [stats.Events]uint64
	// inflow is the queue's own count of the same copies, from every channel.
	inflow *inflow
}

// NewMeter returns one for a client that has no Publisher.
func (s *Session) NewMeter() *Meter {
	protocol := stats.AMQP091
	if named, hasName := s.client.(NamedClient); hasName {
		protocol = named.Protocol()
	}
	node := &s.broker.tables.traffic
	return &Meter{vhost: s.vhost, node: node, protocol: &node.byProtocol[protocol]}
}

// Count counts a batch of a consumer's events. The queue is nil for direct replies.
func (m *Meter) Count(q *Queue, event stats.Event, count int) {
	if count == 0 {
		return
	}
	m.countInSums(q.kind(), event, count)
	if q != nil {
		q.counts.events.Add(event, count)
		m.countFlow(flowKey{queue: q}, event, count)
	}
}

// CountDroppedReply counts a direct reply that the client had no room for.
func (m *Meter) CountDroppedReply() {
	m.node.deaths[stats.Volatile][stats.NoDeadLetters].Add(stats.Overflowed, 1)
}

// countPublishes counts a batch of a publisher's events.
func (m *Meter) countPublishes(x *exchange, event stats.Event, count int) {
	if count > 0 {
		m.countInSums(stats.Volatile, event, count)
		x.events.Add(event, count)
		m.countFlow(flowKey{exchange: x}, event, count)
	}
}

func (m *Meter) countInSums(kind stats.QueueType, event stats.Event, count int) {
	m.own.Add(event, count)
	m.vhost.traffic.events.Add(event, count)
	m.protocol.byType[kind].Add(event, count)
}

func (m *Meter) countFlow(key flowKey, event stats.Event, count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.flows[key]
	if f == nil {
		f = m.addFlow(key)
	}
	f.counts[event] += uint64(count)
	if f.inflow != nil {
		f.inflow.copies.Add(uint64(count))
	}
}

// addFlow returns one that is not kept, if there are too many.
func (m *Meter) addFlow(key flowKey) *flow {
	m.misses++
	if m.misses > len(m.flows)/2 {
		m.misses = 0
		maps.DeleteFunc(m.flows, func(key flowKey, _ *flow) bool { return key.isGone() })
	}
	f := new(flow)
	if key.exchange != nil && key.queue != nil {
		f.inflow = key.queue.counts.inflowFrom(key.exchange)
	}
	if m.flows == nil {
		m.flows = map[flowKey]*flow{}
	}
	if len(m.flows) < maxFlows {
		m.flows[key] = f
	}
	return f
}

// Read returns the channel's own counts.
func (m *Meter) Read() stats.Messages { return m.own.Read() }

// Flows returns them for each exchange and queue that still exists.
func (m *Meter) Flows() (flows []stats.Flow) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, f := range m.flows {
		if key.isGone() {
			continue
		}
		var described stats.Flow
		if key.exchange != nil {
			described.HasExchange, described.Exchange = true, key.exchange.definition.Name
		}
		if key.queue != nil {
			described.Queue = key.queue.Name()
		}
		for event, count := range f.counts {
			described.Messages[event].Count = count
		}
		flows = append(flows, described)
	}
	return flows
}

// queueCounts is what has happened to a queue on this node.
type queueCounts struct {
	// events counts what this node's clients did with it, and exits what left it here other than by an ack.
	events stats.Tally
	exits  stats.ExitTally
	// overtaken counts the messages of a stream that readers of this node's copy have missed.
	overtaken atomic.Uint64
	// inflows is replaced, and never changed.
	inflows atomic.Pointer[[]*inflow]
}

// inflow counts the copies that a queue got from one exchange.
type inflow struct {
	from   *exchange
	copies atomic.Uint64
}

// inflowFrom returns nil if there are too many.
func (c *queueCounts) inflowFrom(x *exchange) *inflow {
	for {
		var known []*inflow
		before := c.inflows.Load()
		if before != nil {
			known = *before
		}
		if at := slices.IndexFunc(known, func(i *inflow) bool { return i.from == x }); at >= 0 {
			return known[at]
		}
		live := slices.DeleteFunc(slices.Clone(known), func(i *inflow) bool { return i.from.deleted.Load() })
		if len(live) >= maxFlows {
			return nil
		}
		added := &inflow{from: x}
		if c.inflows.CompareAndSwap(before, new(append(live, added))) {
			return added
		}
	}
}

func (c *queueCounts) flowsInto(queue string) (flows []stats.Flow) {
	known := c.inflows.Load()
	if known == nil {
		return nil
	}
	for _, i := range *known {
		if !i.from.deleted.Load() {
			counts := stats.Messages{stats.Publish: {Count: i.copies.Load()}}
			flows = append(flows, stats.Flow{HasExchange: true, Exchange: i.from.definition.Name, Queue: queue, Messages: counts})
		}
	}
	return flows
}

// confirmCounter is a Confirmer that counts each confirm for its message's exchange, and passes it on.
type confirmCounter struct {
	meter  *Meter
	report Confirmer

	mu sync.Mutex
	// counted is the last tag that has been. Stretches say where the later ones went.
	counted   uint64
	stretches []tagStretch
}

// tagStretch is the tags from first on, until the next stretch.
type tagStretch struct {
	first    uint64
	exchange *exchange
}

func (c *confirmCounter) beginStretch(first uint64, x *exchange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stretches = append(c.stretches, tagStretch{first, x})
}

func (c *confirmCounter) Confirmed(through uint64, nacks []Nack) {
	c.count(through, nacks)
	c.report.Confirmed(through, nacks)
}

func (c *confirmCounter) count(through uint64, nacks []Nack) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.counted < through {
		x, last := c.stretches[0].exchange, through
		if len(c.stretches) > 1 && c.stretches[1].first <= through {
			last = c.stretches[1].first - 1
			c.stretches = c.stretches[1:]
		}
		acked := int(last - c.counted)
		for ; len(nacks) > 0 && nacks[0].Tag <= last; nacks = nacks[1:] {
			acked--
		}
		c.meter.countPublishes(x, stats.Confirm, acked)
		c.counted = last
	}
}
