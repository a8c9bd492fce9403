//go:build external

package browser

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

func TestHeadersKeepTheirValuesAndTypes(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil)
	s.show("queue", "orders")
	s.open("Publish", "Payload", "typed", "Properties (JSON)", `{"contentType": "text/plain"}`)
	s.press("Publish")
	s.sees(`no property "contentType"`)
	s.enter("Properties (JSON)", `{"content_type": "text/plain"}`)
	s.press("Add header")
	s.do(chromedp.KeyEvent("id"))
	s.choose("Type", "int32")
	s.enter("Value", "9007199254740993")
	s.press("Publish")
	s.sees(`"id" cannot hold "9007199254740993"`)
	s.choose("Type", "int64")
	s.confirm("Publish")
	published := s.c.Holds("orders", "typed")[0]
	client.Equal(t, "what was published", []any{published.Headers["id"], published.ContentType}, []any{int64(9007199254740993), "text/plain"})

	headers := amqp.Table{
		"id": int64(9007199254740993), "small": int16(7), "edited": int32(1), "whole": 2.0, "single": float32(0.1), "raw": []byte{0xff, '\r'},
		"at": time.Unix(1000, 0), "price": amqp.Decimal{Scale: 2, Value: 150}, "lines": "a\r\nb", "nested": amqp.Table{"n": int8(1), "list": []any{int16(2)}},
	}
	s.c.Send("", "orders", amqp.Publishing{Headers: headers, Body: []byte("one\r\ntwo\rthree\nfour\r\n")})
	s.failOver()
	s.show("messages", "orders")
	s.press("View message 1")
	s.sees("int64", "9007199254740993")
	s.open("Edit and republish", "Value of edited", "2")
	s.focus("Payload")
	evaluate[chromedp.Void](s.tab, `document.activeElement.value = document.activeElement.value.replace('one', 'ONE\nnew').replace('four', 'FOUR')`)
	s.confirm("Republish")
	headers["edited"] = int32(2)
	client.Equal(t, "the headers", s.c.Holds("orders", "ONE\r\nnew\r\ntwo\rthree\nFOUR\r\n")[0].Headers, headers)
}

func TestReturnAllEndsThoughTheMessagesDieAgain(t *testing.T) {
	s := newShop(t)
	const many = 20_000
	s.declare("dead", nil)
	arguments := deadLettersTo("dead")
	arguments["x-message-ttl"] = 0
	s.declare("work", arguments)
	for range many {
		s.c.Must(s.c.Publish("", "work", false, false, client.Text("fails")))
	}
	s.c.AwaitReady("dead", many)
	s.show("messages", "dead")
	s.sees("Died in", "work expired")
	s.open("Return all…")
	s.sees("Return 20,000 messages?", "Virtual host shop")
	s.confirm("Return")
	s.sees("20,000 messages returned.")
	s.c.AwaitReady("dead", many)
}

func TestAFixedDeadLetterGoesWhereItDied(t *testing.T) {
	s := newShop(t)
	s.declare("dead", nil)
	s.declare("work", deadLettersTo("dead"))
	s.c.Bind("work", "amq.topic", "order.*")
	s.c.Send("amq.topic", "order.paid", client.Text("broken"))
	s.c.Must(s.c.Take("work").Reject(false))
	s.c.AwaitReady("dead", 1)
	s.show("messages", "dead")
	s.press("View message 1")
	s.open("Edit and republish", "Payload", "mended")
	s.failOver()
	s.confirm("Republish")
	mended := s.c.Holds("work", "mended")[0]
	client.Equal(t, "its exchange and key", mended.Exchange+" "+mended.RoutingKey, "amq.topic order.paid")
	s.c.Holds("dead")
}

func TestAMoveCountsTrulyAndDropsNothing(t *testing.T) {
	s := newShop(t)
	s.declare("source", nil, "1", "2", "3")
	s.declare("roomy", nil)
	s.declare("small", amqp.Table{"x-max-length": 1})
	s.c.Bind("roomy", "amq.fanout", "")
	s.c.Bind("small", "amq.fanout", "")
	s.show("messages", "source")
	s.submit("Move all…", "Move", "To", "an e", "Named", "amq.fanout")
	s.sees("1 message moved. 2 messages stayed")
	s.failOver()
	s.open("Move all…", "To", "an e", "Named", "amq.fanout")
	s.refused("Move", "2 messages stayed")
	s.c.Holds("roomy", "1", "2", "3")
	s.c.Holds("small", "1")
	s.c.Holds("source", "2", "3")
}

