package tests

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/raw"
)

// A body of the first size is appended to its queue's log, and one of the second has a file.
const spilledBytes, filedBytes = body.PieceBytes + 1000, body.InlineBytes + 1000

func largeBody(size int) amqp.Publishing {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(content)
	return amqp.Publishing{Body: content, DeliveryMode: amqp.Persistent}
}

func takeLarge(c *client.Client, queue string, size int) {
	c.T.Helper()
	c.AwaitReady(queue, 1)
	if got := c.Drain(queue); len(got) != 1 || !bytes.Equal(got[0].Body, largeBody(size).Body) {
		c.T.Fatalf("%s gave %d messages, or a body other than the one of %d bytes", queue, len(got), size)
	}
}

func bodyFiles(n *node.Node) []string {
	linked, _ := filepath.Glob(filepath.Join(n.DataDir(), "queues", "*", "bodies", "*"))
	return linked
}

func awaitNoBodyFiles(t *testing.T, n *node.Node) {
	t.Helper()
	client.Eventually(t, "the bodies' files to go", func() bool {
		incoming, _ := filepath.Glob(filepath.Join(n.DataDir(), "incoming", "*"))
		return len(incoming)+len(bodyFiles(n)) == 0
	})
}

func fanOut(c *client.Client, size int, queues ...string) {
	for _, queue := range queues {
		c.Declare(queue, nil)
		c.Bind(queue, "amq.fanout", "")
	}
	c.Send("amq.fanout", "", largeBody(size))
}

func warren(t *testing.T, args ...string) (output string, err error) {
	combined, err := exec.CommandContext(t.Context(), node.Binary(t), args...).CombinedOutput()
	return string(combined), err
}

func TestQueuesShareABodyAndEachDropsItsOwn(t *testing.T) {
	n, c := start(t, node.Options{})
	fanOut(c, spilledBytes, "purged", "deleted", "kept", "also kept")
	files := bodyFiles(n)
	client.Equal(t, "links", len(files), 4)
	first, _ := os.Stat(files[0])
	for _, path := range files {
		if other, err := os.Stat(path); err != nil || !os.SameFile(first, other) {
			t.Errorf("%s is a copy: %v", path, err)
		}
	}
	_, err := c.QueuePurge("purged", false)
	c.Must(err)
	_, err = c.QueueDelete("deleted", false, false, false)
	c.Must(err)
	client.Eventually(t, "two links to go", func() bool { return len(bodyFiles(n)) == 2 })
	n.Kill()
	n.Restart()
	c = client.Dial(t, n.URL())
	takeLarge(c, "kept", spilledBytes)
	takeLarge(c, "also kept", spilledBytes)
	awaitNoBodyFiles(t, n)
}

func TestHalfSentBodyStallsNobodyAndLeavesNothing(t *testing.T) {
	n, c := start(t, node.Options{})
	c.Declare("q", nil)
	stalled := raw.Dial(t, n.URL(), raw.Options{})
	stalled.Send(&wire.BasicPublish{RoutingKey: "q"})
	stalled.Write(wire.AppendContentHeader(nil, 1, 2*filedBytes, new(message.Properties).Append(nil)))
	stalled.Write(wire.AppendBody(nil, 1, largeBody(filedBytes).Body, 128<<10))
	client.Eventually(t, "the body to reach the disk", func() bool {
		files, _ := filepath.Glob(filepath.Join(n.DataDir(), "incoming", "*.part"))
		return len(files) == 1
	})
	c.Fill("q", "whole")
	n.Kill()
	n.Restart()
	client.Dial(t, n.URL()).Holds("q", "whole")
	awaitNoBodyFiles(t, n)
}

func TestBodyThatHasBegunOutlivesItsQueue(t *testing.T) {
	const size = 24 << 20 // More than the sockets hold.
	n, c := start(t, node.Options{})
	c.Declare("q", nil)
	c.Send("", "q", largeBody(size))
	slow := raw.Dial(t, n.URL(), raw.Options{})
	raw.Call[*wire.BasicGetOk](slow, &wire.BasicGet{Queue: "q"})
	_, err := c.QueueDelete("q", false, false, false)
	c.Must(err)
	awaitNoBodyFiles(t, n)
	if _, got := slow.Content(); !bytes.Equal(got, largeBody(size).Body) {
		t.Error("the body has changed")
	}
}

