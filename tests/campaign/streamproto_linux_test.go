//go:build external

package campaign

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	amqp10 "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/internal/streamclient"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

func (m *machine) connectStream(ctx context.Context, events streamclient.Events) (*streamclient.Conn, error) {
	socket, err := m.dialFor(ctx, m.streamAddress)
	if err != nil {
		return nil, err
	}
	return streamclient.Open(socket, "guest", "guest", events)
}

// producer has a name, and sends again all that is unconfirmed, through any node. Only deduplication keeps its messages single.
type producer struct {
	*run
	last        messageID
	unconfirmed []messageID
}

func (p *producer) produce(ctx context.Context, rng *rand.Rand) {
	const longestBurst = 10
	lasting, hangUp := p.outlast(ctx)
	defer hangUp()
	m, answers := pick(rng, p.machines...), make(chan int, longestBurst)
	conn, err := m.connectStream(lasting, streamclient.Events{Confirmed: func(number uint64, code uint16) {
		if code == wire.OK {
			answers <- int(number)
		}
	}})
	if err != nil || conn.Declare(streamQueue, "producer") != nil {
		return
	}
	for rest(ctx, upTo(rng, 200*time.Millisecond)) {
		if len(p.unconfirmed) == 0 {
			p.plan(1+rng.IntN(longestBurst), m)
		}
		for _, id := range p.unconfirmed {
			encoded, _ := id.content10().MarshalBinary() // Its types are plain.
			conn.Publish(uint64(id.number), encoded)
			conn.Flush()
		}
		if rng.IntN(20) == 0 {
			return // What was stored will be sent again.
		}
		if !p.awaitConfirms(conn, answers) {
			break
		}
	}
	if errors.Is(context.Cause(lasting), errOverdue) {
		p.find(unanswered, "the stream protocol through %s", m)
	}
}

// plan makes the next burst, without the messages that no frame has room for.
func (p *producer) plan(count int, m *machine) {
	const largestBody = 1_000_000
	for range count {
		if p.last.number++; len(p.last.content().Body) <= largestBody {
			p.history.sent(p.last, straightTo(streamQueue), m.Name)
			p.unconfirmed = append(p.unconfirmed, p.last)
		}
	}
}

// awaitConfirms returns false if the connection ends, as it does after a refusal.
func (p *producer) awaitConfirms(conn *streamclient.Conn, answers <-chan int) bool {
	for len(p.unconfirmed) > 0 {
		select {
		case number := <-answers:
			id := messageID{p.last.publisher, number}
			p.history.confirmed(id)
			p.unconfirmed = slices.DeleteFunc(p.unconfirmed, func(other messageID) bool { return other == id })
		case <-conn.Done():
			return false
		}
	}
	return true
}

// readChunks is readStream over the stream protocol.
func (r *run) readChunks(ctx context.Context, m *machine, next *int64) {
	place, reached := *next, make(chan int64, 1)
	conn, err := m.connectStream(ctx, streamclient.Events{Message: func(offset uint64, encoded []byte) {
		var message amqp10.Message
		if err := message.UnmarshalBinary(encoded); err != nil {
			r.find(altered, "at offset %d on %s: %v", offset, m, err)
		}
		message.Header, message.Annotations = &amqp10.MessageHeader{Durable: true}, amqp10.Annotations{"x-stream-offset": int64(offset)}
		r.checkPlace(m, asDelivery(&message), &place)
		select {
		case <-reached:
		default:
		}
		reached <- place
	}})
	if err != nil || conn.Subscribe(streamQueue, uint64(*next), 2) != nil {
		return
	}
	<-conn.Done()
	select {
	case *next = <-reached:
	default:
	}
}
