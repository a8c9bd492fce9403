//go:build external

package browser

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// This file is about finding out what is wrong.

func TestAnOutageComesFirstAndUnknownIsNotZero(t *testing.T) {
	s := newShop(t)
	s.declare("replicated", nil, "1")
	s.declare("idle", nil)
	s.declare("single", amqp.Table{"x-queue-type": "classic"}, "1", "2")
	s.declare("mirrored", amqp.Table{"x-queue-type": "classic"}, numbered(50, 0)...)
	s.api.Put("/api/policies/shop/ha", object{"pattern": "mirrored", "definition": object{"ha-mode": "all", "ha-sync-mode": "manual"}})
	for i := range 6 {
		s.api.Put(fmt.Sprint("/api/parameters/shovel/shop/s", i), object{"value": object{"src-uri": "amqp:///shop", "src-queue": "idle", "dest-uri": "amqp:///shop", "dest-queue": "replicated"}})
	}
	s.sees("1 queue would not survive another failure mirrored in vhost shop")
	s.failOver()
	s.sees("Needs attention 1 node is down warren-1", "2 queues are down mirrored in vhost shop single in vhost shop", "would not survive another failure", "Messages at least 1", "the metadata survives no failure")
	s.press("mirrored")
	s.sees("Down: warren-1.", "its depth is unknown", "not serving", "Waiting for a synchronised copy")
	client.Equal(t, "a share is shown", evaluate[bool](s.tab, "document.body.innerText.includes('%')"), false)
	s.visit("queues?trouble=down&filter=single")
	s.sees("The depth of 1 is unknown", "down – – – – – –")

	s.members[2].Kill()
	s.press("Overview")
	s.sees("No majority", "2 nodes are down", "replicated in vhost shop")
	s.press("Links")
	s.sees("s0", "s1", "s2", "s3", "s4", "s5", "No node in reach runs it")
}

func TestAChartHasTheNodesHistory(t *testing.T) {
	s := newShop(t)
	s.press("Queues")
	s.declare("orders", nil, numbered(400, 0)...)
	client.Eventually(t, "the nodes have noted the depth", func() bool {
		return strings.Contains(s.text("/api/overview?lengths_age=60&lengths_incr=10&columns=queue_totals.messages_details"), `"sample":400`)
	})
	s.c.Drain("orders")
	s.do(chromedp.Reload())
	s.press("Overview")
	// The tab never saw those messages.
	const chart = `document.querySelector('[data-key="Queued messages"]')`
	s.await(chart + ".querySelector('.levels').innerText.startsWith('800') && " + chart + ".querySelector('dd').innerText === '0'")
	s.choose("Period", "Last day")
	s.await("location.hash.includes('period=86400')")
}

func TestAQueueSaysWhyItIsStuck(t *testing.T) {
	s := newShop(t)
	s.declare("orders", amqp.Table{"x-max-length": 9}, numbered(10, 0)...)
	s.sees("1 queue has messages and no consumer orders in vhost shop · 9 ready", "Messages have been dropped orders in vhost shop · 1 over the length limit")
	s.failOver()
	s.press("orders")
	s.sees("It has no consumer.")
	conn, err := amqp.DialConfig(s.members[2].URL(), amqp.Config{Vhost: "shop", Properties: amqp.Table{"connection_name": "billing"}})
	s.c.Must(err)
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	for tag, prefetch := range map[string]int{"modest": 1, "greedy": 5} {
		c := (&client.Client{Conn: conn, T: t}).Sibling()
		c.Must(c.Qos(prefetch, 0, false))
		c.Subscribe("orders", tag, nil)
	}
	s.sees("Its consumers hold 6 messages, all that their prefetch allows, and ack none.")
	s.await(`/greedy[^]*Full[^]*modest/.test(document.querySelector('[data-key=Consumers]').innerText) && /Oldest message\s+\d+ s/.test(document.body.innerText)`)

	name := conn.LocalAddr().String() + " -> " + s.members[2].Address("amqp")
	s.press(name + " (1)")
	s.sees("Channel 1", "What it uses")
	s.press(name)
	s.press("warren-3")
	s.sees("Listeners")
	s.visit("connections?filter=billing")
	s.awaitRows(1)
	s.open("Close "+name, "Reason, which the client is told", "stuck – restart")
	s.sees("Unacked messages 6")
	s.confirm("Close")
	client.Equal(t, "the reason", client.Receive(t, closed).Reason, "CONNECTION_FORCED - stuck – restart")
	_, err = s.c.QueuePurge("orders", false)
	s.c.Must(err)
	s.press("Audit")
	s.sees("guest purged a queue orders shop", "guest DELETE connections › "+name)
}

func TestTheDeepestKeysAndAChoiceOfColumns(t *testing.T) {
	s := newShop(t)
	s.declare("orders", amqp.Table{"x-group-header": "tenant"})
	for _, tenant := range []string{"small", "large", "large"} {
		s.c.Send("", "orders", amqp.Publishing{Body: []byte("1234"), Headers: amqp.Table{"tenant": tenant}})
	}
	s.failOver()
	s.show("queue", "orders")
	s.press("Count keys")
	s.sees("large 2 small 1")
	s.press("Queues")
	s.sees("1 queue, with 3 messages")
	s.open("Columns")
	s.tick("Size")
	s.tick("Vhost")
	s.confirm("Show")
	s.do(chromedp.Reload())
	s.sees("Name Type", "12 B")
}

func TestAKeyCanBeTriedOnAnExchange(t *testing.T) {
	s := newShop(t)
	for _, name := range []string{"paid", "all", "lost"} {
		s.declare(name, nil)
	}
	s.c.Must(s.c.ExchangeDeclare("orders", "topic", true, false, false, false, amqp.Table{"alternate-exchange": "amq.fanout"}))
	s.c.Must(s.c.ExchangeBind("amq.topic", "order.#", "orders", false, nil))
	s.c.Bind("paid", "orders", "*.paid")
	s.c.Bind("all", "amq.topic", "#")
	s.c.Bind("lost", "amq.fanout", "")
	s.failOver()
	s.show("exchange", "orders")
	s.enter("Routing key to try", "order.paid"+kb.Enter)
	s.sees("It would reach paid, all.", "amq.topic exchange matches # all matches")
	s.enter("Routing key to try", "other"+kb.Enter)
	s.sees("It would reach lost.", "if nothing matches amq.fanout")
	s.c.Holds("lost")
}

func TestMembersChangeAndAnotherNodeDrains(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil, "1")
	members := func(want ...any) {
		client.Eventually(t, fmt.Sprint("the members are ", want), func() bool { return reflect.DeepEqual(s.api.Get("/api/queues/shop/orders")["members"], want) })
	}
	s.show("queue", "orders")
	s.open("Remove warren-3")
	s.sees("Virtual host shop", "Copies that are left 2")
	s.confirm("Remove")
	members("warren-1", "warren-2")
	s.sees("survives no failure")
	s.submit("Add member", "Add")
	members("warren-1", "warren-2", "warren-3")
	s.sees("survives 1 failure")

	s.press("warren-1")
	s.open("Drain")
	s.sees("Connections 1", "Queues that it serves 1", "Their messages 1")
	s.confirm("Drain")
	client.Equal(t, "it leads", s.api.Get("/api/queues/shop/orders")["node"] == "warren-1", false)
	s.press("Revive")
	s.sees("Running")
	dialShop(t, s.members[0]).Holds("orders", "1")
}
