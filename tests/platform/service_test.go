package platform

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestAQueueShowsItsHeadAndHowItIsConsumed(t *testing.T) {
	t.Parallel()
	n := node.Start(t, node.Options{})
	c := client.Dial(t, n.URL())
	c.Declare("q", amqp.Table{"x-max-priority": 5})
	for i := range 3 {
		c.Send("", "q", amqp.Publishing{Timestamp: time.Unix(int64(100+i), 0), Priority: uint8(i / 2)})
	}
	n.Restart()
	show := func() client.Object { return client.API{T: t, URL: n.HTTPURL()}.Get(client.Path("queues", "/", "q")) }
	await := func(what string, holds func(q client.Object) bool) {
		client.Await(t, what, func() (client.Object, bool) { q := show(); return q, holds(q) })
	}
	await("the head of a queue that nobody has used since the boot", func(q client.Object) bool {
		return q["head_message_timestamp"] == 100.0 && q["head_message_age"].(float64) > 0 && q["consumer_utilisation"] == 0.0
	})

	c = client.Dial(t, n.URL())
	c.Must(c.Qos(2, 0, false))
	deliveries := c.Subscribe("q", "", nil)
	client.Receive(t, deliveries)
	oldest := client.Receive(t, deliveries)
	q := show()
	client.Equal(t, "the head while it is unacked", q["head_message_timestamp"], any(100.0))
	client.Equal(t, "what the consumer holds", q["consumer_details"].([]any)[0].(client.Object)["messages_unacknowledged"], any(2.0))
	c.Must(oldest.Ack(false))
	await("the next head, and an average between the two ends", func(q client.Object) bool {
		share := q["consumer_utilisation"].(float64)
		return q["head_message_timestamp"] == 101.0 && share > 0 && share < 1
	})
	c.Must(client.Receive(t, deliveries).Ack(true))
	await("no head", func(q client.Object) bool { return q["head_message_age"] == nil })
}

func TestAnAlarmIsAnEvent(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b")
	for _, m := range members {
		m.Options.Config += "event_exchange.vhost = /\n"
	}
	node.Form(members...)
	client.Eventually(t, "the exchange exists", func() bool {
		return statusOf(members[0].HTTPURL()+client.Path("exchanges", "/", "amq.rabbitmq.event")) == 200
	})
	c := members[0].Dial()
	c.Declare("alarms", nil)
	c.Bind("alarms", "amq.rabbitmq.event", "alarm.#")
	members[1].Options.Config += "disk_free_limit.absolute = 1000000GB\n"
	members[1].Restart()
	d := c.Take("alarms")
	client.Equal(t, "the event", fits(&d, "alarm.set source=disk node=b"), true)
}
