//go:build external

package replication

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const kib = 1 << 10

// body returns a number, followed by bytes that depend on it and do not compress.
func body(number, size int) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(number))
	content := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(content)
	copy(content, seed[:8])
	return content
}

// numberOf returns the number of a body of that size, or -1 if it is not intact.
func numberOf(content []byte, size int) int {
	if len(content) != size {
		return -1
	}
	number := int(binary.BigEndian.Uint64(content))
	if !bytes.Equal(content, body(number, size)) {
		return -1
	}
	return number
}

// fill publishes the messages of 1 KiB with numbers from first up to end, all of which must be acked.
func (q queue) fill(through *node.Member, first, end int) {
	q.t.Helper()
	q.fillWith(through, first, end, func(number int) []byte { return body(number, kib) })
}

func (q queue) fillWith(through *node.Member, first, end int, content func(number int) []byte) {
	q.t.Helper()
	const window = 50 // Keeps records small beside a segment.
	c := through.Dial()
	c.Must(c.Confirm(false))
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, window))
	for ; first < end; first += window {
		count := min(window, end-first)
		for i := range count {
			c.Must(c.Publish("", q.name, false, false, amqp.Publishing{Body: content(first + i), DeliveryMode: amqp.Persistent}))
		}
		for i := range count {
			if !client.Receive(q.t, confirms).Ack {
				q.t.Fatalf("message %d was nacked: %+v", first+i, q.status())
			}
		}
	}
}

// expectNumbers receives the messages that fill published, in order, and returns the last.
func expectNumbers(t *testing.T, from <-chan amqp.Delivery, first, end int) (last amqp.Delivery) {
	t.Helper()
	for want := first; want < end; want++ {
		last = client.Receive(t, from)
		if got := numberOf(last.Body, kib); got != want {
			t.Fatalf("got message %d (%.12q), want %d of %d to %d", got, last.Body, want, first, end-1)
		}
	}
	return last
}

// holds checks that the queue has these messages and no others, and leaves them there.
func (q queue) holds(through *node.Member, first, end int) {
	q.t.Helper()
	c := through.Dial()
	c.AwaitReady(q.name, end-first)
	expectNumbers(q.t, c.Subscribe(q.name, "", nil), first, end)
	c.Must(c.Conn.Close())
}

// consume receives and acks the queue's first messages.
func (q queue) consume(through *node.Member, first, end int) {
	q.t.Helper()
	c := through.Dial()
	c.Must(expectNumbers(q.t, c.Subscribe(q.name, "", nil), first, end).Ack(true))
	c.Must(c.Conn.Close())
}

// servesFrom makes a node the leader, and checks its copy.
func (q queue) servesFrom(m *node.Member, first, end int) {
	q.t.Helper()
	q.moveLeader(m)
	q.holds(m, first, end)
}
