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
	"github.com/chromedp/chromedp/kb"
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
	members[2].Dial().Declare("thumbnails", nil)
	c.Declare("events", amqp.Table{"x-queue-type": "stream"})
	c.Bind("events", "shop", "order.#")
	c.Must(c.Qos(10, 0, false))
	c.Subscribe("events", "analytics", amqp.Table{"x-stream-offset": "first"})
	for i := range 30_000 {
		c.Must(c.Publish("shop", "order.created", false, false, order(i)))
	}
	c.Send("reminders", "cart", amqp.Publishing{Body: order(1).Body, Headers: amqp.Table{"x-delay": 3_600_000}})
	for range 12 {
		c.Must(c.Take("orders.created").Reject(false))
	}
	api.Put("/api/policies/%2F/orders-mirrored", object{"pattern": `^orders\.created`, "apply-to": "queues", "definition": object{"ha-mode": "all", "ha-sync-batch-size": 200}})
	api.Put("/api/operator-policies/%2F/cap", object{"pattern": `^emails\.`, "apply-to": "queues", "definition": object{"max-length": 1000000}})
	api.Put("/api/parameters/shovel/%2F/reindex", object{"value": object{"src-uri": "amqp://", "src-queue": "search.index", "dest-uri": "amqp://", "dest-exchange": "amq.fanout"}})
	api.Put("/api/vhosts/staging", object{"description": "Release candidates", "default_queue_type": "quorum"})
	api.Put("/api/users/checkout", object{"password": "p", "tags": ""})
	api.Put("/api/users/dashboards", object{"password": "p", "tags": "monitoring"})
	api.Put("/api/permissions/%2F/checkout", object{"configure": "", "write": "^shop$", "read": `^orders\.`})
}

// trade publishes in waves to a queue whose consumer works at a steady pace, until the test ends. It names the consumer's connection.
func trade(t *testing.T, m *node.Member, queue string, perTick int) (connection string) {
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
	return consumer.Conn.LocalAddr().String() + " -> " + m.Address("amqp")
}

// viewports are a desktop's and a phone's.
var viewports = map[string][2]int64{"desktop": {1360, 860}, "phone": {390, 844}}

// faults are what no page may have, at any width.
var faults = map[string]string{
	"an error":           `document.querySelector('[data-key=failure]')`,
	"a missing value":    `/undefined|NaN|\[object/.test(document.body.innerText)`,
	"sideways scrolling": `[document.documentElement, ...document.querySelectorAll('.scroll, dialog')].some((e) => e.scrollWidth > e.clientWidth)`,
	"a clipped control": `[...document.querySelectorAll('main :is(button, input, select, .button), dialog :is(button, input, select)')].some((e) =>
		e.getBoundingClientRect().right > (e.closest('.card, dialog') ?? document.body).getBoundingClientRect().right + 1)`,
}

const axeFindings = `axe.run(document, { resultTypes: ['violations'] }).then(({ violations }) => {
	globalThis.findings = violations.filter((v) => ['serious', 'critical'].includes(v.impact)).map((v) => v.id + ': ' + v.nodes[0].html + v.nodes[0].failureSummary) })`

// inspect checks what every page must get right, in both themes and at both widths.
func (b *tab) inspect(name string) {
	b.t.Helper()
	if !evaluate[bool](b, "'axe' in globalThis") {
		source, err := os.ReadFile("testdata/node_modules/axe-core/axe.min.js")
		if err != nil {
			b.t.Fatal(err)
		}
		evaluate[chromedp.Void](b, string(source)+"; undefined")
	}
	for _, look := range [][2]string{{"phone", "dark"}, {"phone", "light"}, {"desktop", "dark"}, {"desktop", "light"}} {
		size, title := viewports[look[0]], name+"-"+look[0]+"-"+look[1]
		b.do(chromedp.EmulateViewport(size[0], size[1]))
		evaluate[chromedp.Void](b, "document.documentElement.dataset.theme = "+quote(look[1]))
		for fault, script := range faults {
			if evaluate[bool](b, "Boolean("+script+")") {
				b.t.Errorf("%s has %s", title, fault)
			}
		}
		b.saveScreenshot(title)
		// Between them, two of the looks have each layout and each set of colours.
		if (look[0] == "phone") == (look[1] == "dark") {
			evaluate[chromedp.Void](b, "globalThis.findings = undefined; void "+axeFindings)
			b.await("globalThis.findings")
			client.Equal(b.t, "what axe-core finds in "+title, evaluate[[]string](b, "findings"), []string{})
		}
	}
}

