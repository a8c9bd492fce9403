//go:build external

package browser

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// screenshots is the directory to save them in, if any.
var screenshots = os.Getenv("WARREN_SCREENSHOTS")

func order(i int) amqp.Publishing {
	body := fmt.Sprintf(`{"order":%d,"customer":"c-%d","total":%d.90,"currency":"EUR","items":[{"sku":"A-%d","quantity":2}]}`, 48100+i, i*37%900, 12+i*7%180, i*13%500)
	return amqp.Publishing{Body: []byte(body), ContentType: "application/json", DeliveryMode: amqp.Persistent}
}

// openShop fills a cluster with what a small shop might have.
func openShop(members []*node.Member) {
	c, api := members[0].Dial(), members[0].API()
	c.Must(c.ExchangeDeclare("shop", "topic", true, false, false, false, nil))
	c.Must(c.ExchangeDeclare("reminders", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	c.Declare("orders.dead", nil)
	c.Declare("orders.created", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders.dead"})
	c.Bind("orders.created", "shop", "order.created")
	for i, name := range []string{"payments.capture", "emails.outbound", "search.index"} {
		members[i].Dial().Declare(name, amqp.Table{"x-queue-type": "quorum"})
		c.Bind(name, "shop", name+".#")
	}
	for i := range 30_000 {
		c.Must(c.Publish("shop", "order.created", false, false, order(i)))
	}
	c.Send("reminders", "cart", amqp.Publishing{Body: order(1).Body, Headers: amqp.Table{"x-delay": 3_600_000}})
	for range 12 {
		c.Must(c.Take("orders.created").Reject(false))
	}
	api.Put("/api/policies/%2F/orders-mirrored", object{"pattern": `^orders\.created`, "apply-to": "queues", "definition": object{"ha-mode": "all", "ha-sync-batch-size": 200}})
	api.Put("/api/operator-policies/%2F/cap", object{"pattern": `^emails\.`, "apply-to": "queues", "definition": object{"max-length": 1000000}})
	api.Put("/api/vhosts/staging", object{"description": "Release candidates", "default_queue_type": "quorum"})
	api.Put("/api/users/checkout", object{"password": "p", "tags": ""})
	api.Put("/api/users/dashboards", object{"password": "p", "tags": "monitoring"})
	api.Put("/api/permissions/%2F/checkout", object{"configure": "", "write": "^shop$", "read": `^orders\.`})
}

// trade publishes in waves to a queue whose consumer works at a steady pace, until the test ends.
func trade(t *testing.T, m *node.Member, queue string, perTick int) {
	publisher, consumer := m.Dial(), m.Dial()
	consumer.Must(consumer.Qos(200, 0, false))
	deliveries := consumer.Subscribe(queue, "worker-1", nil)
	var trader sync.WaitGroup
	t.Cleanup(trader.Wait)
	trader.Go(func() {
		ticks := time.Tick(100 * time.Millisecond)
		for tick := 0.0; t.Context().Err() == nil; tick++ {
			<-ticks
			for i := range int(float64(perTick) * (1.1 + 0.6*math.Sin(tick/35))) {
				_ = publisher.Publish("shop", queue, false, false, order(i))
			}
			for range perTick {
				select {
				case delivery := <-deliveries:
					_ = delivery.Ack(false)
				case <-time.After(time.Millisecond):
				}
			}
		}
	})
}

// inspect checks what every page must get right, in both themes.
func (b *tab) inspect(name string) {
	b.t.Helper()
	for _, theme := range []string{"dark", "light"} {
		evaluate[chromedp.Void](b, "document.documentElement.dataset.theme = "+quote(theme))
		if screenshots == "" {
			continue
		}
		image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		if err == nil {
			err = os.WriteFile(filepath.Join(screenshots, name+"-"+theme+".png"), image, 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
	for fault, script := range map[string]string{
		"an error":              `document.querySelector('[data-key=failure]')`,
		"a missing value":       `/undefined|NaN|\[object/.test(document.body.innerText)`,
		"sideways scrolling":    `[document.documentElement, ...document.querySelectorAll('.scroll')].some((e) => e.scrollWidth > e.clientWidth)`,
		"an unlabelled control": `[...document.querySelectorAll('input, select, textarea')].some((e) => !e.ariaLabel && !e.labels.length)`,
	} {
		if evaluate[bool](b, "Boolean("+script+")") {
			b.t.Errorf("%s has %s", name, fault)
		}
	}
}

func TestEveryPage(t *testing.T) {
	members := formCluster(t, 60_000)
	openShop(members)
	trade(t, members[0], "payments.capture", 60)
	trade(t, members[1], "emails.outbound", 25)
	b := loggedIn(t, members[0].Node)
	awaitHistory := func(samples int) {
		for seen := 0; screenshots != "" && seen <= samples; seen++ {
			b.await(fmt.Sprint("document.querySelector('polyline').points.length > ", seen))
		}
	}
	awaitHistory(14)
	b.inspect("overview")
	for _, page := range []string{"queues", "exchanges", "connections", "channels"} {
		b.visit(page)
		b.await(`/[1-9][\d.]*( \w+)?\/s/.test(document.querySelector('tbody').innerText)`)
		b.inspect(page)
	}
	for _, page := range []string{"policies", "users", "vhosts"} {
		b.visit(page)
		b.inspect(page)
	}
	b.visit(about("exchange", "shop"))
	awaitHistory(2)
	b.inspect("exchange")
	b.visit(about("queue", "payments.capture"))
	awaitHistory(3)
	b.inspect("queue")
	b.visit(about("queue", "orders.created"))
	b.press("Sync")
	b.sees(" left")
	b.inspect("sync")
	b.visit(about("messages", "reminders") + "&kind=exchange")
	b.inspect("delayed")
	b.visit(about("messages", "orders.dead"))
	b.tick("Select message 3")
	b.inspect("messages")
	b.press("View message 3")
	b.sees("Properties")
	b.inspect("message")
	b.press("Edit and republish")
	b.inspect("republish")
	b.press("Cancel")
	b.press("Log out")
	b.sees("Log in to Warren")
	b.inspect("login")
}

// BenchmarkQueueList times from following a link to the list of 10,000 queues until its rows are laid out.
func BenchmarkQueueList(bench *testing.B) {
	n := node.Start(bench, node.Options{})
	var queues []object
	for i := range 10_000 {
		queues = append(queues, object{"vhost": "/", "name": fmt.Sprint("queue-", i), "durable": true})
	}
	client.API{T: bench, URL: n.HTTPURL()}.Succeed("POST", "/api/definitions", object{"queues": queues})
	b := loggedIn(bench, n)
	for name, query := range map[string]string{"first": "", "middle": "page=100", "filtered": "filter=queue-7", "sorted": "sort=messages_ready"} {
		bench.Run(name, func(bench *testing.B) {
			b := &tab{bench, b.ctx, b.origin}
			for i := 0; bench.Loop(); i++ {
				b.visit(fmt.Sprint("queues?", query, "&visit=", i))
				b.sees("10,000 queues")
			}
		})
	}
}
