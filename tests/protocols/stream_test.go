package protocols

import (
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	streamamqp "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	streammessage "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/warrenmq/warren/tests/internal/client"
)

var streamChecks = checks{
	"publishing and reading": publishAndRead, "sub-batches": subBatches, "deduplication": deduplication, "stored offsets": storedOffsets,
	"filter values": filterValues, "single active consumer": singleActiveConsumer, "super stream": superStream, "deleted stream": deletedStream,
}

var start stream.OffsetSpecification

// environment finds leaders and replicas by their advertised addresses.
func (b *target) environment() *stream.Environment {
	b.Helper()
	env := ok(stream.NewEnvironment(stream.NewEnvironmentOptions().SetUri("rabbitmq-stream://guest:guest@" + b.stream + "/%2f")))(b)
	b.Cleanup(func() { _ = env.Close() })
	return env
}

func (b *target) newStream(env *stream.Environment) string {
	b.Helper()
	name := "s-" + rand.Text()
	b.must(env.DeclareStream(name, stream.NewStreamOptions().SetMaxAge(time.Hour)))
	return name
}

func numbered(first, count int) (messages []streammessage.StreamMessage) {
	for i := first; i < first+count; i++ {
		messages = append(messages, streamamqp.NewMessage([]byte(strconv.Itoa(i))))
	}
	return messages
}

// produce returns once every message is confirmed.
func (b *target) produce(env *stream.Environment, name string, options *stream.ProducerOptions, messages []streammessage.StreamMessage) {
	b.Helper()
	producer := ok(env.NewProducer(name, options))(b)
	var confirmed atomic.Int64
	go func(confirms stream.ChannelPublishConfirm) {
		for batch := range confirms {
			for _, status := range batch {
				if status.IsConfirmed() {
					confirmed.Add(1)
				}
			}
		}
	}(producer.NotifyPublishConfirmation())
	for batch := range slices.Chunk(messages, 100) {
		b.must(producer.BatchSend(batch))
	}
	client.Await(b, "the confirms", func() (int64, bool) { return confirmed.Load(), confirmed.Load() == int64(len(messages)) })
	b.must(producer.Close())
}

// consume returns the bodies as they come.
func (b *target) consume(env *stream.Environment, name string, options *stream.ConsumerOptions) (<-chan string, *stream.Consumer) {
	b.Helper()
	bodies := make(chan string, 100_000)
	handle := func(_ stream.ConsumerContext, m *streamamqp.Message) { bodies <- string(m.GetData()) }
	return bodies, ok(env.NewConsumer(name, handle, options.SetCRCCheck(true)))(b)
}

func (b *target) expectNumbers(bodies <-chan string, first, count int) {
	b.Helper()
	for i := first; i < first+count; i++ {
		if got := client.Receive(b, bodies); got != strconv.Itoa(i) {
			b.Fatalf("read %.40q, want %d", got, i)
		}
	}
}

func from(offset stream.OffsetSpecification) *stream.ConsumerOptions {
	return stream.NewConsumerOptions().SetOffset(offset)
}

func publishAndRead(b *target) {
	const count = 3000
	env := b.environment()
	name := b.newStream(env)
	if _, err := ok(env.StreamStats(name))(b).FirstOffset(); err == nil {
		b.Error("an empty stream has a first offset")
	}
	following, _ := b.consume(env, name, from(start.Next()))
	b.produce(env, name, nil, numbered(0, count))
	b.expectNumbers(following, 0, count)
	for first, offset := range map[int]stream.OffsetSpecification{0: start.First(), 1234: start.Offset(1234)} {
		bodies, _ := b.consume(env, name, from(offset))
		b.expectNumbers(bodies, first, count-first)
	}
	timed, _ := b.consume(env, name, from(start.Timestamp(time.Now().Add(-time.Hour).UnixMilli())))
	b.expectNumbers(timed, 0, 1)
	client.Equal(b, "the first offset", ok(ok(env.StreamStats(name))(b).FirstOffset())(b), 0)

	large := string(noise(900_000))
	b.produce(env, name, nil, []streammessage.StreamMessage{streamamqp.NewMessage([]byte(large))})
	client.Equal(b, "a large message is whole", client.Receive(b, following) == large, true)
	if err := env.DeclareStream(name, stream.NewStreamOptions().SetMaxAge(time.Minute)); !errors.Is(err, stream.PreconditionFailed) {
		b.Errorf("declaring it differently: %v", err)
	}
	if _, err := env.NewProducer("missing", nil); !errors.Is(err, stream.StreamDoesNotExist) {
		b.Errorf("publishing to no stream: %v", err)
	}
}

func subBatches(b *target) {
	env, by := b.environment(), stream.Compression{}
	name := b.newStream(env)
	for i, compression := range []stream.Compression{by.None(), by.Gzip(), by.Snappy(), by.Lz4(), by.Zstd()} {
		b.produce(env, name, stream.NewProducerOptions().SetSubEntrySize(30).SetCompression(compression), numbered(200*i, 200))
	}
	bodies, _ := b.consume(env, name, from(start.Offset(15)))
	b.expectNumbers(bodies, 15, 985)
}

