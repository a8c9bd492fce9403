//go:build external && linux

package protocols

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/tests/internal/client"
)

type value = amqptype.Value

var (
	str, sym, fixed = amqptype.String, amqptype.Symbol, amqptype.Fixed
	someUUID        = amqptype.UUID([16]byte{0: 0xab, 15: 1})
)

// simpleValues has every type that an application property may have and RabbitMQ can convert.
var simpleValues = []value{
	nil, amqptype.Bool(true), {0x56, 0}, fixed(amqptype.KindUbyte, 200), fixed(amqptype.KindUshort, 60_000), amqptype.Uint(0), amqptype.Uint(4e9),
	amqptype.Ulong(1 << 40), fixed(amqptype.KindByte, 0xfe), fixed(amqptype.KindShort, 0xfffd), {0x54, 0xfc}, fixed(amqptype.KindInt, 1<<31), {0x55, 0xfb},
	fixed(amqptype.KindLong, 1<<63), fixed(amqptype.KindFloat, 0x3fc00000), fixed(amqptype.KindDouble, 0x4004000000000000),
	amqptype.Timestamp(1_700_000_000_123), amqptype.Binary("\x00\xff"), str("größe"), str(strings.Repeat("long ", 60)), sym("symbol"),
}

func mapOf(key func(string) value, prefix string, values ...value) value {
	var entries []value
	for i, v := range values {
		entries = append(entries, key(fmt.Sprintf("%s%02d", prefix, i)), v)
	}
	return amqptype.Map(entries...)
}

func amqp10Messages() map[string][]byte {
	section, header := amqptype.Numbered, amqptype.Composite(0x70, amqptype.Bool(true), fixed(amqptype.KindUbyte, 3), amqptype.Uint(3_600_000))
	withID := func(id value) []byte {
		return slices.Concat(header, amqptype.Composite(0x73, id, nil, nil, nil, nil, id), data("x"))
	}
	nested := []value{amqptype.List(str("a"), amqptype.Uint(1), nil), mapOf(sym, "k", str("v")), amqptype.Symbols("a", "b")}
	// RabbitMQ fails on an annotation that is null, so none is.
	return map[string][]byte{
		"bare data":  data("hello"),
		"empty data": slices.Concat(amqptype.Composite(0x70, amqptype.Bool(false)), data("")),
		"every property": slices.Concat(header, amqptype.Composite(0x73, str("id"), amqptype.Binary("guest"), str("/queues/to"), str("subject"), str("/queues/a%20b"),
			str("correlation"), sym("text/plain"), sym("gzip"), amqptype.Timestamp(4e12), amqptype.Timestamp(1_700_000_000_999), str("group"), amqptype.Uint(7), str("other")), data("x")),
		"a UUID for an ID": withID(someUUID), "a number for an ID": withID(amqptype.Ulong(1<<64 - 1)),
		"a binary ID": withID(amqptype.Binary("\x01\x02")), "a long ID": withID(str(strings.Repeat("x", 300))),
		"application properties": slices.Concat(header, section(0x74, mapOf(str, "p", simpleValues...)), data("x")),
		"annotations": slices.Concat(header, section(0x71, mapOf(sym, "x-hop", str("dropped"))),
			section(0x72, mapOf(sym, "x-opt-", append(nested, simpleValues[1:]...)...)), data("x")),
		"a type":        slices.Concat(header, section(0x72, amqptype.Map(sym("x-basic-type"), str("order"))), data("x")),
		"two sections":  slices.Concat(header, data("one"), data("two"), section(0x78, mapOf(sym, "x-", str("footer")))),
		"a value":       slices.Concat(header, section(0x77, mapOf(str, "k", someUUID, value{0x73, 0, 0, 0, 0x41}))),
		"two sequences": slices.Concat(header, section(0x76, nested[0]), section(0x76, nested[0])),
	}
}

func amqp091Messages() map[string]amqp091.Publishing {
	simple := amqp091.Table{
		"bool": true, "int8": int8(-2), "uint8": uint8(200), "int16": int16(-3), "uint16": uint16(60_000), "int32": int32(-4), "uint32": uint32(4e9), "int64": int64(-5),
		"float": float32(1.5), "double": 2.5, "string": "größe", "not text": "\xff", "with a zero": "a\x00", "bytes": []byte{0, 255}, "time": time.Unix(1_700_000_000, 0), "void": nil,
	}
	headers := amqp091.Table{"list": []any{"a", int32(1)}, "table": amqp091.Table{"k": "v"}}
	maps.Copy(headers, simple)
	for name, v := range maps.Clone(headers) {
		if v != nil {
			headers["x-"+name] = v
		}
	}
	return map[string]amqp091.Publishing{
		"bare": {Body: []byte("hello")}, "headers": {Headers: headers, DeliveryMode: 1},
		"every property": {
			ContentType: "text/plain", ContentEncoding: "gzip", DeliveryMode: 2, Priority: 3, CorrelationId: "correlation", ReplyTo: "a b/c", Expiration: "3600000",
			MessageId: "id", Timestamp: time.Unix(1_700_000_000, 0), Type: "order", UserId: "guest", AppId: "app", Body: []byte("x"),
		},
		"UUIDs":           {MessageId: "urn:uuid:ab000000-0000-0000-0000-000000000001", CorrelationId: "urn:uuid:not"},
		"an encoded body": {Type: "amqp-1.0", Body: amqptype.Numbered(0x77, str("value"))},
	}
}

