//go:build external

package replication

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	pieces "github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/raw"
)

const spilledBytes, filedBytes = pieces.PieceBytes + kib, pieces.InlineBytes + kib

func bodyFiles(m *node.Member) []string { return queueFiles(m, filepath.Join("*", "bodies", "*")) }

func sendLarge(c *client.Client, exchange, key string, number, size int) {
	c.T.Helper()
	c.Send(exchange, key, amqp.Publishing{Body: body(number, size), DeliveryMode: amqp.Persistent})
}

func expectSizes(c *client.Client, queue string, sizes ...int) {
	c.T.Helper()
	deliveries := c.Subscribe(queue, queue, nil)
	for number, size := range sizes {
		d := client.Receive(c.T, deliveries)
		if !bytes.Equal(d.Body, body(number, size)) {
			c.T.Fatalf("message %d of %s has changed, or is out of order: it has %d bytes", number, queue, len(d.Body))
		}
		c.Must(d.Ack(false))
	}
}

func TestLargeBodiesPassThroughOtherNodesInOrder(t *testing.T) {
	f, a, b, c := three(t)
	sizes := []int{kib, spilledBytes, kib, filedBytes, filedBytes, kib, spilledBytes, spilledBytes, kib}
	for _, q := range []queue{f.quorum(a, "replicated", nil), f.declare(a, "local", nil)} {
		publisher := b.Dial()
		for number, size := range sizes {
			sendLarge(publisher, "", q.name, number, size)
		}
		expectSizes(c.Dial(), q.name, sizes...)
	}
	client.Eventually(t, "the links to go", func() bool { return len(bodyFiles(a))+len(bodyFiles(b))+len(bodyFiles(c)) == 0 })
}

func TestEachNodeStoresAFannedOutBodyOnce(t *testing.T) {
	f, a, b, c := three(t)
	publisher := c.Dial()
	for _, leader := range f.members {
		q := f.quorum(leader, "on "+leader.Name, nil)
		q.awaitCopies(3)
		publisher.Bind(q.name, "amq.fanout", "")
	}
	sendLarge(publisher, "amq.fanout", "", 0, spilledBytes)
	for _, m := range f.members {
		client.Eventually(t, "a link for each queue", func() bool { return len(bodyFiles(m)) == 3 })
		first, _ := os.Stat(bodyFiles(m)[0])
		for _, path := range bodyFiles(m) {
			if other, err := os.Stat(path); err != nil || !os.SameFile(first, other) {
				t.Errorf("%s is a copy: %v", path, err)
			}
		}
	}
	a.Kill()
	for _, leader := range f.members {
		expectSizes(b.Dial(), "on "+leader.Name, spilledBytes)
	}
}

func TestReplicaFetchesTheLargeBodiesThatItLacks(t *testing.T) {
	each(t, map[string]func(*testing.T, *node.Member){
		"it was down":              func(*testing.T, *node.Member) {},
		"its log was deleted":      wiping("queues"),
		"its link was deleted":     func(t *testing.T, m *node.Member) { must(t, os.Remove(bodyFiles(m)[0])) },
		"its copy was overwritten": func(t *testing.T, m *node.Member) { must(t, os.WriteFile(bodyFiles(m)[0], body(9, filedBytes), 0o600)) },
	}, func(t *testing.T, harm func(*testing.T, *node.Member)) {
		f, a, _, c := three(t)
		q := f.quorum(a, "q", nil)
		q.awaitCopies(3)
		sendLarge(a.Dial(), "", "q", 0, filedBytes)
		q.awaitLevel()
		c.Stop()
		harm(t, c)
		sendLarge(a.Dial(), "", "q", 1, filedBytes)
		f.restart(c)
		q.awaitCopies(3)
		q.awaitLevel()
		q.moveLeader(c)
		expectSizes(c.Dial(), "q", filedBytes, filedBytes)
	})
}

func TestBodyThatHasBegunOutlivesItsQueuesNode(t *testing.T) {
	const size = 24 << 20 // More than the sockets hold.
	f, a, b, _ := three(t)
	f.declare(a, "q", nil)
	sendLarge(a.Dial(), "", "q", 0, size)
	slow := raw.Dial(t, b.URL(), raw.Options{})
	raw.Call[*wire.BasicGetOk](slow, &wire.BasicGet{Queue: "q"})
	a.Kill()
	if _, got := slow.Content(); !bytes.Equal(got, body(0, size)) {
		t.Error("the body has changed")
	}
}
