package link

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// Conn is a session on a broker. A refusal is a *wire.Error, after which it still works. It is safe for concurrent use.
type Conn interface {
	DeclareQueue(*wire.QueueDeclare) (*wire.QueueDeclareOk, error)
	DeleteQueue(*wire.QueueDelete) error
	DeclareExchange(*wire.ExchangeDeclare) error
	DeleteExchange(*wire.ExchangeDelete) error
	// Bind and Unbind ignore the binding's virtual host.
	Bind(meta.Binding) error
	Unbind(meta.Binding) error

	URI() URI
	// ClusterName is what the broker tells its clients.
	ClusterName() string
	// Done closes when it has failed or been closed, and Err then says why.
	Done() <-chan struct{}
	Err() error
	Close()

	subscribe(p *Pump, to *inbox) (source, error)
	publisher(p *Pump, to *inbox) sink
}

// parcel is a message on its way across a link.
type parcel struct {
	segment.Message
	redelivered bool
	tag         uint64
	// refusal is why the destination did not take it, if it did not.
	refusal error

	// These are the pump's.
	order          uint64
	settled, acked bool
}

// source is a consumer. It puts what it is delivered in an inbox.
type source interface {
	// ack settles parcels. With inOrder, no earlier one is unsettled.
	ack(parcels []*parcel, inOrder bool)
	// stop returns after the last delivery.
	stop()
	// close returns once the acks have arrived, and gives back what has none.
	close()
}

// sink is a publisher. Each parcel comes back to its inbox exactly once, with its outcome.
type sink interface {
	publish(parcels []*parcel)
	close()
}

var (
	errNacked     = errors.New("the destination nacked a message")
	errUnroutable = errors.New("the destination has no queue for a message")
	errCancelled  = errors.New("the source cancelled the consumer: its queue was deleted, or may no longer be read")
	errClosed     = errors.New("the connection is closed")
)

// inbox is what a pump's two ends have for it. Adding never waits.
type inbox struct {
	ready chan struct{}

	mu sync.Mutex
	post
}

// post is an inbox's contents.
type post struct {
	delivered, answered []*parcel
	// failure ends the pump.
	failure error
}

func newInbox() *inbox { return &inbox{ready: make(chan struct{}, 1)} }

func (in *inbox) add(edit func(*post)) {
	in.mu.Lock()
	edit(&in.post)
	in.mu.Unlock()
	select {
	case in.ready <- struct{}{}:
	default:
	}
}

func (in *inbox) answer(parcels ...*parcel) {
	in.add(func(p *post) { p.answered = append(p.answered, parcels...) })
}

func (in *inbox) fail(err error) { in.add(func(p *post) { p.failure = cmp.Or(p.failure, err) }) }

func (in *inbox) take() post {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.post
	in.delivered, in.answered = nil, nil
	return taken
}

// lifetime is a Conn's Done and Err.
type lifetime struct {
	ctx context.Context
	end context.CancelCauseFunc
}

func newLifetime() (l lifetime) {
	l.ctx, l.end = context.WithCancelCause(context.Background())
	return l
}

func (l lifetime) Done() <-chan struct{} { return l.ctx.Done() }
func (l lifetime) Err() error            { return context.Cause(l.ctx) }
