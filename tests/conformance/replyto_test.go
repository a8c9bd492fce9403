package conformance

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
)

const replyTo = "amq.rabbitmq.reply-to"

func TestDirectReplyTo(t *testing.T) {
	s := begin(t)
	server, requests := s.another(), s.queue(nil)
	replies, err := s.Consume(replyTo, "", true, false, false, false, nil)
	s.Must(err)
	s.Send("", requests, amqp.Publishing{ReplyTo: replyTo})

	address := server.Take(requests).ReplyTo
	client.Equal(t, "prefix of "+address, strings.HasPrefix(address, replyTo+"."), true)
	client.Equal(t, "passive declare", server.Inspect(address), amqp.Queue{Name: address, Consumers: 1})
	server.Send("", address, amqp.Publishing{CorrelationId: "7", Body: []byte("answer")})
	client.Equal(t, "correlation id", s.Expect(replies, "answer")[0].CorrelationId, "7")

	s.Must(s.Close())
	client.Eventually(t, "the address to go", func() bool { return !server.Exists(address) })
	server.Fill(address, "dropped")
}

func TestDirectReplyToRefusals(t *testing.T) {
	s := begin(t)
	s.refuses(406, "reply consumer cannot acknowledge", &wire.BasicConsume{Queue: replyTo})
	s.refuses(406, "reply consumer already set",
		&wire.BasicConsume{Queue: replyTo, NoAck: true}, &wire.BasicConsume{Queue: replyTo, NoAck: true})
	s.refusesMessage("fast reply consumer does not exist", message.Properties{Flags: message.FlagReplyTo, ReplyTo: []byte(replyTo)})
}
