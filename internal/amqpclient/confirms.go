package amqpclient

import (
	"maps"
	"slices"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
)

// confirmTracker matches a broker's acks, nacks and returns to the messages that await them.
// It is the receiver of a Publisher's channel.
type confirmTracker[T any] struct {
	confirm func([]Confirm[T])
	// settled has the outcomes that are not reported yet. Only the connection's reader uses it.
	settled []Confirm[T]

	mu          sync.Mutex
	unconfirmed map[uint64]inFlight[T]
	// No tag through settledThrough is unconfirmed.
	lastTag, settledThrough uint64
	returns                 returns
	// idle closes when nothing is unconfirmed. It is nil if nobody waits for that.
	idle chan struct{}
}

type inFlight[T any] struct {
	token   T
	message Message
}

// add gives a message the next tag.
func (c *confirmTracker[T]) add(token T, m Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastTag++
	c.unconfirmed[c.lastTag] = inFlight[T]{token, m}
}

// whenIdle returns a channel that closes once nothing is unconfirmed, or nil if that is so already.
func (c *confirmTracker[T]) whenIdle() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unconfirmed) > 0 && c.idle == nil {
		c.idle = make(chan struct{})
	}
	return c.idle
}

func (c *confirmTracker[T]) unconfirmedTokens() (tokens []T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, tag := range slices.Sorted(maps.Keys(c.unconfirmed)) {
		tokens = append(tokens, c.unconfirmed[tag].token)
	}
	return tokens
}

func (c *confirmTracker[T]) method(m wire.Method) (bool, error) {
	switch m := m.(type) {
	case *wire.BasicAck:
		return true, c.settle(m.DeliveryTag, m.Multiple, Acked)
	case *wire.BasicNack:
		return true, c.settle(m.DeliveryTag, m.Multiple, Nacked)
	}
	return false, nil
}

func (c *confirmTracker[T]) settle(tag uint64, multiple bool, outcome Outcome) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case tag > c.lastTag:
		return protocolError("a confirm of message %d, where only %d were published", tag, c.lastTag)
	case !multiple:
		c.settleOne(tag, outcome)
		c.skipSettled()
		return nil
	case tag == 0:
		tag = c.lastTag
	}
	for c.settledThrough < tag {
		c.settledThrough++
		c.settleOne(c.settledThrough, outcome)
	}
	return nil
}

func (c *confirmTracker[T]) skipSettled() {
	for c.settledThrough < c.lastTag {
		if _, isUnconfirmed := c.unconfirmed[c.settledThrough+1]; isUnconfirmed {
			return
		}
		c.settledThrough++
	}
}

func (c *confirmTracker[T]) settleOne(tag uint64, outcome Outcome) {
	f, isUnconfirmed := c.unconfirmed[tag]
	if !isUnconfirmed {
		return
	}
	delete(c.unconfirmed, tag)
	if c.returns.remove(tag) && outcome == Acked {
		outcome = Returned
	}
	c.settled = append(c.settled, Confirm[T]{f.token, outcome})
}

func (c *confirmTracker[T]) message(m wire.Method, message Message) error {
	returned, isReturn := m.(*wire.BasicReturn)
	if !isReturn {
		return unexpected(m)
	}
	message.Exchange, message.RoutingKey = []byte(returned.Exchange), []byte(returned.RoutingKey)
	c.mu.Lock()
	defer c.mu.Unlock()
	for tag := max(c.returns.lastTag, c.settledThrough) + 1; tag <= c.lastTag; tag++ {
		if f, isUnconfirmed := c.unconfirmed[tag]; isUnconfirmed {
			c.returns.add(tag, f.message)
		}
	}
	c.returns.note(message)
	return nil
}

func (c *confirmTracker[T]) report() {
	if len(c.settled) == 0 {
		return
	}
	c.confirm(c.settled)
	clear(c.settled)
	c.settled = c.settled[:0]
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unconfirmed) == 0 && c.idle != nil {
		close(c.idle)
		c.idle = nil
	}
}