func TestTicksOutlastPagingButNotTheirQueue(t *testing.T) {
	s := newShop(t)
	bodies := numbered(60, 0)
	s.declare("orders", nil, bodies...)
	s.show("messages", "orders")
	s.tick("Select message 1")
	s.press("Next")
	s.tick("Select message 60")
	s.sees("2 messages selected")
	s.open("Delete all…")
	s.sees("Delete 60 messages?")
	s.confirm("Cancel")
	s.open("Delete")
	s.sees("Delete 2 messages?")
	s.failOver()
	s.confirm("Delete")
	s.sees("0 messages selected")
	s.tick("Select message 50")
	s.c.Holds("orders", bodies[1:59]...)

	s.api.Delete("/api/queues/shop/orders")
	s.c.Declare("orders", nil)
	s.c.Fill("orders", bodies...)
	s.open("Delete")
	s.refused("Delete", "changed or replaced")
	s.sees("0 messages selected")
	s.c.Holds("orders", bodies...)
}

func TestASearchGoesOnAndFindsNumbers(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil, numbered(3, 0)...)
	s.c.Send("", "orders", amqp.Publishing{Body: []byte("needle"), Headers: amqp.Table{"order": int32(48151623)}})
	s.failOver()
	s.show("messages", "orders")
	// The node is made to pause after the first message, as it does after half a second of a long queue, and to wait there.
	evaluate[chromedp.Void](s.tab, `{ const real = fetch, gate = new Promise((open) => { globalThis.goOn = open });
		globalThis.fetch = async (url, options) => {
			if (!url.includes('search=')) return real(url, options);
			if (url.includes('cursor=')) return gate.then(() => real(url, options));
			const first = await real(url.replace(/search=\d+/, '').replace('count=50', 'count=1'), options);
			return Response.json({ ...await first.json(), messages: [] }, { headers: { ETag: first.headers.get('ETag') } });
		} }`)
	s.enter("Search messages", "48151623"+kb.Enter)
	s.sees("Searching…", "0 found in 1 searched, of 4")
	evaluate[chromedp.Void](s.tab, "goOn()")
	s.sees("needle", "1 found in 4 searched")
}

func TestWaitingMessagesAreInDueOrder(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil)
	s.c.Must(s.c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "topic"}))
	for _, hours := range []int{3, 1, 2} {
		body := []byte(fmt.Sprint("in-", hours))
		s.c.Send("later", "k", amqp.Publishing{Body: body, Headers: amqp.Table{"x-delay": hours * 3_600_000}})
		s.c.Send("", "orders", amqp.Publishing{Body: body, Headers: amqp.Table{"x-opt-delivery-delay": hours * 3_600_000}})
	}
	s.failOver()
	for _, page := range []string{aboutIn("shop", "messages", "later") + "&kind=exchange", aboutIn("shop", "messages", "orders") + "&show=waiting"} {
		s.visit(page)
		s.await(`document.querySelector('tbody').innerText.match(/in-\d/g).join() === 'in-1,in-2,in-3'`)
	}
	s.tick("Select message 2")
	s.submit("Release", "Release")
	s.c.Holds("orders", "in-2")
}

func TestHistoryIsReplayedAndErased(t *testing.T) {
	s := newShop(t)
	s.declare("orders", amqp.Table{"x-keep-acked": "1D"}, "apple", "pear", "apricot")
	s.c.Drain("orders")
	s.show("queue", "orders")
	s.sees("In the history 3")
	s.failOver()
	s.press("3")
	s.enter("Search messages", "ap"+kb.Enter)
	s.awaitRows(2)
	s.open("Replay all…")
	s.sees("Replay 2 messages?")
	s.confirm("Replay")
	s.c.AwaitReady("orders", 2)
	s.tick("Select message 1")
	s.submit("Erase", "Erase")
	client.Equal(t, "the history", s.api.Get("/api/queues/shop/orders")["messages_history"], any(2.0))
	s.c.Holds("orders", "apple", "apricot")
}

func TestAStreamShowsItsReadersAndSeeksByTime(t *testing.T) {
	s := newShop(t)
	s.declare("events", amqp.Table{"x-queue-type": "stream"}, "early-1", "early-2")
	s.declare("work", nil)
	moment := time.Now().Truncate(time.Second).Add(time.Second)
	client.Eventually(t, "the next second", func() bool { return time.Now().After(moment) })
	s.c.Fill("events", "late")
	s.c.Must(s.c.Qos(1, 0, false))
	reading := s.c.Subscribe("events", "audit", amqp.Table{"x-stream-offset": "first", "x-stream-automatic-offset-tracking": true})
	s.c.Must(client.Receive(t, reading).Ack(false))
	client.Receive(t, reading)
	s.c.Must(s.c.Cancel("audit", false))
	s.show("queue", "events")
	s.sees("audit stored position warren-1 1 2")
	s.failOver()
	s.submit("Forget audit", "Remove")
	s.sees("No readers.")
	s.press("Browse messages")
	s.focus("Arrived since")
	evaluate[chromedp.Void](s.tab, "document.activeElement.value = "+quote(moment.Format("2006-01-02T15:04:05")))
	s.press("Seek")
	s.awaitRows(1)
	s.submit("Replay all…", "Replay", "To the queue", "work")
	s.c.Holds("work", "late")
}
