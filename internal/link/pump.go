package link

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/warrenmq/warren/internal/message"
)

// Pump says how to move messages from a queue to a broker.
type Pump struct {
	From, To Conn
	Queue    string
	// Prefetch is from 1 to 65,535.
	Prefetch int
	// Arguments are the consumer's.
	Arguments message.Table
	// Place is set if the queue is a stream.
	Place *Place
	// Rewrite, if set, says where a message goes and may change it. One that is not to be forwarded is acked.
	Rewrite func(m *message.Message, redelivered bool) (forward bool)
	Target  Target
	// Redial, if set, replaces a destination that has been lost for a reason, and keeps trying until ctx ends.
	// It is used where ending the flow would harm the messages that it holds.
	Redial func(ctx context.Context, reason error) (Conn, error)
	// KeepsSource has Redial used for any loss, as the queue would go with the source's connection.
	KeepsSource bool
	// Repair, if set, declares again what the destination needs. It is called while messages are refused.
	Repair func(to Conn)
	// Meter may be nil.
	Meter *Meter
}

// Target is what is known of where a pump's messages go.
type Target struct {
	// Exchange is nil if each message keeps its own. Key is any key that they may have.
	Exchange *string
	Key      string
	// OneQueue says that they all go to the same queue.
	OneQueue bool
	// Mandatory keeps an unroutable message at the source.
	Mandatory bool
}

// Allowance is how much more a destination may be given, counting what it has yet to confirm.
type Allowance struct {
	Messages, Bytes int64
	// Loose lets up to a prefetch more messages through, which saves round trips to the source.
	Loose bool
	// Finish takes no more from the source, and only forwards what has been taken.
	Finish bool
}

// Unlimited is the allowance of a flow that runs until it is stopped.
var Unlimited = Allowance{Messages: math.MaxInt64, Bytes: math.MaxInt64}

// Start returns a flow, which takes nothing until it is run. The caller closes it.
func (p Pump) Start(ctx context.Context) (*Flow, error) {
	p.Meter = cmp.Or(p.Meter, new(Meter))
	f := &Flow{pump: p, inbox: newInbox()}
	arguments := consumerArguments(p.Arguments)
	if p.Place != nil {
		arguments = p.Place.arguments(arguments)
	}
	from, err := p.From.openSource(ctx, p.Queue, arguments, f.inbox)
	if err != nil {
		return nil, fmt.Errorf("consuming from %s: %w", p.From.URI(), err)
	}
	f.ledger.source, f.ledger.place = from, p.Place
	f.intake = newIntake(from, p.Prefetch, p.From.CountsReturns())
	f.intake.readsStream = p.Place != nil
	f.retries = newRetries(p.Target.OneQueue)
	f.outlet = newOutlet(&f.pump, f.inbox)
	return f, nil
}

// Run moves messages until ctx ends, when it finishes those under way and returns nil.
func (p Pump) Run(ctx context.Context) error {
	f, err := p.Start(ctx)
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil {
		err = f.Run(ctx, Unlimited, math.MaxInt64)
	}
	_ = f.Close() // The source delivers again what it has had no ack for.
	return err
}
