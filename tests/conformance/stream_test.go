package conformance

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

// stream declares one that has a message for each body. Each is confirmed alone, and so is a chunk of its own in RabbitMQ.
func (s *session) stream(args amqp.Table, bodies ...string) string {
	s.t.Helper()
	all := amqp.Table{"x-queue-type": "stream"}
	maps.Copy(all, args)
	name := s.name()
	s.Declare(name, all)
	s.Fill(name, bodies...)
	return name
}

// read starts a reader on a connection of its own.
func (s *session) read(stream string, prefetch int, args amqp.Table) <-chan amqp.Delivery {
	s.t.Helper()
	reader := s.another()
	s.Must(reader.Qos(prefetch, 0, false))
	return reader.Subscribe(stream, "", args)
}

func from(offset any) amqp.Table { return amqp.Table{"x-stream-offset": offset} }

func offsetOf(d amqp.Delivery) int64 { return d.Headers["x-stream-offset"].(int64) }

func TestStreamReadersStartWhereTheyAsk(t *testing.T) {
	s := begin(t)
	stream := s.stream(nil, numbered(5)...)
	starts := []struct {
		args  amqp.Table
		first int
	}{
		{from("first"), 0}, {from("last"), 4}, {from("next"), 5}, {nil, 5},
		{from(int64(0)), 0}, {from(int32(3)), 3}, {from(int8(-5)), 0}, {from(5), 5}, {from(6), 6},
		{from("1h"), 0}, {from(time.Now().Add(-time.Hour)), 0}, {from(time.Now().Add(time.Hour)), 5},
	}
	var readers []<-chan amqp.Delivery
	for _, start := range starts {
		readers = append(readers, s.read(stream, 10, start.args))
	}
	s.Fill(stream, "5", "6")
	for i, start := range starts {
		for offset := start.first; offset < 7; offset++ {
			d := client.Receive(t, readers[i])
			client.Equal(t, fmt.Sprint(start.args), fmt.Sprint(string(d.Body), " at ", offsetOf(d)), fmt.Sprint(offset, " at ", offset))
		}
	}
}

func TestStreamSeeksByTime(t *testing.T) {
	s := begin(t)
	stream := s.stream(nil, "before")
	between := time.Now().Truncate(time.Second).Add(time.Second)
	client.Eventually(t, "the next second", func() bool { return time.Since(between) > 10*time.Millisecond })
	s.Fill(stream, "after")
	s.Expect(s.read(stream, 1, from(between)), "after")
}

func TestStreamLastIsOneMessage(t *testing.T) {
	s := begin(t)
	onlyWarren(t, "stream-exact-start")
	stream := s.stream(nil)
	burst := s.Sibling()
	s.Must(burst.Tx())
	for _, body := range numbered(100) {
		s.Must(burst.Publish("", stream, false, false, client.Text(body)))
	}
	s.Must(burst.TxCommit())
	s.Expect(s.read(stream, 1, from("last")), "99")
}

func TestStreamKeepsProperties(t *testing.T) {
	s := begin(t)
	stream, exchange := s.stream(nil), s.exchange("direct", nil)
	s.Bind(stream, exchange, "key")
	body := strings.Repeat("large", 300_000)
	s.Send(exchange, "key", amqp.Publishing{Body: []byte(body), ContentType: "text/plain", MessageId: "m", Expiration: "1", Headers: amqp.Table{"n": "v"}})
	s.outlive(2)
	d := s.Expect(s.read(stream, 1, from("first")), body)[0]
	client.Equal(t, "delivery", []any{d.Exchange, d.RoutingKey, d.ContentType, d.MessageId, d.Headers, d.Redelivered},
		[]any{exchange, "key", "text/plain", "m", amqp.Table{"n": "v", "x-stream-offset": int64(0)}, false})
}

