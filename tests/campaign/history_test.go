package campaign

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
	amqp "github.com/rabbitmq/amqp091-go"
)

// messageID is a publisher's channel, and a message's place on it.
type messageID struct{ publisher, number int }

func (id messageID) String() string { return fmt.Sprintf("%d/%d", id.publisher, id.number) }

// content is all that a message has, so a delivery can be compared with no copy kept.
func (id messageID) content() amqp.Publishing {
	const oneLargeIn, largeBytes, usualBytes = 1500, 600_000, 2000
	rng := rand.New(rand.NewPCG(uint64(id.publisher), uint64(id.number)))
	body := make([]byte, rng.IntN(usualBytes))
	if rng.IntN(oneLargeIn) == 0 {
		body = make([]byte, rng.IntN(largeBytes))
	}
	for i := range body {
		body[i] = 'a' + byte(rng.Uint32()%8) // Few letters, so that it is worth compressing.
	}
	return amqp.Publishing{MessageId: id.String(), DeliveryMode: amqp.Persistent, Headers: amqp.Table{"check": rng.Int64()}, Body: body}
}

// identify returns a delivery's ID, and whether it has the content that goes with that.
func identify(d *amqp.Delivery) (id messageID, intact bool) {
	if _, err := fmt.Sscanf(d.MessageId, "%d/%d", &id.publisher, &id.number); err != nil {
		return id, false
	}
	sent := id.content()
	return id, bytes.Equal(d.Body, sent.Body) && d.Headers["check"] == sent.Headers["check"] && d.DeliveryMode == sent.DeliveryMode
}

// publish is a message that a client began to send.
type publish struct {
	queue, node string
	sentAt      time.Time
	// confirmedAt is zero unless the broker acked it, and ackedAt unless a consumer did.
	confirmedAt, ackedAt time.Time
}

// consumer is one subscription, or one channel's run of basic.get.
type consumer struct {
	queue, node string
	since       time.Time
	// alone says that nothing else has used the queue since then.
	alone bool
}

type delivery struct {
	id                  messageID
	to                  *consumer
	at                  time.Time
	redelivered, intact bool
}

// history is what a run's clients did, and were told.
type history struct {
	mu         sync.Mutex
	publishers int
	publishes  map[messageID]*publish
	deliveries []delivery
	operations []porcupine.Operation
	// served has when the latest request began that each service has carried out.
	served map[string]time.Time
}

func newHistory() *history {
	return &history{publishes: map[messageID]*publish{}, served: map[string]time.Time{}}
}

func confirming(queue, node string) string { return "confirming to " + queue + " through " + node }
func delivering(queue string) string       { return "delivering from " + queue }

// noteService is called with the lock held.
func (h *history) noteService(service string, requestedAt time.Time) {
	if requestedAt.After(h.served[service]) {
		h.served[service] = requestedAt
	}
}

// got notes a basic.get that found a message.
func (h *history) got(queue string, requestedAt time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.noteService(delivering(queue), requestedAt)
}

func (h *history) servedSince(service string, since time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.served[service].After(since)
}

func (h *history) newPublisher() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.publishers++
	return h.publishers
}

func (h *history) sent(id messageID, queue, node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.publishes[id] = &publish{queue: queue, node: node, sentAt: time.Now()}
}

func (h *history) confirmed(id messageID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.publishes[id]
	p.confirmedAt = time.Now()
	h.noteService(confirming(p.queue, p.node), p.sentAt)
}

func (h *history) delivered(id messageID, to *consumer, redelivered, intact bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.deliveries = append(h.deliveries, delivery{id, to, time.Now(), redelivered, intact})
	if p := h.publishes[id]; p != nil {
		h.noteService(delivering(to.queue), p.sentAt)
	}
}

func (h *history) acked(id messageID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := h.publishes[id]; p != nil {
		p.ackedAt = time.Now()
	}
}

// owed counts a queue's confirmed messages that no consumer has acked.
func (h *history) owed(queue string) (count int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range h.publishes {
		if p.queue == queue && p.isOwed() {
			count++
		}
	}
	return count
}

func (p *publish) isOwed() bool { return !p.confirmedAt.IsZero() && p.ackedAt.IsZero() }
