package protocols

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	amqp "github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"
	rmq "github.com/rabbitmq/rabbitmq-amqp-go-client/pkg/rabbitmqamqp"

	"github.com/warrenmq/warren/tests/internal/client"
)

var managementChecks = checks{"topology": topology, "requests and replies": requestsAndReplies, "direct replies cross protocols": directRepliesCrossProtocols, "the official client on a stream": officialStream}

func (b *target) official() *rmq.AmqpConnection {
	b.Helper()
	conn := ok(rmq.Dial(b.ctx, b.url(), nil))(b)
	b.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func topology(b *target) {
	conn, name := b.official(), "größe /+"+rand.Text()
	m := conn.Management()
	ok(m.DeclareExchange(b.ctx, &rmq.TopicExchangeSpecification{Name: name}))(b)
	queue := ok(m.DeclareQueue(b.ctx, &rmq.QuorumQueueSpecification{Name: name, MaxLength: 9}))(b)
	client.Equal(b, "the queue", []any{queue.Name(), queue.Type(), queue.IsDurable(), queue.Arguments()["x-max-length"], slices.Contains(queue.Members(), queue.Leader())},
		[]any{name, rmq.Quorum, true, int64(9), true})
	if _, err := m.DeclareQueue(b.ctx, &rmq.QuorumQueueSpecification{Name: name, MaxLength: 8}); !errors.Is(err, rmq.ErrPreconditionFailed) {
		b.Errorf("declaring it differently: %v", err)
	}
	binding := ok(m.Bind(b.ctx, &rmq.ExchangeToQueueBindingSpecification{SourceExchange: name, DestinationQueue: name, BindingKey: "a;b.#"}))(b)
	publisher := ok(conn.NewPublisher(b.ctx, &rmq.ExchangeAddress{Exchange: name, Key: "a;b.c"}, nil))(b)
	publish := func() amqp.DeliveryState { return ok(publisher.Publish(b.ctx, rmq.NewMessage([]byte("x"))))(b).Outcome }
	for range 3 {
		client.Equal[amqp.DeliveryState](b, "the outcome", publish(), &rmq.StateAccepted{})
	}
	client.Equal(b, "its length", ok(m.QueueInfo(b.ctx, name))(b).MessageCount(), 3)
	client.Equal(b, "purged", ok(m.PurgeQueue(b.ctx, name))(b), 3)
	b.must(m.Unbind(b.ctx, binding))
	client.Equal[amqp.DeliveryState](b, "the outcome once unbound", publish(), &rmq.StateReleased{})
	b.must(m.DeleteQueue(b.ctx, name))
	b.must(m.DeleteExchange(b.ctx, name))
	if _, err := m.QueueInfo(b.ctx, name); !errors.Is(err, rmq.ErrDoesNotExist) {
		b.Errorf("after its deletion: %v", err)
	}
}

func requestsAndReplies(b *target) {
	queue := b.declare("classic", nil)
	// The requester drops a reply that comes before its Publish has returned.
	awaited := make(chan bool)
	responder := ok(b.official().NewResponder(b.ctx, rmq.ResponderOptions{RequestQueue: queue, Handler: func(_ context.Context, m *amqp.Message) (*amqp.Message, error) {
		<-awaited
		return amqp.NewMessage(bytes.ToUpper(m.GetData())), nil
	}}))(b)
	defer responder.Close(b.ctx) //nolint:errcheck // The check is over.
	for _, isDirect := range []bool{true, false} {
		requester := ok(b.official().NewRequester(b.ctx, &rmq.RequesterOptions{RequestQueueName: queue, DirectReplyTo: isDirect}))(b)
		replies := ok(requester.Publish(b.ctx, requester.Message([]byte("ping"))))(b)
		awaited <- true
		reply := client.Receive(b, replies)
		client.Equal(b, "the reply", string(reply.GetData()), "PING")
		b.must(requester.Close(b.ctx))
	}
}

func officialStream(b *target) {
	conn, name := b.official(), "s-"+rand.Text()
	ok(conn.Management().DeclareQueue(b.ctx, &rmq.StreamQueueSpecification{Name: name}))(b)
	publisher := ok(conn.NewPublisher(b.ctx, &rmq.QueueAddress{Queue: name}, nil))(b)
	for _, colour := range []string{"red", "green"} {
		m := rmq.NewMessageWithFilter([]byte(colour), colour)
		m.ApplicationProperties = map[string]any{"colour": colour}
		ok(publisher.Publish(b.ctx, m))(b)
	}
	for _, filter := range []*rmq.StreamFilterOptions{{Values: []string{"green"}}, {SQL: "colour = 'green'"}, {ApplicationProperties: map[string]any{"colour": "&s:een"}}} {
		consumer := ok(conn.NewConsumer(b.ctx, name, &rmq.StreamConsumerOptions{Offset: &rmq.OffsetFirst{}, StreamFilterOptions: filter}))(b)
		client.Equal(b, "the first to pass", string(ok(consumer.Receive(b.ctx))(b).Message().GetData()), "green")
	}
}

func directRepliesCrossProtocols(b *target) {
	queue, old, s := b.declare("classic", nil), b.old(), b.session(nil)
	replies := ok(old.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil))(b)
	old.Send("", queue, amqp091.Publishing{ReplyTo: "amq.rabbitmq.reply-to", Body: []byte("ping")})
	receiver := b.receiver(s, queue, nil)
	request, reply := b.expect(receiver, "ping")[0], texts("pong")[0]
	b.must(receiver.AcceptMessage(b.ctx, request))
	b.must(receiver.Close(b.ctx))
	reply.Properties = &amqp.MessageProperties{To: request.Properties.ReplyTo}
	client.Equal[amqp.DeliveryState](b, "the outcome", b.send(ok(s.NewSender(b.ctx, "", nil))(b), reply), &amqp.StateAccepted{})
	old.Expect(replies, "pong")

	direct := ok(s.NewReceiver(b.ctx, "", &amqp.ReceiverOptions{
		DynamicAddress: true, SourceCapabilities: []string{"rabbitmq:volatile-queue"}, SourceExpiryPolicy: amqp.ExpiryPolicyLinkDetach,
		RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr(),
	}))(b)
	request = texts("ping")[0]
	request.Properties = &amqp.MessageProperties{ReplyTo: new(direct.Address())}
	b.fill(s, queue, request)
	asked := old.Expect(old.Subscribe(queue, "responder", nil), "ping")[0]
	old.Send("", asked.ReplyTo, amqp091.Publishing{Body: []byte("pong")})
	b.expect(direct, "pong")
}
