package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	// cleanUpTime bounds a removed link's last visit to its source.
	cleanUpTime = 10 * time.Second
	// routingTime lets a message that was routed just before an unbind reach its queue.
	routingTime = 250 * time.Millisecond
	// handOverTime lets a link bind its new buffer before the old one is unbound.
	handOverTime = time.Second
)

// buffer is the queue in which a link collects an exchange's messages, at its source.
type buffer struct {
	// id is the same for two definitions of a link that use the same queue.
	id   string
	uris []URI
	// name may depend on the source.
	name func(source Conn) string
	// detach stops the queue from filling.
	detach func(source Conn) error
	// outlivesLink leaves it as it is, and still filling, when its link is removed.
	outlivesLink bool
}

// retire detaches a buffer that no link uses any more, and deletes it only if it is empty.
func (r *runner) retire(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cleanUpTime)
	defer cancel()
	if err := r.try(ctx, r.retireBuffer); err != nil {
		r.log().Warn("a removed link's queue may be left at its source, and still be filling", "error", Redact(err.Error()))
	}
}

func (r *runner) retireBuffer(ctx context.Context, a *attempt) error {
	from, err := a.dial(r.spec.buffer.uris)
	if err != nil {
		return err
	}
	name := r.spec.buffer.name(from)
	err = r.deleteIfEmpty(from, broker.QueueDeletion{Name: name, IfEmpty: true, IfUnused: true})
	if !refusedWith(err, wire.NotImplemented) {
		return errors.Join(err, r.spec.buffer.detach(from))
	}
	// RabbitMQ's quorum queues take no conditions, and close the connection. So nothing may enter between the count and the deletion.
	if from, err = a.dial(r.spec.buffer.uris); err != nil {
		return err
	}
	if err = r.spec.buffer.detach(from); err != nil {
		return err
	}
	sleep(ctx, routingTime)
	return r.deleteIfEmpty(from, broker.QueueDeletion{Name: name})
}

func (r *runner) deleteIfEmpty(from Conn, request broker.QueueDeletion) error {
	queue, err := from.DeclareQueue(broker.QueueDeclaration{Name: request.Name, Passive: true})
	if refusedWith(err, wire.NotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	// A queue may take a moment to count what the link has just given back.
	if queue.Messages == 0 && queue.Consumers == 0 && !r.meter.hasReturned() {
		err = from.DeleteQueue(request)
		if !refusedWith(err, wire.PreconditionFailed) {
			return err
		}
	}
	r.log().Warn("a removed link's queue holds messages, and stays at its source until it is deleted",
		"queue", request.Name, "source", from.URI().String(), "ready", queue.Messages)
	return nil
}

func (r *runner) discardBuffer(_ context.Context, a *attempt) error {
	from, err := a.dial(r.spec.buffer.uris)
	if err != nil {
		return err
	}
	name := r.spec.buffer.name(from)
	if err = errors.Join(r.spec.buffer.detach(from), from.DeleteQueue(broker.QueueDeletion{Name: name})); err != nil {
		return err
	}
	r.log().Info("discarded a removed link's queue, with its messages", "queue", name, "source", from.URI().String())
	return nil
}

// PrepareDiscard notes the buffers of the links that a shovel or an upstream defines. Once that parameter
// has been deleted, the function that it returns deletes them, with their messages. It spares those of a
// link that could not run, such as a restored one, whose buffer may be another broker's.
func (m *Manager) PrepareDiscard(parameter meta.Key) func(context.Context) error {
	var links []*runner
	for _, s := range m.specs() {
		if s.definedBy == parameter && s.buffer != nil && s.fault == nil {
			links = append(links, &runner{spec: s, manager: m, meter: new(Meter)})
		}
	}
	return func(ctx context.Context) error {
		if len(links) > 0 {
			sleep(ctx, 2*reviewInterval) // A link that is still running would declare its buffer again.
		}
		var failures []error
		for _, r := range links {
			ctx, cancel := context.WithTimeout(ctx, cleanUpTime)
			if err := r.try(ctx, r.discardBuffer); err != nil {
				failures = append(failures, fmt.Errorf("the buffer of '%s' stays: %s", r.spec.Name, Redact(err.Error())))
			}
			cancel()
		}
		return errors.Join(failures...)
	}
}
