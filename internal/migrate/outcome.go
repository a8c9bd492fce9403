package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
)

// Outcome is what a drain did, and what it left.
type Outcome struct {
	Moved int64 `json:"moved"`
	// Left counts the messages that the chosen queues still have.
	Left int64 `json:"left"`
	// Settled is false if the drain ended early, when the figures may be some seconds old.
	Settled bool `json:"settled"`
	// Complete is true if the drain settled, and knows that no message is left.
	Complete bool `json:"complete"`
	// Queues has those of which there is something to say.
	Queues   []QueueOutcome `json:"queues"`
	Delayers []Delayer      `json:"delayed_exchanges"`
}

// QueueOutcome is a queue of the source after a drain.
type QueueOutcome struct {
	VHost     definitions.Text `json:"vhost"`
	Name      definitions.Text `json:"name"`
	Moved     int64            `json:"moved"`
	Ready     int64            `json:"ready"`
	Unacked   int64            `json:"unacked"`
	Consumers int64            `json:"consumers"`
	// Note says why messages are left, or may be.
	Note string `json:"note"`
}

// Delayer is an exchange whose messages cannot be moved until they are due.
type Delayer struct {
	VHost definitions.Text `json:"vhost"`
	Name  definitions.Text `json:"name"`
	// Messages is nil if the broker does not tell.
	Messages *int64 `json:"messages_delayed"`
}

// conclude counts once more. If it cannot, the outcome has the latest figures there are.
func (d *drain) conclude(ctx context.Context, settled bool, failure error) (*Outcome, error) {
	o := &Outcome{Queues: []QueueOutcome{}}
	queues, err := d.from.census(ctx, d.Choice)
	if err == nil {
		d.queues = d.discountStreams(queues)
		o.Delayers, err = d.from.delayers(ctx, d.Choice)
	}
	o.Settled = settled && err == nil
	o.Complete = o.Settled && !slices.ContainsFunc(o.Delayers, func(x Delayer) bool { return x.Messages == nil || *x.Messages > 0 })
	for _, m := range d.movers {
		o.Moved += m.meter.Moved()
	}
	for _, q := range d.queues {
		consumers, waiting := int64(0), q.waiting()
		if err == nil && q.untouchable() == "" {
			consumers = d.recount(ctx, &q)
		}
		result := d.describe(q, consumers)
		if q.isEmpty() && waiting > 0 {
			result.Note = fmt.Sprintf("%d dead letters wait for a target that is full, missing or down. Mend that, and drain again.", waiting)
			o.Left += waiting
		}
		o.Left += result.Ready + result.Unacked
		o.Complete = o.Complete && q.isEmpty() && waiting == 0
		if result.Moved > 0 || result.Note != "" {
			o.Queues = append(o.Queues, result)
		}
	}
	return o, cmp.Or(failure, err)
}

// recount asks the queue itself, whose answer is never stale. It tells nothing of unacked messages.
func (d *drain) recount(ctx context.Context, q *listedQueue) (consumers int64) {
	if d.movers[q.queueID] == nil || q.isStream() {
		return 0
	}
	conn, err := d.from.conn(ctx, string(q.VHost))
	if err != nil {
		return 0
	}
	state, err := conn.DeclareQueue(broker.QueueDeclaration{Name: string(q.Name), Passive: true})
	if err != nil {
		return 0
	}
	ready := int64(state.Messages)
	// Where the figures are stale, those that have become ready are ones they count as unacked.
	q.Ready, q.Unacked = &ready, max(0, q.Unacked-max(0, ready-q.ready()))
	return int64(state.Consumers)
}

func (d *drain) describe(q listedQueue, consumers int64) QueueOutcome {
	result := QueueOutcome{VHost: q.VHost, Name: q.Name, Ready: q.ready(), Unacked: q.Unacked, Consumers: consumers}
	var problem string
	if m := d.movers[q.queueID]; m != nil {
		result.Moved, problem = m.meter.Moved(), m.problem()
	}
	switch {
	case q.isEmpty() && consumers > 0:
		result.Note = "It still has consumers."
	case q.isEmpty():
	case q.untouchable() != "" && q.Ready == nil:
		result.Note = q.untouchable() + " The broker has no figures for it."
	case q.untouchable() != "":
		result.Note = q.untouchable()
	case strings.Contains(problem, "user_id"):
		result.Note = problem + ". Give the destination's login the impersonator tag, or use --user-id-to-header."
	case problem != "":
		result.Note = problem
	case q.Ready == nil:
		result.Note = "The broker has no figures for it: its node may be down."
	case q.Unacked > 0:
		result.Note = "Unacked messages come back unless their consumer settles them."
	default:
		result.Note = "Not moved yet."
	}
	return result
}
