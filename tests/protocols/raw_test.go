package protocols

import (
	"bytes"
	"time"

	v1client "github.com/warrenmq/warren/amqp/v1/client"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/streamclient"
	"github.com/warrenmq/warren/internal/streamproto/wire"
	"github.com/warrenmq/warren/tests/internal/client"
)

// These helpers pass messages as their bytes, so that no client's decoder hides a difference.

func (b *target) rawConn() *v1client.Conn {
	b.Helper()
	config := v1client.Config{Address: b.amqp, Mechanism: "PLAIN", User: "guest", Password: "guest", Timeout: time.Minute, MaxMessageBytes: 1 << 30}
	conn := ok(v1client.Dial(b.ctx, config))(b)
	b.Cleanup(conn.Close)
	return conn
}

// sendRaw returns nil if the message is accepted.
func (b *target) sendRaw(queue string, encoded []byte) error {
	b.Helper()
	conn, outcome := b.rawConn(), make(chan error, 1)
	note := func(_, _ uint32, state amqptype.Value) { outcome <- v1client.Refusal(state) }
	link := ok(conn.Attach(b.ctx, "/queues/"+queue, nil, v1client.Events{Outcome: note}))(b)
	defer conn.Close()
	b.must(link.Send(b.ctx, encoded, nil))
	conn.Flush()
	select {
	case err := <-outcome:
		return err
	case <-link.Done():
		return link.Err()
	}
}

// receiveRaw returns a queue's or a stream's first messages, and accepts none.
func (b *target) receiveRaw(queue string, isStream bool, count int) (messages [][]byte) {
	b.Helper()
	var filter amqptype.Value
	if name := amqptype.Symbol("rabbitmq:stream-offset-spec"); isStream {
		filter = amqptype.Map(name, amqptype.Describe(name, amqptype.String("first")))
	}
	conn, arrived := b.rawConn(), make(chan []byte, count)
	link := ok(conn.Attach(b.ctx, "/queues/"+queue, filter, v1client.Events{Message: func(_ uint32, encoded []byte) { arrived <- bytes.Clone(encoded) }}))(b)
	defer conn.Close()
	link.AllowUpTo(uint32(count))
	conn.Flush()
	for range count {
		messages = append(messages, client.Receive(b, arrived))
	}
	return messages
}

// rawStream is a client of the stream protocol. Its channels have the codes of its confirms, and the messages that it reads.
type rawStream struct {
	*streamclient.Conn
	codes    chan uint16
	messages chan []byte
}

func (b *target) rawStream() rawStream {
	b.Helper()
	s := rawStream{codes: make(chan uint16, 100_000), messages: make(chan []byte, 100_000)}
	s.Conn = ok(streamclient.Dial(b.stream, "guest", "guest", streamclient.Events{
		Confirmed: func(_ uint64, code uint16) { s.codes <- code },
		Message:   func(_ uint64, encoded []byte) { s.messages <- bytes.Clone(encoded) },
	}))(b)
	b.Cleanup(func() { s.Abort(nil) })
	return s
}

func (b *target) produceRaw(stream string, encoded []byte) {
	b.Helper()
	s := b.rawStream()
	b.must(s.Declare(stream, ""))
	s.Publish(1, encoded)
	s.Flush()
	client.Equal(b, "the confirm", client.Receive(b, s.codes), wire.OK)
}

func (b *target) readRaw(stream string, count int) (messages [][]byte) {
	b.Helper()
	s := b.rawStream()
	b.must(s.Subscribe(stream, 0, 1))
	for range count {
		messages = append(messages, client.Receive(b, s.messages))
	}
	return messages
}

func data(body string) amqptype.Value { return amqptype.Numbered(0x75, amqptype.Binary(body)) }
