package tests

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// numberedBody returns a body that starts with its number, and whose size and
// other bytes follow from that number. A few are larger than a log record.
func numberedBody(number uint64) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], number)
	source := rand.NewChaCha8(seed)
	size := 8 + source.Uint64()%1000
	if number%701 == 700 {
		size += 300 << 10
	}
	body := make([]byte, size)
	_, _ = source.Read(body)
	binary.BigEndian.PutUint64(body, number)
	return body
}

// numberOf returns a numbered body's number, and whether the body is intact.
func numberOf(body []byte) (uint64, bool) {
	if len(body) < 8 {
		return 0, false
	}
	number := binary.BigEndian.Uint64(body)
	return number, bytes.Equal(body, numberedBody(number))
}

func numberedMessage(number uint64) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: numberedBody(number)}
}

// publishNumbered publishes messages 0 to count-1, and waits for their acks.
func publishNumbered(c *client.Client, exchange, key string, count int) {
	c.T.Helper()
	publisher := c.Sibling()
	c.Must(publisher.Confirm(false))
	confirms := publisher.NotifyPublish(make(chan amqp.Confirmation, count))
	for number := range uint64(count) {
		c.Must(publisher.Publish(exchange, key, false, false, numberedMessage(number)))
	}
	for range count {
		if confirm := client.Receive(c.T, confirms); !confirm.Ack {
			c.T.Fatalf("publish %d was nacked", confirm.DeliveryTag)
		}
	}
	c.Must(publisher.Close())
}

// expectNumber receives a message, which must be intact and have that number.
func expectNumber(t *testing.T, from <-chan amqp.Delivery, want int) amqp.Delivery {
	t.Helper()
	d := client.Receive(t, from)
	if number, intact := numberOf(d.Body); !intact || number != uint64(want) {
		t.Fatalf("got message %d (intact: %t), want %d", number, intact, want)
	}
	return d
}
