//go:build external

package browser

import (
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/streamclient"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestLinksAndStreamClients(t *testing.T) {
	n := node.Start(t, node.Options{Flags: []string{"--stream-listen", "127.0.0.1:0"}})
	c, b := client.Dial(t, n.URL()), loggedIn(t, n)
	c.Declare("events", amqp.Table{"x-queue-type": "stream"})
	conn, err := amqp10.Dial(t.Context(), n.URL(), nil)
	c.Must(err)
	session, err := conn.NewSession(t.Context(), nil)
	c.Must(err)
	_, err = session.NewSender(t.Context(), "/queues/events", &amqp10.SenderOptions{Name: "<b>sender</b>"})
	c.Must(err)
	streams, err := streamclient.Dial(n.Address("stream"), "guest", "guest", streamclient.Events{})
	c.Must(err)
	c.Must(streams.Declare("events", "billing"))
	c.Must(streams.Subscribe("events", 0, 1))

	names := map[any]string{}
	for _, listed := range (client.API{T: t, URL: n.HTTPURL()}).List("/api/connections") {
		names[listed["protocol"]], _ = listed["name"].(string)
	}
	b.visit("connections")
	b.press(names["AMQP 1-0"])
	b.sees("Links", "<b>sender</b> 0 Sends to /queues/events", "Sessions")
	b.visit("connections")
	b.press(names["stream"])
	b.sees("Publishers", "events billing 0 0 0", "events none Active")
	b.open("Close")
	b.sees("Consumers 1")
	b.confirm("Close")
	client.Eventually(t, "the connection to close", func() bool { return streams.Err() != nil })
}