func TestStreamSettlementsAreOnlyCredit(t *testing.T) {
	s := begin(t)
	stream := s.stream(nil, numbered(5)...)
	c := s.raw(raw.Options{})
	raw.Call[*wire.BasicQosOk](c, &wire.BasicQos{PrefetchCount: 1})
	raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: stream, Arguments: field("x-stream-offset", message.String("first"))})
	for i, settlement := range []wire.Method{
		&wire.BasicAck{DeliveryTag: 1}, &wire.BasicNack{DeliveryTag: 2, Requeue: true}, &wire.BasicReject{DeliveryTag: 3}, &wire.BasicAck{DeliveryTag: 4},
	} {
		raw.Expect[*wire.BasicDeliver](c)
		_, body := c.Content()
		client.Equal(t, "body", string(body), strconv.Itoa(i))
		roundTrip(c)
		c.Send(settlement)
	}
	s.Expect(s.read(stream, 5, from("first")), numbered(5)...)
}

func TestStreamFilters(t *testing.T) {
	s := begin(t)
	stream := s.stream(nil)
	publish := func(values ...string) {
		for _, value := range values {
			if value == "none" {
				s.Fill(stream, value)
			} else {
				s.Send("", stream, withHeaders(value, amqp.Table{"x-stream-filter-value": value}))
			}
		}
	}
	publish("red", "none", "blue", "green", "red")
	read := func(filter any, unfiltered bool) <-chan amqp.Delivery {
		return s.read(stream, 10, amqp.Table{"x-stream-offset": "first", "x-stream-filter": filter, "x-stream-match-unfiltered": unfiltered})
	}
	red, two, lenient := read("red", false), read([]any{"green", "blue"}, false), read("blue", true)
	publish("green", "blue", "red")
	client.Equal(t, "offset", offsetOf(s.Expect(red, "red", "red", "red")[2]), 7)
	s.Expect(two, "blue", "green", "green", "blue")
	s.Expect(lenient, "none", "blue", "blue")
}

func TestStreamRetentionDropsTheOldest(t *testing.T) {
	s := begin(t)
	stream := s.stream(amqp.Table{"x-max-length-bytes": 20_000, "x-stream-max-segment-size-bytes": 5000})
	for range 60 {
		s.Fill(stream, strings.Repeat("x", 1000))
	}
	client.Await(t, "a first offset that leaves from 10 to 25 messages", func() (int64, bool) {
		first := offsetOf(client.Receive(t, s.read(stream, 1, from(0))))
		return first, 35 <= first && first <= 50
	})
}

func TestStreamReaderIsCancelledByADelete(t *testing.T) {
	s := begin(t)
	stream := s.stream(nil, "one")
	cancelled := s.NotifyCancel(make(chan string, 1))
	s.Must(s.Qos(5, 0, false))
	s.Expect(s.Subscribe(stream, "reader", from("first")), "one")
	_, err := s.QueueDelete(stream, false, false, false)
	s.Must(err)
	client.Equal(t, "the cancelled tag", client.Receive(t, cancelled), "reader")
}

func declareStream(name string, args message.Table) *wire.QueueDeclare {
	return &wire.QueueDeclare{Queue: name, Durable: true, Arguments: args.With("x-queue-type", message.String("stream"))}
}