func (b *tab) saveScreenshot(title string) {
	if screenshots == "" {
		return
	}
	capture := chromedp.FullScreenshot(100)
	if evaluate[bool](b, "Boolean(document.querySelector('dialog'))") {
		capture = chromedp.CaptureScreenshot()
	}
	image, err := chromedp.Run(b.ctx, capture)
	if err == nil {
		err = os.WriteFile(filepath.Join(screenshots, title+".png"), image, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

// tour inspects every page.
func (b *tab) tour(prefix, connection string) {
	for _, stop := range [][2]string{
		{"overview", "overview"}, {"node", "node?name=warren-3"}, {"queues", "queues"}, {"queue", about("queue", "payments.capture")},
		{"stream", about("queue", "events")}, {"single", about("queue", "thumbnails")}, {"messages", about("messages", "orders.dead")},
		{"delayed", about("messages", "reminders") + "&kind=exchange"}, {"exchanges", "exchanges"}, {"exchange", about("exchange", "shop")},
		{"connections", "connections"}, {"connection", about("connection", connection)}, {"channels", "channels"}, {"channel", about("channel", connection+" (1)")},
		{"links", "links"}, {"policies", "policies"}, {"users", "users"}, {"vhosts", "vhosts"}, {"definitions", "definitions"}, {"audit", "audit"},
	} {
		b.visit(stop[1])
		if stop[0] == "exchange" {
			b.enter("Routing key to try", "order.created"+kb.Enter)
			b.sees("It would reach")
		}
		b.inspect(prefix + stop[0])
	}
}

func TestEveryPage(t *testing.T) {
	members := formCluster(t, 60_000)
	openShop(members)
	connection := trade(t, members[0], "payments.capture", 60)
	trade(t, members[1], "emails.outbound", 25)
	b := loggedIn(t, members[0].Node)
	for seen := 0; screenshots != "" && seen <= 20; seen++ {
		b.await(fmt.Sprint("document.querySelector('polyline').points.length > ", seen))
	}
	b.tour("", connection)
	for _, dialog := range [][]string{
		{"purge", about("queue", "orders.created"), "Purge"}, {"publish", about("queue", "orders.created"), "Publish", "Add header"},
		{"declare", "queues", "Declare queue", "Add setting"}, {"columns", "queues", "Columns"}, {"policy", "policies", "Edit orders-mirrored"},
		{"shovel", "links", "Add shovel"}, {"user", "users", "Edit dashboards"}, {"drain", "node?name=warren-2", "Drain"},
		{"message", about("messages", "orders.dead"), "View message 3"}, {"republish", about("messages", "orders.dead"), "View message 3", "Edit and republish"},
	} {
		b.visit(dialog[1])
		for _, button := range dialog[2:] {
			b.press(button)
			b.await("document.querySelector('dialog[open]')")
		}
		b.inspect("dialog-" + dialog[0])
		b.do(chromedp.KeyEvent(kb.Escape))
		b.visit("definitions")
	}
	members[2].Kill()
	b.visit("overview")
	b.sees("1 node is down", "1 queue is down")
	b.tour("down-", connection)
	b.press("Log out")
	b.sees("Log in to Warren")
	b.inspect("login")
}

// BenchmarkPages times from following a link until its page is laid out, with 10,000 queues.
func BenchmarkPages(bench *testing.B) {
	n := node.Start(bench, node.Options{})
	var queues []object
	for i := range 10_000 {
		queues = append(queues, object{"vhost": "/", "name": fmt.Sprint("queue-", i), "durable": true})
	}
	client.API{T: bench, URL: n.HTTPURL()}.Succeed("POST", "/api/definitions", object{"queues": queues})
	b := loggedIn(bench, n)
	for name, query := range map[string]string{
		"first": "queues?", "middle": "queues?page=100", "filtered": "queues?filter=queue-7", "sorted": "queues?sort=messages_ready",
		"overview": "overview?", "queue": about("queue", "queue-7"), "vhosts": "vhosts?",
	} {
		bench.Run(name, func(bench *testing.B) {
			b := &tab{bench, b.ctx, b.origin}
			for i := 0; bench.Loop(); i++ {
				b.visit(fmt.Sprint(query, "&visit=", i))
				evaluate[int](b, "document.body.offsetHeight")
			}
		})
	}
}
