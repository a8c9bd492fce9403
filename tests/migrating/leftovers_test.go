//go:build external && linux

package migrating

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

// A quorum queue's figures lag, so a drain that believed them at once would end with the message still held.
func TestWhatRabbitMQStillHasIsAwaitedOrReported(t *testing.T) {
	t.Parallel()
	source, target := rabbit.Start(t, rabbit.V4, rabbit.Options{}), node.Start(t, node.Options{})
	const vhost = "a%2Fb%20c"
	for _, api := range []client.API{source.API(), {T: t, URL: target.HTTPURL()}} {
		api.Put("/api/vhosts/"+vhost, client.Object{})
		api.Put("/api/permissions/"+vhost+"/guest", client.Object{"configure": ".*", "write": ".*", "read": ".*"})
		api.Put("/api/queues/"+vhost+"/held", client.Object{"durable": true, "arguments": queues["billing"]})
		api.Put("/api/queues/"+vhost+"/log", client.Object{"durable": true, "arguments": client.Object{"x-queue-type": "stream"}})
	}
	from, holder := client.Dial(t, source.URL()+vhost), client.Dial(t, source.URL()+vhost)
	_, err := from.QueueDeclare("private", false, false, true, false, nil)
	must(t, err)
	for _, queue := range []string{"log", "private", "held"} {
		from.Fill(queue, "m")
	}
	_, _, err = holder.Get("held", false)
	must(t, err)

	drain := start(t, exec.Command(node.Binary(t), "migrate", source.HTTPURL(), "--url", target.HTTPURL(), "--drain", "--timeout=1m"))
	drain.awaitProgress("1 moved, 0 ready, 1 unacked")
	must(t, holder.Close())
	client.Dial(t, strings.TrimSuffix(target.URL(), "/")+"/"+vhost).AwaitReady("held", 1)
	must(t, drain.Process.Signal(syscall.SIGTERM))
	expectParts(t, drain.expectExit(2), "a/b c held 1 0", "a/b c log 1 0", "private 0 1 0 Only its own")
}

func TestAStreamIsCopiedAtItsOffsetsAndOnlyOnce(t *testing.T) {
	t.Parallel()
	source, target := rabbit.Start(t, rabbit.V4, rabbit.Options{}), node.Start(t, node.Options{})
	from, to := client.Dial(t, source.URL()), client.Dial(t, target.URL())
	for _, c := range []*client.Client{from, to} {
		c.Declare("log", amqp.Table{"x-queue-type": "stream"})
		c.Must(c.Qos(10, 0, false))
	}
	drain := func() *command {
		return start(t, exec.Command(node.Binary(t), "migrate", source.HTTPURL(), "--url", target.HTTPURL(), "--drain", "--timeout=1m", "--settle=1s"))
	}
	from.Fill("log", "a", "b")
	drain().expectExit(0)
	from.Fill("log", "c")
	drain().expectExit(0)
	to.Fill("log", "own")
	first := amqp.Table{"x-stream-offset": "first"}
	copies := to.Expect(to.Subscribe("log", "", first), "a", "b", "c", "own")
	client.Equal(t, "headers", copies[2].Headers, amqp.Table{"x-original-exchange": "", "x-stream-offset": int64(2), "x-original-stream-offset": int64(2)})
	from.Expect(from.Subscribe("log", "", first), "a", "b", "c")
	expectParts(t, drain().expectExit(2), "no drain has copied")
}
