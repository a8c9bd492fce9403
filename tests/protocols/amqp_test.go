package protocols

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	amqp "github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

var amqpChecks = checks{
	"outcomes of a publish": publishOutcomes, "outcomes of a delivery": deliveryOutcomes, "anonymous target": anonymousTarget,
	"credit and drain": creditAndDrain, "many messages": manyMessages, "large messages": largeMessages, "settled links": settledLinks,
	"dynamic queue": dynamicQueue, "refusals": refusals, "virtual hosts": virtualHosts, "headers exchange": headersExchange,
	"expiry": expiry, "stream offsets": streamOffsets, "stream filters": streamFilters, "old addresses": oldAddresses, "deleted queue": deletedQueue,
}

func publishOutcomes(b *target) {
	s := b.session(nil)
	queue := b.declare("classic", amqp091.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	b.old().Bind(queue, "amq.direct", "a b/"+queue)
	bound := ok(s.NewSender(b.ctx, "/exchanges/amq.direct/a%20b%2F"+queue, nil))(b)
	unbound := ok(s.NewSender(b.ctx, "/exchanges/amq.direct/nowhere", nil))(b)
	var outcomes []string
	for _, sender := range []*amqp.Sender{bound, unbound, bound} {
		outcomes = append(outcomes, reflect.TypeOf(b.send(sender, texts("x")[0])).Elem().Name())
	}
	client.Equal(b, "the outcomes", outcomes, []string{"StateAccepted", "StateReleased", "StateRejected"})
	m := b.expect(b.receiver(s, queue, nil), "x")[0]
	client.Equal(b, "the route", []any{m.Annotations["x-exchange"], m.Annotations["x-routing-key"]}, []any{"amq.direct", "a b/" + queue})
}

func deliveryOutcomes(b *target) {
	s, dead := b.session(nil), b.declare("quorum", nil)
	queue := b.declare("quorum", amqp091.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
	b.fill(s, queue, texts("first")...)
	r := b.receiver(s, queue, nil)
	type state struct {
		First bool
		Count uint32
		Note  any
	}
	next := func(want state) *amqp.Message {
		b.Helper()
		m := b.expect(r, "first")[0]
		client.Equal(b, "the delivery", state{m.Header.FirstAcquirer, m.Header.DeliveryCount, m.Annotations["x-opt-note"]}, want)
		return m
	}
	b.must(r.ReleaseMessage(b.ctx, next(state{First: true})))
	b.must(r.ModifyMessage(b.ctx, next(state{}), &amqp.ModifyMessageOptions{DeliveryFailed: true, Annotations: amqp.Annotations{"x-opt-note": "again"}}))
	b.must(r.ModifyMessage(b.ctx, next(state{Count: 1, Note: "again"}), &amqp.ModifyMessageOptions{UndeliverableHere: true, Annotations: amqp.Annotations{"x-opt-why": "bad"}}))
	b.fill(s, queue, texts("second", "third", "fourth")...)
	b.must(r.RejectMessage(b.ctx, b.expect(r, "second")[0], nil))
	b.must(r.AcceptMessage(b.ctx, b.expect(r, "third")[0]))
	b.expect(r, "fourth")
	b.must(r.Close(b.ctx))
	b.expect(b.receiver(s, queue, nil), "fourth")

	letters := b.expect(b.receiver(s, dead, &amqp.ReceiverOptions{Credit: 2}), "first", "second")
	notes := letters[0].Annotations
	client.Equal(b, "the letter's annotations", []any{notes["x-opt-note"], notes["x-opt-why"], notes["x-first-death-reason"], notes["x-last-death-queue"]},
		[]any{"again", "bad", "rejected", queue})
}

func anonymousTarget(b *target) {
	s, queue := b.session(nil), b.declare("classic", nil)
	anonymous := ok(s.NewSender(b.ctx, "", nil))(b)
	to := func(address string) amqp.DeliveryState {
		return b.send(anonymous, &amqp.Message{Properties: &amqp.MessageProperties{To: &address}, Data: [][]byte{[]byte(address)}})
	}
	for address, condition := range map[string]amqp.ErrCond{"/exchanges/missing": amqp.ErrCondNotFound, "nonsense": amqp.ErrCondPreconditionFailed} {
		if rejection, is := to(address).(*amqp.StateRejected); !is || rejection.Error.Condition != condition {
			b.Errorf("to %s: got %v, want %s", address, rejection, condition)
		}
	}
	client.Equal[amqp.DeliveryState](b, "to a missing queue", to("/queues/missing"), &amqp.StateReleased{})
	client.Equal[amqp.DeliveryState](b, "to the queue", to("/queues/"+queue), &amqp.StateAccepted{})
	b.expect(b.receiver(s, queue, nil), "/queues/"+queue)
}

func creditAndDrain(b *target) {
	for _, kind := range []string{"classic", "quorum", "stream"} {
		s, queue := b.session(nil), b.declare(kind, nil)
		options := &amqp.ReceiverOptions{Credit: -1}
		if kind == "stream" {
			options.Filters = fromOffset("first")
		}
		b.fill(s, queue, texts("1", "2", "3", "4", "5")...)
		r := b.receiver(s, queue, options)
		b.must(r.IssueCredit(2))
		b.expect(r, "1", "2")
		if kind != "stream" {
			b.old().AwaitReady(queue, 3)
		}
		b.must(r.IssueCredit(10))
		b.expect(r, "3")
		b.must(r.DrainCredit(b.ctx, nil))
		b.expect(r, "4", "5")
		b.fill(s, queue, texts("6")...)
		if kind != "stream" {
			b.old().AwaitReady(queue, 1) // The drain has used the credit up.
		}
		b.must(r.IssueCredit(1))
		b.expect(r, "6")
	}
}

// There are more than a link's first credit, and a session's first window.
func manyMessages(b *target) {
	const count = 20_000
	s, queue := b.session(nil), b.declare("quorum", nil)
	sender, r := ok(s.NewSender(b.ctx, "/queues/"+queue, nil))(b), b.receiver(b.session(nil), queue, &amqp.ReceiverOptions{Credit: 500})
	var receipts []amqp.SendReceipt
	for i := range count {
		receipts = append(receipts, ok(sender.SendWithReceipt(b.ctx, texts(strconv.Itoa(i))[0], nil))(b))
	}
	for i, receipt := range receipts {
		client.Equal[amqp.DeliveryState](b, "the outcome", ok(receipt.Wait(b.ctx))(b), &amqp.StateAccepted{})
		b.must(r.AcceptMessage(b.ctx, b.expect(r, strconv.Itoa(i))[0]))
	}
	b.must(r.Close(b.ctx))
	b.old().AwaitReady(queue, 0)
}

func largeMessages(b *target) {
	footer := amqp.Annotations{"x-sum": "abc"}
	messages := []*amqp.Message{
		{Data: [][]byte{noise(200_000)}}, {Data: [][]byte{noise(3 << 20)}}, {Value: noise(700_000)},
		{Data: [][]byte{noise(300_000), noise(10), noise(600_000)}, Footer: footer}, {Data: [][]byte{noise(10), noise(400_000)}},
	}
	for _, frameBytes := range []uint32{512, 65536} {
		s, queue := b.session(&amqp.ConnOptions{MaxFrameSize: frameBytes}), b.declare("classic", nil)
		b.fill(s, queue, messages...)
		b.fill(s, queue, messages[3])
		r := b.receiver(s, queue, &amqp.ReceiverOptions{Credit: -1})
		b.must(r.IssueCredit(uint32(len(messages))))
		for i, want := range messages {
			got := ok(r.Receive(b.ctx, nil))(b)
			if !reflect.DeepEqual([]any{got.Data, got.Value, got.Footer}, []any{want.Data, want.Value, want.Footer}) {
				b.Errorf("with frames of %d bytes, message %d has changed", frameBytes, i)
			}
		}
		if !bytes.Equal(b.old().Take(queue).Body, bytes.Join(messages[3].Data, nil)) {
			b.Error("AMQP 0-9-1 does not get the data sections joined")
		}
	}
}

func settledLinks(b *target) {
	s, queue := b.session(nil), b.declare("classic", nil)
	sender := ok(s.NewSender(b.ctx, "/queues/"+queue, &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeSettled.Ptr()}))(b)
	r := b.receiver(s, queue, &amqp.ReceiverOptions{Credit: 1000, RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr()})
	for i := range 1000 {
		b.must(sender.Send(b.ctx, texts(strconv.Itoa(i))[0], nil))
	}
	for i := range 1000 {
		b.expect(r, strconv.Itoa(i))
	}
	b.must(r.Close(b.ctx))
	b.fill(s, queue, texts("last")...)
	b.expect(b.receiver(s, queue, nil), "last")
}

func dynamicQueue(b *target) {
	s := b.session(nil)
	r := ok(s.NewReceiver(b.ctx, "", &amqp.ReceiverOptions{DynamicAddress: true, SourceCapabilities: []string{"temporary-queue"}}))(b)
	name := ok(url.PathUnescape(strings.TrimPrefix(r.Address(), "/queues/")))(b)
	b.old().Fill(name, "hello")
	b.expect(r, "hello")
	b.must(r.Close(b.ctx))
	client.Eventually(b, "the queue to go with its link", func() bool { return !b.old().Exists(name) })
}

func refusals(b *target) {
	for address, condition := range map[string]amqp.ErrCond{
		"/queues/missing": amqp.ErrCondNotFound, "/exchanges/missing": amqp.ErrCondNotFound, "/exchanges/amq.rabbitmq.trace": amqp.ErrCondUnauthorizedAccess,
		"/exchanges/a/b/c": amqp.ErrCondInvalidField, "/queues/%zz": amqp.ErrCondInvalidField,
	} {
		_, err := b.session(nil).NewSender(b.ctx, address, nil)
		b.refused(err, condition)
	}
	_, err := b.session(nil).NewReceiver(b.ctx, "/queues/missing", nil)
	b.refused(err, amqp.ErrCondNotFound)
	exclusive := ok(b.old().QueueDeclare("", false, false, true, false, nil))(b).Name
	_, err = b.session(nil).NewReceiver(b.ctx, "/queues/"+exclusive, nil)
	b.refused(err, amqp.ErrCondResourceLocked)
	_, err = b.session(nil).NewReceiver(b.ctx, "/queues/"+b.declare("classic", nil), &amqp.ReceiverOptions{SettlementMode: amqp.ReceiverSettleModeSecond.Ptr()})
	b.refused(err, amqp.ErrCondNotImplemented)
	for _, user := range []string{"another", strings.Repeat("long", 100)} {
		forger := ok(b.session(nil).NewSender(b.ctx, "/exchanges/amq.fanout", nil))(b)
		if forger.Send(b.ctx, &amqp.Message{Properties: &amqp.MessageProperties{UserID: []byte(user)}, Value: 1}, nil) == nil {
			b.Errorf("a message was taken with the user-id %.10q", user)
		}
	}
}

func virtualHosts(b *target) {
	name, api := "v-"+rand.Text(), b.api()
	api.Put("/api/vhosts/"+name, nil)
	api.Put("/api/users/"+name, map[string]string{"password": "secret", "tags": ""})
	api.Put("/api/permissions/"+name+"/"+name, map[string]string{"configure": "", "write": "^amq.fanout$", "read": ""})
	login := func(password, vhost string) (*amqp.Conn, error) {
		return amqp.Dial(b.ctx, "amqp://"+b.amqp, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(name, password), HostName: "vhost:" + vhost})
	}
	conn := ok(login("secret", name))(b)
	defer conn.Close() //nolint:errcheck // The broker may have closed it.
	ok(ok(conn.NewSession(b.ctx, nil))(b).NewSender(b.ctx, "/exchanges/amq.fanout", nil))(b)
	_, err := ok(conn.NewSession(b.ctx, nil))(b).NewSender(b.ctx, "/exchanges/amq.direct", nil)
	b.refused(err, amqp.ErrCondUnauthorizedAccess)
	if conn, err = login("secret", "/"); err == nil {
		_, err = conn.NewSession(b.ctx, nil)
	}
	if err == nil {
		b.Error("a user got into a virtual host without permission")
	}
	if _, err = login("wrong", name); err == nil {
		b.Error("a wrong password was taken")
	}
	b.must(ok(amqp.Dial(b.ctx, "amqp://"+b.amqp, &amqp.ConnOptions{SASLType: amqp.SASLTypeAnonymous()}))(b).Close())
}

