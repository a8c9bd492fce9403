package link

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// Conn is a session on a broker. A refusal is a *wire.Error, after which it still works. It is safe for concurrent use.
type Conn interface {
	DeclareQueue(broker.QueueDeclaration) (broker.QueueInfo, error)
	DeleteQueue(broker.QueueDeletion) error
	DeclareExchange(broker.ExchangeDeclaration) error
	DeleteExchange(broker.ExchangeDeletion) error
	// Bind and Unbind ignore the binding's virtual host.
	Bind(meta.Binding) error
	Unbind(meta.Binding) error

	URI() URI
	// ClusterName is what the broker tells its clients.
	ClusterName() string
	// CountsReturns reports whether a message that a link gives back comes closer to its delivery limit.
	CountsReturns() bool
	// Done closes when it has failed or been closed, and Err then says why.
	Done() <-chan struct{}
	Err() error
	Close()

	// alarm says why the broker takes no messages, as far as is known.
	alarm() string
	// probe waits until no alarm stops publishers, and returns the refusal that any message to the address would meet.
	probe(ctx context.Context, exchange, key string) error
	openSource(ctx context.Context, queue string, arguments message.Table, to *inbox) (source, error)
	openSink(mandatory bool, to *inbox) sink
}

// consumerID numbers a source's consumers from 1.
type consumerID int

// source takes messages from one queue, and puts them in an inbox.
type source interface {
	consume(id consumerID, prefetch int) error
	// cancel returns after the consumer's last delivery.
	cancel(id consumerID) error
	// setAside says that a parcel will stay unacked for long, and is not to keep others from being delivered.
	setAside(*parcel)
	// ack settles parcels. With inOrder, no earlier one is unsettled.
	ack(parcels []*parcel, inOrder bool)
	// close returns once the acks have arrived, and gives back what has none.
	close(ctx context.Context) error
}

// sink is a publisher. Until it is closed, each parcel gets exactly one answer in its inbox.
type sink interface {
	// publish never waits.
	publish(parcels []*parcel)
	close()
}

// consumerArguments adds what every link asks of its source. Holding a message for a destination is no
// fault of the message's, so neither a timeout nor a return should count against it. RabbitMQ 4.2 ignores both.
func consumerArguments(given message.Table) message.Table {
	// The longest time that a 32-bit timer takes: 49 days.
	const longestTimeout = math.MaxUint32
	if _, has := given.Get("x-consumer-timeout"); !has {
		given = given.With("x-consumer-timeout", message.Int64(longestTimeout))
	}
	return given.With("x-count-returns", message.Bool(false))
}

// parcel is a message on its way across a link. The message does not change once it has been published.
type parcel struct {
	message.Message
	redelivered bool
	consumer    consumerID
	// tag rises with each delivery of the source.
	tag uint64

	// These are the flow's.
	offset                   int64
	hasOffset                bool
	inFlight, settled, acked bool
	// unfit says that the destination has refused it for what it is, and not for where it goes.
	unfit bool
	// offered says that it is in flight as a retry.
	offered bool

	// These are the sinks'.
	suspicion *suspicion
	storedIn  []uint64
}

// returns is how often a quorum queue has had the message back.
func (p *parcel) returns() int64 {
	value, _ := message.FindField(p.View().Headers, "x-delivery-count")
	count, _ := value.AsInt()
	return count
}

func compareTags(a, b *parcel) int { return cmp.Compare(a.tag, b.tag) }

// answer is a destination's outcome for a parcel. The refusal is nil if it has the message.
type answer struct {
	*parcel
	refusal error
}

var (
	errNacked     = errors.New("the destination nacked a message")
	errUnroutable = errors.New("the destination has no queue for a message")
	// errInterrupted answers for a message that has no outcome through no known fault of its own.
	errInterrupted = errors.New("the destination did not answer for a message")
	errCancelled   = errors.New("the source cancelled the consumer: its queue was deleted, or may no longer be read")
	errClosed      = errors.New("the connection is closed")
)

func refusedWith(err error, codes ...uint16) bool {
	refusal, is := errors.AsType[*wire.Error](err)
	return is && slices.Contains(codes, refusal.Code)
}

// blamesMessage reports whether a refusal is for a message's own properties or size.
func blamesMessage(refusal error) bool {
	return refusedWith(refusal, wire.PreconditionFailed, wire.ContentTooLarge, wire.FrameError, wire.SyntaxError, wire.InternalError)
}

// inbox is what a flow's two ends have for it. Adding never waits.
type inbox struct {
	ready chan struct{}
	// heldBytes tells the ends how much the flow has yet to get through.
	heldBytes atomic.Int64

	mu sync.Mutex
	post
}

// post is an inbox's contents.
type post struct {
	delivered []*parcel
	answers   []answer
	// failure ends the flow.
	failure error
}

func newInbox() *inbox { return &inbox{ready: make(chan struct{}, 1)} }

func (in *inbox) add(edit func(*post)) {
	in.mu.Lock()
	edit(&in.post)
	in.mu.Unlock()
	signal(in.ready)
}

func signal(ready chan<- struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}

func (in *inbox) deliver(parcels []*parcel) {
	in.add(func(p *post) { p.delivered = append(p.delivered, parcels...) })
}

func (in *inbox) answer(answers ...answer) {
	in.add(func(p *post) { p.answers = append(p.answers, answers...) })
}

func (in *inbox) fail(err error) { in.add(func(p *post) { p.failure = cmp.Or(p.failure, err) }) }

func (in *inbox) take() post {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.post
	in.delivered, in.answers = nil, nil
	return taken
}

func (in *inbox) hasDeliveries() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.delivered) > 0
}