// convertAll publishes each message by each protocol that can, and describes what each protocol then gets.
func convertAll(b *target) map[string]string {
	results, old := map[string]string{}, b.old()
	b.must(old.Qos(1, 0, false))
	read := func(name, stream string, queues ...string) {
		note := func(by, described string) {
			for _, own := range append(queues, stream) {
				described = strings.ReplaceAll(described, own, "QUEUE")
			}
			results[name+", by "+by] = described
		}
		for _, queue := range queues {
			note("AMQP 1.0", describeSections(b.receiveRaw(queue, false, 1)[0]))
			note("AMQP 0-9-1", describeDelivery(old.Take(queue)))
		}
		note("AMQP 1.0 from a stream", describeSections(b.receiveRaw(stream, true, 1)[0]))
		note("AMQP 0-9-1 from a stream", describeDelivery(client.Receive(b, old.Subscribe(stream, "", amqp091.Table{"x-stream-offset": "first"}))))
		note("the stream protocol", describeSections(b.readRaw(stream, 1)[0]))
	}
	for name, encoded := range amqp10Messages() {
		queue, stream, produced := b.declare("classic", nil), b.declare("stream", nil), b.declare("stream", nil)
		b.must(errors.Join(b.sendRaw(queue, encoded), b.sendRaw(stream, encoded)))
		read("AMQP 1.0: "+name, stream, queue)
		b.produceRaw(produced, encoded)
		read("stream: "+name, produced)
	}
	for name, m := range amqp091Messages() {
		queue, stream := b.declare("classic", nil), b.declare("stream", nil)
		old.Send("", queue, m)
		old.Send("", stream, m)
		read("AMQP 0-9-1: "+name, stream, queue)
	}
	// RabbitMQ's streams keep AMQP 1.0 alone, and lose the headers that it has no place for. Warren's lose none.
	delete(results, "AMQP 0-9-1: headers, by AMQP 0-9-1 from a stream")
	return results
}

func describeDelivery(d amqp091.Delivery) string {
	var headers []string
	for name, v := range d.Headers {
		headers = append(headers, fmt.Sprintf("%s=%T(%#[2]v)", name, v))
	}
	slices.Sort(headers)
	return fmt.Sprintf("%q %v %v %v %v %q", []string{
		d.Exchange, d.RoutingKey, d.ContentType, d.ContentEncoding, d.CorrelationId, d.ReplyTo, d.Expiration, d.MessageId, d.Type, d.UserId, d.AppId,
	}, d.DeliveryMode == amqp091.Persistent, d.Priority, d.Timestamp.Unix(), headers, d.Body)
}

// describeSections leaves out what only the encoding decides: the order of a map, the width of a number, and empty sections.
func describeSections(encoded []byte) (described string) {
	for len(encoded) > 0 {
		section, rest, err := amqptype.Check(encoded)
		if err != nil {
			return described + err.Error()
		}
		descriptor, inner := section.Described()
		if text := describeValue(inner); text != "list []" && text != "map []" {
			described += fmt.Sprintf("%x:%s ", descriptor.Bits(), text)
		}
		encoded = rest
	}
	return described
}

func describeValue(v value) string {
	var items []string
	switch n, isInteger := v.AsInt(); {
	case isInteger:
		return fmt.Sprintf("%s(%d)", v.Kind(), n)
	case v.Kind() == amqptype.KindBool:
		return strconv.FormatBool(v.IsTrue())
	case v.Kind() == amqptype.KindMap:
		for key, item := range v.Pairs() {
			items = append(items, describeValue(key)+"="+describeValue(item))
		}
		slices.Sort(items)
	case v.Kind() == amqptype.KindList, v.Kind() == amqptype.KindArray:
		elements := v.Elements()
		for len(elements) > 0 && elements[len(elements)-1].IsNull() {
			elements = elements[:len(elements)-1]
		}
		for _, item := range elements {
			items = append(items, describeValue(item))
		}
	default:
		return fmt.Sprintf("%s%q", v.Kind(), v.Contents())
	}
	return fmt.Sprint(v.Kind(), items)
}