func headersExchange(b *target) {
	s, queue, copies := b.session(nil), b.declare("classic", nil), b.declare("classic", nil)
	b.must(b.old().QueueBind(queue, "", "amq.headers", false, amqp091.Table{"x-match": "all", "queue": queue, "size": 7}))
	sender := ok(s.NewSender(b.ctx, "/exchanges/amq.headers", nil))(b)
	for size := range int32(8) {
		b.send(sender, &amqp.Message{ApplicationProperties: map[string]any{"queue": queue, "size": size}, Data: [][]byte{{'0' + byte(size)}}})
	}
	r := b.receiver(s, queue, &amqp.ReceiverOptions{Credit: 9})
	b.expect(r, "7")
	// Only the annotation routes: a property named CC is the application's.
	b.fill(s, queue, &amqp.Message{ApplicationProperties: map[string]any{"CC": "ann@example.org"}, Data: [][]byte{[]byte("mail")}},
		&amqp.Message{Annotations: amqp.Annotations{"x-cc": []any{copies}}, Data: [][]byte{[]byte("both")}})
	b.expect(r, "mail", "both")
	b.expect(b.receiver(s, copies, nil), "both")
}

func expiry(b *target) {
	s, dead := b.session(nil), b.declare("classic", nil)
	queue := b.declare("classic", amqp091.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
	brief := &amqp.Message{Header: &amqp.MessageHeader{TTL: 5 * time.Millisecond}, Properties: &amqp.MessageProperties{Subject: new("kept")}, Data: [][]byte{[]byte("brief")}}
	b.fill(s, queue, brief, brief)
	m := b.expect(b.receiver(s, dead, nil), "brief")[0]
	client.Equal(b, "the letter", []any{*m.Properties.Subject, m.Annotations["x-last-death-reason"]}, []any{"kept", "expired"})
	old := b.old().Take(dead)
	death := old.Headers["x-death"].([]any)[0].(amqp091.Table)
	client.Equal(b, "its death", []any{death["queue"], death["count"], death["original-expiration"], old.Expiration}, []any{queue, int64(1), "5", ""})
}

func fromOffset(start any) []amqp.LinkFilter {
	return []amqp.LinkFilter{amqp.NewLinkFilter("rabbitmq:stream-offset-spec", 0, start)}
}

func streamOffsets(b *target) {
	s, stream := b.session(nil), b.declare("stream", nil)
	b.fill(s, stream, texts("0", "1", "2")...)
	next := b.receiver(s, stream, &amqp.ReceiverOptions{Credit: 9})
	for start, first := range map[any]int{"first": 0, uint64(1): 1, "last": 2, time.Now().Add(-time.Hour): 0} {
		m := b.expect(b.receiver(s, stream, &amqp.ReceiverOptions{Filters: fromOffset(start)}), strconv.Itoa(first))[0]
		client.Equal(b, "the offset", m.Annotations["x-stream-offset"], any(int64(first)))
	}
	b.fill(s, stream, texts("3")...)
	b.expect(next, "3")
}

func streamFilters(b *target) {
	s, stream := b.session(nil), b.declare("stream", nil)
	for i, colour := range []string{"red", "green", "blue", "greenish"} {
		b.fill(s, stream, &amqp.Message{
			Header: &amqp.MessageHeader{Priority: uint8(2 * i)}, Properties: &amqp.MessageProperties{Subject: new("order." + colour)},
			ApplicationProperties: map[string]any{"colour": colour, "size": int32(i), "half": float64(i) / 2, "odd": i%2 == 1, "a b": "it's"}, Data: [][]byte{{'0' + byte(i)}},
		})
	}
	// The last passes every filter, which shows that no other does.
	check := func(filter amqp.LinkFilter, last *amqp.Message, wanted string) {
		b.Helper()
		r := b.receiver(s, stream, &amqp.ReceiverOptions{Credit: 99, Filters: append(fromOffset("first"), filter)})
		last.Data = [][]byte{[]byte("end")}
		b.fill(s, stream, last)
		got := ""
		for m := ok(r.Receive(b.ctx, nil))(b); len(m.GetData()) == 1; m = ok(r.Receive(b.ctx, nil))(b) {
			got += string(m.GetData())
		}
		client.Equal(b, fmt.Sprint("what passes for ", wanted), got, wanted[strings.LastIndex(wanted, " ")+1:])
		b.must(r.Close(b.ctx))
	}
	check(amqp.NewLinkFilter("amqp:properties-filter", 0, map[amqp.Symbol]any{"subject": "&p:order.green"}),
		&amqp.Message{Properties: &amqp.MessageProperties{Subject: new("order.green")}}, "a prefix 13")
	last := map[string]any{"colour": "blue", "size": 2}
	check(amqp.NewLinkFilter("amqp:application-properties-filter", 0, last), &amqp.Message{ApplicationProperties: last}, "two properties 2")
	for condition, wanted := range map[string]string{
		"colour = 'red' OR size >= 3": "03", "colour LIKE 'gr__n%' AND NOT odd = FALSE": "13", "size * 2 - 1 IN (1, 3)": "12", "half = size / 2": "0123",
		"p.subject NOT LIKE '%e'": "013", "h.priority > 2 AND missing IS NULL": "23", "missing <> 1": "", "[a b] = 'it''s' AND size % 2 = 0": "02",
		"colour > 1": "", "-size < -1.5E0": "23", "NOT (missing = 1 AND odd)": "02", "colour NOT IN ('red', 'blue') AND UTC() > 0": "13",
	} {
		check(amqp.NewLinkFilter("sql-filter", 0x120, "("+condition+") OR last"), &amqp.Message{ApplicationProperties: map[string]any{"last": true}}, condition+" "+wanted)
	}
}

func oldAddresses(b *target) {
	s, name := b.session(nil), "q-"+rand.Text()
	topic := ok(s.NewReceiver(b.ctx, "/topic/"+name+".*", nil))(b)
	b.send(ok(s.NewSender(b.ctx, "/exchange/amq.topic", nil))(b), &amqp.Message{Properties: &amqp.MessageProperties{Subject: new(name + ".a")}, Data: [][]byte{[]byte("news")}})
	b.expect(topic, "news")
	b.send(ok(s.NewSender(b.ctx, name, nil))(b), texts("plain")[0])
	b.expect(ok(s.NewReceiver(b.ctx, "/amq/queue/"+name, nil))(b), "plain")
}

func deletedQueue(b *target) {
	queue := b.declare("classic", nil)
	r := b.receiver(b.session(nil), queue, nil)
	ok(b.old().QueueDelete(queue, false, false, false))(b)
	_, err := r.Receive(b.ctx, nil)
	b.refused(err, amqp.ErrCondResourceDeleted)
}
