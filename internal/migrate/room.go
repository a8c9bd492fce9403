package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/link"
)

// figuresAge is how old RabbitMQ's count of a queue's bytes may be.
const figuresAge = 6 * time.Second

var errNoQueue = errors.New("the destination has no such queue: copy the definitions first")

// gauge measures the room in a destination's queue, since a full one confirms a message and drops its oldest.
//
// AMQP tells exactly how many messages a queue has. Their bytes are only in the API, where
// RabbitMQ's are old. So the gauge adds what the drain has moved to the last figure that it could trust.
type gauge struct {
	queueID
	meter *link.Meter
	// known is nil until there has been such a figure.
	known *reading
	// moved is the meter's count, which last changed at movedAt.
	moved   int64
	movedAt time.Time
}

// reading is what a queue held when the drain had moved so much to it.
type reading struct{ messages, bytes, moved, movedBytes int64 }

// room returns what may be moved now. The error says what is full if more than that is waiting, and is nil if nothing can be.
func (g *gauge) room(ctx context.Context, to *site, conn link.Conn, l limits) (link.Allowance, error) {
	allowed := link.Unlimited
	if l.messages == noLimit && l.bytes == noLimit {
		return allowed, nil
	}
	state, err := conn.DeclareQueue(broker.QueueDeclaration{Name: string(g.Name), Passive: true})
	if err != nil {
		return link.Allowance{}, err
	}
	ready := int64(state.Messages)
	if l.messages != noLimit {
		allowed.Messages = l.messages - ready
		err = fmt.Errorf("the destination's queue is at its max-length of %d, and would drop messages", l.messages)
	}
	if l.bytes == noLimit || allowed.Messages <= 0 {
		return allowed, err
	}
	used, isKnown := g.usedBytes(ctx, to, ready)
	if !isKnown {
		return link.Allowance{}, errors.New("the destination's queue has a max-length-bytes, and its broker has not yet counted its bytes")
	}
	allowed.Bytes = l.bytes - used
	if allowed.Bytes <= 0 && ready > 0 {
		allowed.Messages = 0
	}
	return allowed, fmt.Errorf("the destination's queue is at its max-length-bytes of %d, and would drop messages", l.bytes)
}

// usedBytes is at least the bytes of the queue's ready messages, unless others publish to it as well.
func (g *gauge) usedBytes(ctx context.Context, to *site, ready int64) (used int64, isKnown bool) {
	now := reading{messages: ready, moved: g.meter.Moved(), movedBytes: g.meter.MovedBytes()}
	if now.moved != g.moved {
		g.moved, g.movedAt = now.moved, time.Now()
	}
	if g.known != nil && ready > g.known.messages+now.moved-g.known.moved+g.meter.Pending() {
		g.known = nil // Others have published to it.
	}
	switch {
	case ready == 0:
		g.known = &now
	case to.isWarren || time.Since(g.movedAt) > figuresAge:
		if counted, bytes := g.figures(ctx, to); counted >= ready || to.isWarren && counted >= 0 {
			now.bytes, g.known = bytes, &now
		}
	}
	if g.known == nil {
		return 0, false
	}
	return g.known.bytes + now.movedBytes - g.known.movedBytes, true
}

// figures returns the ready messages and their bytes as the API has them, or -1 messages if it has none.
func (g *gauge) figures(ctx context.Context, to *site) (messages, bytes int64) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	queue, err := admin.Get[struct {
		Messages *int64 `json:"messages_ready"`
		Bytes    *int64 `json:"message_bytes_ready"`
	}](ctx, to.api, "queues", string(g.VHost), string(g.Name))
	if err != nil || queue.Messages == nil || queue.Bytes == nil {
		return -1, 0
	}
	return *queue.Messages, *queue.Bytes
}