func TestLargeBodiesWorkWithTheOtherFeatures(t *testing.T) {
	n, c := start(t, node.Options{})
	api := client.API{T: t, URL: n.HTTPURL()}
	c.Declare("end", nil)
	c.Declare("expiring", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "end"})
	c.Declare("ranked", amqp.Table{"x-max-priority": 5})
	c.Declare("shovelled", nil)
	c.Must(c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	c.Bind("end", "later", "")
	api.Put(client.Path("parameters", "shovel", "/", "s"), client.Object{"value": client.Object{
		"src-uri": "amqp://", "src-queue": "shovelled", "src-predeclared": true, "dest-uri": "amqp://", "dest-queue": "end", "dest-predeclared": true,
	}})
	for _, size := range []int{spilledBytes, filedBytes} {
		m := largeBody(size)
		for _, queue := range []string{"expiring", "shovelled"} {
			c.Send("", queue, m)
			takeLarge(c, "end", size)
		}
		m.Headers, m.Priority = amqp.Table{"x-delay": 1}, 3
		c.Send("later", "", m)
		takeLarge(c, "end", size)

		c.Send("", "ranked", m)
		shown := api.Get(client.Path("messages", "/", "ranked") + "?truncate=10")["messages"].([]any)[0].(client.Object)
		client.Equal(t, "the size shown", shown["payload_bytes"], any(float64(size)))
		api.Expect(http.StatusOK, http.MethodPost, client.Path("queues", "/", "ranked", "get"), client.Object{"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto", "truncate": 10})
		takeLarge(c, "ranked", size)

		tx := c.Sibling()
		returns := tx.NotifyReturn(make(chan amqp.Return, 1))
		tx.Must(tx.Tx())
		tx.Must(tx.Publish("", "end", false, false, m))
		tx.Must(tx.TxRollback())
		tx.Must(tx.Publish("", "end", false, false, m))
		tx.Must(tx.Publish("", "nowhere", true, false, m))
		tx.Must(tx.TxCommit())
		takeLarge(c, "end", size)
		client.Equal(t, "the body was returned", bytes.Equal(client.Receive(t, returns).Body, m.Body), true)
	}
	awaitNoBodyFiles(t, n)
}

func TestSharedBodyIsBackedUpWithOneQueue(t *testing.T) {
	n, c := start(t, node.Options{})
	fanOut(c, filedBytes, "a", "b")
	path := filepath.Join(t.TempDir(), "backup")
	other := node.Start(t, node.Options{})
	restored := client.Dial(t, other.URL())
	for _, args := range [][]string{{"backup", "create", path, "--url", n.HTTPURL()}, {"backup", "restore", path, "--url", other.HTTPURL()}} {
		if output, err := warren(t, args...); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	takeLarge(restored, "a", filedBytes)
	takeLarge(restored, "b", filedBytes)
}

func damageBody(t *testing.T, path string, size int) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		_, err = file.WriteAt(make([]byte, size), body.BufferBytes+8192)
		_ = file.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestDamagedBodyIsMendedOrNeverBegun(t *testing.T) {
	n, c := start(t, node.Options{})
	fanOut(c, filedBytes, "first", "second", "repaired")
	c.Fill("second", "behind")
	shared := bodyFiles(n)
	damageBody(t, shared[0], 4096)
	takeLarge(c, "first", filedBytes)
	client.Eventually(t, "its link to go", func() bool { return len(bodyFiles(n)) == 2 })

	damageBody(t, bodyFiles(n)[0], 64<<10)
	client.Equal(t, "the next delivery", string(c.Take("second").Body), "behind")
	n.Stop()
	for _, want := range []string{"messages are lost to damage", "has been mended"} {
		if !strings.Contains(n.Log(), want) {
			t.Errorf("the log lacks %q", want)
		}
	}
	if output, err := warren(t, "store", "verify", "--data-dir", n.DataDir()); err == nil || !strings.Contains(output, ".body") {
		t.Errorf("verify gave %v: %s", err, output)
	}
	_, _ = warren(t, "store", "repair", "--data-dir", n.DataDir()) // Its status says that a message was lost.
	if output, err := warren(t, "store", "verify", "--data-dir", n.DataDir()); err != nil || len(bodyFiles(n)) > 0 {
		t.Errorf("after the repair %v is left, and verify gave %v: %s", bodyFiles(n), err, output)
	}
}