func TestStreamDeclarationsAreRefused(t *testing.T) {
	s := begin(t)
	name := s.name()
	invalid := func(key string, value message.Value, problem string) {
		t.Helper()
		s.refuses(406, fmt.Sprintf("invalid arg '%s' for %s%s", key, s.theQueue(name), problem), declareStream(name, field(key, value)))
	}
	for _, age := range []string{"1", "1x", "0s", "1h30m", "1d"} {
		invalid("x-max-age", message.String(age), ": invalid_max_age")
	}
	invalid("x-max-age", message.Int64(5), ": {unacceptable_type,long}")
	invalid("x-max-length-bytes", message.Int64(-1), ": {value_negative,-1}")
	invalid("x-stream-max-segment-size-bytes", message.Int64(-1), ": {value_negative,-1}")
	invalid("x-initial-cluster-size", message.Int64(0), ": {value_zero,0}")
	for _, key := range []string{"x-max-length", "x-message-ttl", "x-expires", "x-max-priority", "x-delivery-limit", "x-quorum-initial-group-size"} {
		invalid(key, message.Int64(5), " of queue type rabbit_stream_queue")
	}
	invalid("x-dead-letter-exchange", message.String("a"), " of queue type rabbit_stream_queue")
	s.refuses(406, "Exceeded max value for x-stream-max-segment-size-bytes",
		declareStream(name, field("x-stream-max-segment-size-bytes", message.Int64(3_000_000_001))))
	s.refuses(406, "Invalid value for  x-stream-filter-size-bytes", declareStream(name, field("x-stream-filter-size-bytes", message.Int64(15))))
	s.refuses(406, "Cannot declare a server-named queue for type rabbit_stream_queue", declareStream("", nil))
	transient := declareStream(name, nil)
	transient.Durable = false
	s.refuses(406, "invalid property 'non-durable' for "+s.theQueue(name), transient)
	s.refuses(406, "invalid arg 'x-max-age' for "+s.theQueue(name)+" of queue type rabbit_classic_queue",
		&wire.QueueDeclare{Queue: name, Durable: true, Arguments: field("x-max-age", message.String("1h"))})
	if differs(t, "stream-bad-input") {
		invalid("x-max-age", message.String("h"), ": invalid_max_age")
	}
	existing := s.stream(amqp.Table{"x-max-age": "1h"})
	s.refuses(406, "inequivalent arg 'x-max-age' for "+s.theQueue(existing)+": received '60m' but current is '1h'",
		declareStream(existing, field("x-max-age", message.String("60m"))))
}

func TestStreamOperationsAreRefused(t *testing.T) {
	s := begin(t)
	stream, queue := s.stream(nil, "one"), s.queue(nil)
	theStream, qos := s.theQueue(stream), &wire.BasicQos{PrefetchCount: 1}
	s.refuses(540, "basic.get not supported by stream queues "+theStream, &wire.BasicGet{Queue: stream})
	s.refuses(540, "queue.purge not supported by stream queues "+theStream, &wire.QueuePurge{Queue: stream})
	s.refuses(406, "consumer prefetch count is not set for stream "+theStream, &wire.BasicConsume{Queue: stream})
	s.refuses(540, "automatic acknowledgement not supported by stream "+theStream, qos, &wire.BasicConsume{Queue: stream, NoAck: true})
	s.refuses(406, "invalid arg 'x-priority' for "+theStream+" of queue type rabbit_stream_queue",
		qos, &wire.BasicConsume{Queue: stream, Arguments: field("x-priority", message.Int64(1))})
	s.refuses(406, "invalid arg 'x-stream-offset' for "+s.theQueue(queue)+" of queue type rabbit_classic_queue",
		qos, &wire.BasicConsume{Queue: queue, Arguments: field("x-stream-offset", message.String("first"))})
	offsets := []string{"0s", "1"}
	if differs(t, "stream-bad-input") {
		offsets = append(offsets, "bad", "")
	}
	for _, offset := range offsets {
		s.refuses(406, fmt.Sprintf("invalid arg 'x-stream-offset' for %s: {invalid_stream_offset_arg,{longstr,<<%q>>}}", theStream, offset),
			qos, &wire.BasicConsume{Queue: stream, Arguments: field("x-stream-offset", message.String(offset))})
	}
}

func TestStreamReaderResumesByItsTag(t *testing.T) {
	s := begin(t)
	onlyWarren(t, "named-readers")
	stream := s.stream(nil, numbered(5)...)
	resume := func(tag string, bodies ...string) (*session, []amqp.Delivery) {
		reader := s.another()
		s.Must(reader.Qos(10, 0, false))
		return reader, s.Expect(reader.Subscribe(stream, tag, amqp.Table{"x-stream-offset": "first", "x-stream-automatic-offset-tracking": true}), bodies...)
	}
	reader, got := resume("audit", numbered(5)...)
	s.Must(errors.Join(got[1].Ack(true), got[3].Ack(false), reader.Conn.Close()))
	resume("audit", "2", "3", "4")
	resume("other", numbered(5)...)
}
