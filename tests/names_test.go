package tests

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestAwkwardNamesSurvive(t *testing.T) {
	t.Parallel()
	// The first two differ only in bytes that a lossy conversion would merge.
	names := []string{"q\xff", "q\xfe", "a/b", "..", "nul\x00", "CON", "con", "очередь", strings.Repeat("n", 255)}
	for _, how := range interruptions {
		t.Run(how.name, func(t *testing.T) {
			n, c := start(t, node.Options{})
			for _, name := range names {
				c.Declare(name, amqp.Table{name: name})
				c.Must(c.ExchangeDeclare(name, "direct", true, false, false, false, nil))
				c.Bind(name, name, name)
				c.Send(name, name, client.Text("before"))
			}

			c = how.restart(t, n)
			for _, name := range names {
				c.Send(name, name, client.Text("after"))
				d := c.Holds(name, "before", "after")[0]
				client.Equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{name, name})
			}
			exported, _ := client.API{T: t, URL: n.HTTPURL()}.Get(client.Path("definitions"))["queues"].([]any)
			client.Equal(t, "queues exported", len(exported), len(names))
		})
	}
}
