package campaign

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/body"
)

// messageID is a publisher's channel, and a message's place on it.
type messageID struct{ publisher, number int }

func (id messageID) String() string { return fmt.Sprintf("%d/%d", id.publisher, id.number) }

// content is all that a message has, so a delivery can be compared with no copy kept.
func (id messageID) content() amqp.Publishing {
	const oneLargeIn, largeBytes, usualBytes = 500, 600_000, 2000
	const inlineBytes = body.InlineBytes
	rng := rand.New(rand.NewPCG(uint64(id.publisher), uint64(id.number)))
	body := make([]byte, rng.IntN(usualBytes))
	if rng.IntN(oneLargeIn) == 0 {
		// One in eight of these has a file of its own, as does any large one that goes to several queues.
		body = make([]byte, rng.IntN(largeBytes)+rng.IntN(8)/7*inlineBytes)
	}
	for word := range slices.Chunk(body, 16) {
		for i, bits := 0, rng.Uint64(); i < len(word); i, bits = i+1, bits>>4 {
			word[i] = 'a' + byte(bits%8) // Few letters, so that it is worth compressing.
		}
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
	route  *route
	node   string
	sentAt time.Time
	// confirmedAt is zero unless the broker acked it.
	confirmedAt time.Time

	// The rest is what consumers did with it. The last of its returns was at returnedAt.
	acks       []acked
	rejected   bool
	returns    int
	returnedAt time.Time
}

type acked struct {
	queue string
	at    time.Time
}

// verdict is a consumer's word on a delivery.
type verdict int

const (
	ack verdict = iota
	requeue
	reject
	// hold leaves it unacked.
	hold
)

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
	// disturbances are changed only by the goroutine that inflicts the faults.
	disturbances []*disturbance
	// forks are those in which a restored node may have helped to elect a leader before anyone could notice.
	forks []*disturbance
	// served has when the latest request began that each service has carried out.
	served map[string]time.Time
	// offsets has the message that a reader first saw at each offset of the stream.
	offsets map[int64]messageID
	// turns are the deliveries from orderedQueue, and attempts has the first that uniqueQueue delivered of each message.
	turns    []turn
	attempts map[messageID]int64
}

func newHistory() *history {
	return &history{
		publishes: map[messageID]*publish{}, served: map[string]time.Time{},
		offsets: map[int64]messageID{}, attempts: map[messageID]int64{},
	}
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

func (h *history) sent(id messageID, way *route, node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.publishes[id] = &publish{route: way, node: node, sentAt: time.Now()}
}

func (h *history) confirmed(id messageID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.publishes[id]
	p.confirmedAt = time.Now()
	h.noteService(confirming(p.route.name, p.node), p.sentAt)
}

func (h *history) delivered(id messageID, to *consumer, redelivered, intact bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.deliveries = append(h.deliveries, delivery{id, to, time.Now(), redelivered, intact})
	if p := h.publishes[id]; p != nil {
		h.noteService(delivering(to.queue), p.sentAt)
	}
}

// sawAt returns the message that the first reader saw at an offset.
func (h *history) sawAt(offset int64, id messageID) messageID {
	h.mu.Lock()
	defer h.mu.Unlock()
	if first, seen := h.offsets[offset]; seen {
		return first
	}
	h.offsets[offset] = id
	return id
}

func (h *history) settled(id messageID, queue string, word verdict) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch p := h.publishes[id]; {
	case p == nil:
	case word == ack:
		p.acks = append(p.acks, acked{queue, time.Now()})
	case word == reject:
		p.rejected = true
	case word == requeue:
		p.returns++
		p.returnedAt = time.Now()
	}
}
