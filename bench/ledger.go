package bench

import "fmt"

// ledger checks what one consumer gets from one queue. Order holds within a
// lane, which is the messages of one stream that have one priority.
type ledger struct {
	queue   int
	route   uint32
	routes  uint32
	streams int
	levels  uint64
	ordered bool
	gapless bool // No other consumer shares the queue.
	lanes   []lane
}

type lane struct {
	first, next uint64
	count       uint64
	digest      uint64 // The sum of the scrambled sequence numbers.
}

func newLedger(c *Config, queue int) *ledger {
	l := &ledger{
		queue: queue, route: uint32(queue % c.routes()), routes: uint32(c.routes()),
		streams: c.streams(), levels: uint64(c.levels()),
		ordered: c.Delay == 0, gapless: c.Delay == 0 && c.Consumers <= c.Queues,
	}
	for stream := int(l.route); stream < l.streams; stream += c.routes() {
		for priority := range l.levels {
			first := c.FirstSequence + (priority+l.levels-c.FirstSequence%l.levels)%l.levels
			l.lanes = append(l.lanes, lane{first: first, next: first})
		}
	}
	return l
}

func (l *ledger) enter(s stamp) error {
	if s.stream >= l.streams || uint32(s.stream)%l.routes != l.route {
		return fmt.Errorf("queue %d delivered a message of stream %d, which was not sent to it", l.queue, s.stream)
	}
	index := uint64(uint32(s.stream) / l.routes)
	if l.levels > 1 {
		index = index*l.levels + s.sequence%l.levels
	}
	lane := &l.lanes[index]
	switch {
	case l.ordered && s.sequence < lane.next:
		return fmt.Errorf("repeated or reordered: stream %d delivered message %d when %d was due", s.stream, s.sequence, lane.next)
	case l.gapless && s.sequence > lane.next:
		return fmt.Errorf("lost or reordered: stream %d delivered message %d when %d was due", s.stream, s.sequence, lane.next)
	}
	lane.next = s.sequence + l.levels
	lane.count++
	if !l.gapless {
		lane.digest += scramble(s.sequence)
	}
	return nil
}

// reconcile checks that the consumers of one queue, taken together, got each
// lane's messages exactly once.
func reconcile(ledgers []*ledger) error {
	model := ledgers[0]
	if model.gapless {
		return nil
	}
	for i, lane := range model.lanes {
		var count, digest uint64
		for _, l := range ledgers {
			count += l.lanes[i].count
			digest += l.lanes[i].digest
		}
		for n := range count {
			digest -= scramble(lane.first + n*model.levels)
		}
		if digest != 0 {
			return fmt.Errorf("queue %d lost some messages or delivered some twice", model.queue)
		}
	}
	return nil
}
