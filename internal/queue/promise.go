package queue

// A queue promises at most this much, so a consumer's output can pass its bound by no more.
const (
	maxPromises      = 1 << 16
	maxPromisedBytes = 1 << 20
)

// promises are the consumers that will get the next messages, whatever becomes of
// their room meanwhile. A queue that refuses publishes makes them, so that it can
// leave out of its length exactly the messages that only wait for a sync on their way out.
type promises struct {
	pending []promise
	bytes   int64
}

type promise struct {
	consumer *Consumer
	bytes    int64
}

func (p *promises) count() int { return len(p.pending) }

// keep ends the first promise, and returns its consumer.
func (p *promises) keep() *Consumer {
	first := p.pending[0]
	p.pending[0] = promise{}
	p.pending = p.pending[1:]
	p.bytes -= first.bytes
	first.consumer.unacked--
	return first.consumer
}

// withdraw takes back the promises to one consumer or, if that is nil, to all.
func (p *promises) withdraw(from *Consumer) {
	kept := p.pending[:0]
	for _, one := range p.pending {
		if from != nil && one.consumer != from {
			kept = append(kept, one)
			continue
		}
		p.bytes -= one.bytes
		one.consumer.unacked--
		if shared, ok := one.consumer.sink.(SharedSink); ok {
			shared.Claim(-1)
		}
	}
	clear(p.pending[len(kept):])
	p.pending = kept
}

// promise finds a consumer with room for one more message, and reports whether there was one.
func (q *Queue) promise(bytes int64) bool {
	p := &q.promises
	if p.count() >= maxPromises || p.bytes >= maxPromisedBytes {
		return false
	}
	c, group := q.consumers.pick(q.config.SingleActiveConsumer)
	if c == nil || !c.sink.Take() {
		return false
	}
	if group != nil {
		group.next++
	}
	c.unacked++
	p.pending = append(p.pending, promise{c, bytes})
	p.bytes += bytes
	return true
}

// room tracks a length limit through a batch.
type room struct {
	// queued counts the messages that are promised to no consumer, and count all that the limit does.
	queued, count uint64
	bytes         int64
}

// room returns what counts against the limit now.
func (q *Queue) room() room {
	unpromised := func() uint64 { return q.ready.Len() - min(q.ready.Len(), uint64(q.promises.count())) }
	for unpromised() > 0 && q.promise(q.readyBytes()/int64(q.queued())) {
	}
	r := room{queued: unpromised(), bytes: max(0, q.readyBytes()-q.promises.bytes)}
	r.count = r.queued + q.retries.waiting.Len()
	if doomed := q.machine.doomedCount(); doomed > 0 && (q.config.AtLeastOnce || q.forwarding.outbox.isHeldUp()) {
		// Refused messages were never in the queue. If they counted, each refusal would cause the next.
		held := doomed - q.machine.doomed[Overflowed].CountWithin(wholeLane(refusedLane))
		r.count += held
		r.bytes += share(q.machine.doomedBytes, held, doomed)
	}
	return r
}

// share estimates the bytes of part of some messages.
func share(bytes int64, part, whole uint64) int64 {
	if part >= whole {
		return bytes
	}
	return int64(float64(bytes) * float64(part) / float64(whole))
}

// admit reports whether one more message fits, or has a consumer that waits for it.
func (q *Queue) admit(r *room, size int64) bool {
	if q.config.LooseLimit && r.count == 0 && q.promise(size) {
		return true
	}
	if q.config.exceeded(r.count+1, r.bytes+size) {
		return false
	}
	if r.queued == 0 && q.promise(size) {
		return true
	}
	r.queued++
	r.count++
	r.bytes += size
	return true
}