func withIDs(first, count int) []streammessage.StreamMessage {
	messages := numbered(first, count)
	for i, m := range messages {
		m.SetPublishingId(int64(first + i))
	}
	return messages
}

func deduplication(b *target) {
	env := b.environment()
	name := b.newStream(env)
	for _, first := range []int{0, 0, 150} {
		b.produce(env, name, stream.NewProducerOptions().SetProducerName("once"), withIDs(first, 250))
	}
	client.Equal(b, "the sequence", ok(env.QuerySequence("once", name))(b), 399)
	b.produce(env, name, stream.NewProducerOptions().SetProducerName("another"), withIDs(1, 1))
	bodies, _ := b.consume(env, name, from(start.First()))
	b.expectNumbers(bodies, 0, 400)
	b.expectNumbers(bodies, 1, 1)
}

func storedOffsets(b *target) {
	env := b.environment()
	name := b.newStream(env)
	if _, err := env.QueryOffset("audit", name); !errors.Is(err, stream.OffsetNotFoundError) {
		b.Errorf("before any is stored: %v", err)
	}
	b.produce(env, name, nil, numbered(0, 10))
	for _, offset := range []int64{0, 7} {
		b.must(env.StoreOffset("audit", name, offset))
		client.Eventually(b, "the offset", func() bool {
			stored, err := env.QueryOffset("audit", name)
			return err == nil && stored == offset
		})
	}
}

func filterValues(b *target) {
	env := b.environment()
	name := b.newStream(env)
	for i, value := range []string{"red", "green", "red"} {
		filter := stream.NewProducerFilter(func(streammessage.StreamMessage) string { return value })
		b.produce(env, name, stream.NewProducerOptions().SetFilter(filter), numbered(10*i, 10))
	}
	// The client's own filter passes all, so that this shows the broker's.
	bodies, _ := b.consume(env, name, from(start.First()).SetFilter(stream.NewConsumerFilter([]string{"red"}, false, func(*streamamqp.Message) bool { return true })))
	b.expectNumbers(bodies, 0, 10)
	b.expectNumbers(bodies, 20, 10)
}

// inTurn has a consumer go on from its group's stored offset.
func inTurn(env *stream.Environment) *stream.SingleActiveConsumer {
	return stream.NewSingleActiveConsumer(func(name string, _ bool) stream.OffsetSpecification {
		if stored, err := env.QueryOffset("group", name); err == nil {
			return start.Offset(stored + 1)
		}
		return start.First()
	})
}

func singleActiveConsumer(b *target) {
	env := b.environment()
	name := b.newStream(env)
	b.produce(env, name, nil, numbered(0, 10))
	firstBodies, first := b.consume(env, name, from(start.First()).SetConsumerName("group").SetSingleActiveConsumer(inTurn(env)))
	b.expectNumbers(firstBodies, 0, 10)
	other := b.environment()
	secondBodies, _ := b.consume(other, name, from(start.First()).SetConsumerName("group").SetSingleActiveConsumer(inTurn(other)))
	b.produce(env, name, nil, numbered(10, 10))
	b.expectNumbers(firstBodies, 10, 10)
	client.Equal(b, "what the second has had", len(secondBodies), 0)
	b.must(first.StoreCustomOffset(14))
	b.must(first.Close())
	b.expectNumbers(secondBodies, 15, 5)
}

func superStream(b *target) {
	env, name := b.environment(), "super-"+rand.Text()
	b.must(env.DeclareSuperStream(name, stream.NewBindingsOptions([]string{"north", "east", "south"})))
	partitions := ok(env.QueryPartitions(name))(b)
	client.Equal(b, "the partitions", partitions, []string{name + "-north", name + "-east", name + "-south"})
	client.Equal(b, "the route", ok(env.QueryRoute(name, "east"))(b), partitions[1:2])

	var readers sync.Map
	for member := range 2 {
		own := b.environment()
		note := func(c stream.ConsumerContext, _ *streamamqp.Message) {
			readers.Store(c.Consumer.GetStreamName(), member)
		}
		options := stream.NewSuperStreamConsumerOptions().SetConsumerName("group").SetOffset(start.First()).SetSingleActiveConsumer(inTurn(own))
		ok(own.NewSuperStreamConsumer(name, note, options))(b)
	}
	client.Await(b, "the members to share the partitions", func() (seen [3]any, done bool) {
		for i, partition := range partitions {
			b.produce(env, partition, nil, numbered(0, 1))
			seen[i], _ = readers.Load(partition)
		}
		return seen, seen == [3]any{0, 1, 0}
	})
	b.must(env.DeleteSuperStream(name))
	client.Equal(b, "a partition exists", ok(env.StreamExists(partitions[0]))(b), false)
}

func deletedStream(b *target) {
	env := b.environment()
	name := b.newStream(env)
	_, consumer := b.consume(env, name, from(start.First()))
	closings := []stream.ChannelClose{consumer.NotifyClose(), ok(env.NewProducer(name, nil))(b).NotifyClose()}
	ok(b.old().QueueDelete(name, false, false, false))(b)
	for _, closed := range closings {
		client.Equal(b, "why it closed", client.Receive(b, closed).Reason, stream.MetaDataUpdate)
	}
}
