package fsm

// A queue promises at most this much, so a consumer's output can pass its bound by no more.
const (
	maxPromises      = 1 << 16
	maxPromisedBytes = 1 << 20
)

// promises are the consumers that will get the next messages, whatever becomes of their room
// meanwhile. A queue that would otherwise refuse publishes makes them, so that it can leave out
// of its length exactly the messages that only wait for a sync on their way to a consumer.
type promises struct {
	pending []promise
	bytes   int64
}

type promise struct {
	consumer *Consumer
	bytes    int64
	turn     turn
}

func (p *promises) count() int { return len(p.pending) }

func (p *promises) bytesOfFirst(count int) int64 {
	bytes := p.bytes
	for _, later := range p.pending[count:] {
		bytes -= later.bytes
	}
	return bytes
}

// propose adds a promise to the next hungry consumer and asks for its room. It reports whether there was one.
func (p *promises) propose(bytes int64, cs *consumers, single bool, out *Effects) bool {
	if p.count() >= maxPromises || p.bytes >= maxPromisedBytes {
		return false
	}
	c, _, place := cs.pick(single)
	if c == nil {
		return false
	}
	c.unacked++
	p.pending = append(p.pending, promise{c, bytes, place})
	p.bytes += bytes
	out.Claims = append(out.Claims, c)
	return true
}

// confirm takes back those of the last proposals whose room the driver did not get.
func (p *promises) confirm(asked, succeeded int, cs *consumers) {
	kept := p.count() - (asked - succeeded)
	for i := p.count() - 1; i >= kept; i-- {
		failed := p.pending[i]
		failed.consumer.unacked--
		failed.turn.undo()
		p.bytes -= failed.bytes
		if i == kept {
			cs.noteFull(failed.consumer)
		}
	}
	clear(p.pending[kept:])
	p.pending = p.pending[:kept]
}

// keepFirst ends the first promise, whose message has been delivered.
func (p *promises) keepFirst() {
	p.bytes -= p.pending[0].bytes
	p.pending[0] = promise{}
	p.pending = p.pending[1:]
}

// withdraw takes back the promises to one consumer or, if that is nil, to all.
func (p *promises) withdraw(from *Consumer, out *Effects) {
	kept := p.pending[:0]
	for _, one := range p.pending {
		if from != nil && one.consumer != from {
			kept = append(kept, one)
			continue
		}
		p.bytes -= one.bytes
		one.consumer.unacked--
		out.Unclaim = append(out.Unclaim, one.consumer)
	}
	clear(p.pending[len(kept):])
	p.pending = kept
}
