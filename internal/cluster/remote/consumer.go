package remote

import (
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/queue"
)

// maxGrant bounds the shared room that one consumer holds for a round trip.
const maxGrant = 1024

// consumer is the client's end of a subscription. It passes deliveries to a sink, and the sink's room back to the server.
type consumer struct {
	client *Client
	id     uint64
	sink   queue.Sink
	// shared is the sink again, if it can share a limit with others, such as a channel's prefetch.
	shared  queue.SharedSink
	inbound inbound
	// readsStream says that no delivery may be left out, as none comes again. Once one has been, it is broken.
	readsStream bool
	broken      atomic.Bool

	mu sync.Mutex
	// owedBytes have been delivered, and not credited yet.
	owedBytes int64
	// wanted says that the queue has a message, and waits for shared room. Reserved is the room granted to it.
	wanted   bool
	reserved int
}

// passOnRoom tells the server of the room that the sink has. The caller holds the lock.
func (c *consumer) passOnRoom() {
	if c.owedBytes >= consumerWindowBytes/4 && c.sink.Ready() {
		sendNumbers(c.client.stream, creditCall, c.id, uint64(c.owedBytes))
		c.owedBytes = 0
	}
	granted := 0
	for c.wanted && granted < maxGrant && c.sink.Ready() && c.sink.Take() {
		granted++
	}
	if granted > 0 {
		c.wanted = false
		c.reserved += granted
		sendNumbers(c.client.stream, grantCall, c.id, uint64(granted))
	}
}

// wake is called when the sink may have more room.
func (c *consumer) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.passOnRoom()
}

func (c *consumer) start(prefetch int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sharesALimit := c.shared != nil && c.shared.Shared()
	sendNumbers(c.client.stream, startCall, c.id, uint64(prefetch), field.Flag(sharesALimit))
	c.passOnRoom()
}

func (c *consumer) setWanted(wanted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted = wanted
	c.passOnRoom()
}

// skip gives back a delivery whose body could not be had. A stream's reader has to start again from it.
func (c *consumer) skip(d *queue.Delivery, cost int64) {
	if c.readsStream {
		c.broken.Store(true)
		c.sink.Cancelled()
		return
	}
	defer c.client.release(d)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owedBytes += cost
	c.passOnRoom()
}

func (c *consumer) deliver(deliveries []queue.Delivery) {
	if len(deliveries) == 0 || c.broken.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	covered := min(c.reserved, len(deliveries))
	c.reserved -= covered
	if c.shared != nil {
		c.shared.Claim(len(deliveries) - covered)
	}
	for i := range deliveries {
		c.owedBytes += deliveryCost(&deliveries[i])
	}
	c.sink.Deliver(deliveries)
	c.passOnRoom()
}

// giveBack returns up to so much of the reserved room to the shared limit.
func (c *consumer) giveBack(count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	count = min(count, c.reserved)
	if count > 0 && c.shared != nil {
		c.reserved -= count
		c.shared.Claim(-count)
	}
}
