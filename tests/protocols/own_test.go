package protocols

import (
	"bytes"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	amqp "github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/streamproto/wire"
	"github.com/warrenmq/warren/tests/internal/client"
)

// ownChecks are of what RabbitMQ 4.2.5 does not have.
var ownChecks = checks{
	"order by group-id": orderByGroupID, "a delay": delayByAnnotation, "deduplication by ID": deduplicateByID, "back-off": releasedBacksOff,
	"browsing and moving": browseAndMove, "history": replayHistory, "the API": showsInTheAPI,
}

func orderByGroupID(b *target) {
	s, queue, messages := b.session(nil), b.declare("quorum", amqp091.Table{"x-group-by": "group-id"}), texts("ann pays", "ann ships", "bob pays")
	for _, m := range messages {
		m.Properties = &amqp.MessageProperties{GroupID: new(string(m.GetData()[:3]))}
	}
	b.fill(s, queue, messages...)
	r := b.receiver(s, queue, &amqp.ReceiverOptions{Credit: 10})
	b.must(r.AcceptMessage(b.ctx, b.expect(r, "ann pays", "bob pays")[0]))
	b.expect(r, "ann ships")
}

func delayByAnnotation(b *target) {
	s, queue, messages := b.session(nil), b.declare("quorum", nil), texts("later", "now")
	messages[0].Annotations = amqp.Annotations{"x-opt-delivery-time": time.Now().Add(time.Hour)}
	b.fill(s, queue, messages...)
	r := b.receiver(s, queue, &amqp.ReceiverOptions{Credit: 10})
	b.expect(r, "now")
	b.api().Succeed(http.MethodPost, client.Path("messages", "/", queue, "release"), client.Object{"all": true})
	b.expect(r, "later")
}

func deduplicateByID(b *target) {
	queue, messages := b.declare("quorum", amqp091.Table{"x-message-deduplication": true, "x-deduplicate-by": "message_id"}), texts("1", "again", "2")
	for i, id := range []string{"a", "a", "b"} {
		messages[i].Properties = &amqp.MessageProperties{MessageID: id}
	}
	b.fill(b.session(nil), queue, messages...)
	b.old().Send("", queue, amqp091.Publishing{MessageId: "b"})
	b.old().Holds(queue, "1", "2")
}

func releasedBacksOff(b *target) {
	s, queue := b.session(nil), b.declare("quorum", amqp091.Table{"x-delayed-retry-min": 3_600_000})
	b.fill(s, queue, texts("bounces")...)
	r := b.receiver(s, queue, nil)
	b.must(r.ReleaseMessage(b.ctx, b.expect(r, "bounces")[0]))
	b.fill(s, queue, texts("arrives")...)
	b.expect(r, "arrives")
}

// particular has what AMQP 0-9-1 has no place for.
func particular() *amqp.Message {
	return &amqp.Message{
		Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Properties: &amqp.MessageProperties{MessageID: uint64(7), GroupSequence: new(uint32(3))},
		ApplicationProperties: map[string]any{"id": amqp.UUID{1}}, Data: [][]byte{[]byte("one"), []byte("two")}, Footer: amqp.Annotations{"x-sum": "abc"},
	}
}

func (b *target) expectParticular(queue string, options *amqp.ReceiverOptions) {
	b.Helper()
	r := b.receiver(b.session(nil), queue, options)
	got, want := b.expect(r, "one")[0], particular()
	client.Equal(b, "the message in "+queue, []any{got.Properties, got.ApplicationProperties, got.Data, got.Footer}, []any{want.Properties, want.ApplicationProperties, want.Data, want.Footer})
	b.must(r.AcceptMessage(b.ctx, got))
	b.must(r.Close(b.ctx))
}

func browseAndMove(b *target) {
	queue, other := b.declare("quorum", nil), b.declare("classic", nil)
	b.fill(b.session(nil), queue, particular())
	page := b.api().Succeed(http.MethodGet, client.Path("messages", "/", queue)+"?search=onetwo", nil)
	if !bytes.Contains(page, []byte(`"protocol":"AMQP 1.0"`)) || !bytes.Contains(page, []byte(`"payload":"onetwo"`)) {
		b.Errorf("the browser shows %s", page)
	}
	b.api().Succeed(http.MethodPost, client.Path("messages", "/", queue, "move"), client.Object{"all": true, "queue": other})
	b.expectParticular(other, nil)
}

func replayHistory(b *target) {
	queue := b.declare("quorum", amqp091.Table{"x-keep-acked": "1h"})
	b.fill(b.session(nil), queue, particular())
	b.expectParticular(queue, nil)
	client.Eventually(b, "the message to enter the history", func() bool {
		return b.api().Get(client.Path("messages", "/", queue) + "?history=true")["total"] == 1.0
	})
	b.api().Succeed(http.MethodPost, client.Path("messages", "/", queue, "replay"), client.Object{"all": true})
	b.expectParticular(queue, nil)
}

func showsInTheAPI(b *target) {
	queue, stream := b.declare("classic", nil), b.declare("stream", nil)
	s, raw := b.session(&amqp.ConnOptions{ContainerID: queue}), b.rawStream()
	b.send(ok(s.NewSender(b.ctx, "/queues/"+queue, nil))(b), texts("x")[0])
	b.expect(b.receiver(s, queue, nil), "x")
	b.must(raw.Declare(stream, "named"))
	b.must(raw.Subscribe(stream, 0, 1))
	raw.Publish(1, data("x"))
	raw.Flush()
	client.Receive(b, raw.messages)

	// Another node is asked, if there is one.
	shows := func(path string, parts ...string) {
		b.Helper()
		client.Await(b, path, func() (string, bool) {
			_, body := client.API{T: b.T, URL: b.home.http}.Do(http.MethodGet, path, nil)
			return string(body), !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(string(body), part) })
		})
	}
	shows("/api/connections", `"protocol":"AMQP 1-0"`, `"protocol":"stream"`, `"container_id":"`+queue)
	connections := b.api().List("/api/connections")
	own := connections[slices.IndexFunc(connections, func(c client.Object) bool { return c["container_id"] == queue })]
	shows(client.Path("connections", own["name"].(string), "sessions"), `"target_address":"/queues/`+queue, `"source_address":"/queues/`+queue)
	shows(client.Path("stream", "publishers", "/", stream), `"reference":"named","published":1,"confirmed":1`)
	shows(client.Path("stream", "consumers", "/"), stream, `"consumed":1,"offset":0,"offset_lag":0`)
	idle := b.rawStream()
	ok(idle.Call(wire.Subscribe, wire.Fields{}.U8(0).Text(stream).U16(wire.AtFirst).U16(1)))(b)
	client.Receive(b, idle.messages)
	idle.Send(wire.Credit, wire.Fields{}.U8(0).U16(math.MaxUint16)) // That is -1, and takes back what the client gave.
	ok(idle.Call(wire.StreamStats, wire.Fields{}.Text(stream)))(b)
	raw.Publish(2, data("y"))
	raw.Flush()
	shows(client.Path("stream", "consumers", "/"), `"consumed":1,"offset":0,"offset_lag":1`, `"consumed":2,"offset":1,"offset_lag":0`)
	for _, series := range []string{`publishers{protocol="amqp10"}`, `consumers{protocol="amqp10"}`, `publishers{protocol="stream"}`, `consumers{protocol="stream"}`} {
		client.Eventually(b, series, func() bool {
			metrics := string(b.api().Succeed(http.MethodGet, "/metrics", nil))
			return strings.Contains(metrics, series) && !strings.Contains(metrics, series+" 0\n")
		})
	}
}
