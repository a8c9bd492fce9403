package broker

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/queue"
)

// resource is a queue or an exchange as RabbitMQ's reply texts name it. Clients match on those.
type resource struct{ kind, vhost, name string }

func queueNamed(vhost, name string) resource    { return resource{"queue", vhost, name} }
func exchangeNamed(vhost, name string) resource { return resource{"exchange", vhost, name} }

func (r resource) String() string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", r.kind, r.name, r.vhost)
}

func (r resource) notFound() error { return wire.Errorf(wire.NotFound, "no %s", r) }

// guarded is the resource as permissions see it.
func (r resource) guarded() resource {
	if r.kind == "exchange" {
		r.name = cmp.Or(r.name, "amq.default")
	}
	return r
}

const reservedPrefix = "amq."

func (r resource) checkUnreserved() error {
	if strings.HasPrefix(r.name, reservedPrefix) {
		return wire.Errorf(wire.AccessRefused, "%s name '%s' contains reserved prefix 'amq.*'", r.kind, r.name)
	}
	return nil
}

func errDefaultExchange() error {
	return wire.Errorf(wire.AccessRefused, "operation not permitted on the default exchange")
}

// explain turns an error from a queue or the disk into a reply.
func (r resource) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, queue.ErrDeleted):
		return r.notFound()
	case errors.Is(err, queue.ErrInUse), errors.Is(err, queue.ErrNotEmpty):
		return wire.Errorf(wire.PreconditionFailed, "%s %v", r, err)
	case errors.Is(err, queue.ErrExclusive):
		return wire.Errorf(wire.AccessRefused, "%s %v", r, err)
	case errors.Is(err, ErrNoMajority):
		return wire.Errorf(wire.InternalError, "%v (%s)", err, r)
	case errors.Is(err, queue.ErrClosed):
		return ErrStopping()
	}
	return wire.Errorf(wire.InternalError, "%s is unavailable: %v", r, err)
}

// ErrStopping is what clients are told when the node stops.
func ErrStopping() *wire.Error {
	return wire.Errorf(wire.ConnectionForced, "broker forced connection closure with reason 'shutdown'")
}

var lineBreaks = strings.NewReplacer("\r", "", "\n", "")

// cleanName strips line breaks from a queue's or an exchange's name, as RabbitMQ does.
func cleanName(name string) string { return lineBreaks.Replace(name) }
