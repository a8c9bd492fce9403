// Package exception gives each of the broker's refusals its AMQP 0-9-1 reply code.
package exception

import (
	"cmp"
	"errors"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
)

var codes = map[broker.ErrorKind]uint16{
	broker.NotFound:     wire.NotFound,
	broker.AccessDenied: wire.AccessRefused,
	broker.Locked:       wire.ResourceLocked,
	broker.Invalid:      wire.PreconditionFailed,
	broker.Malformed:    wire.FrameError,
	broker.NotAdmitted:  wire.NotAllowed,
	broker.Disconnected: wire.ConnectionForced,
	broker.Unavailable:  wire.InternalError,
	broker.Unsupported:  wire.NotImplemented,
}

// Of returns what a client is told of an error: one of the broker's with its code, or one that
// has a code already. It is false for any other, such as a socket's, and for nil.
func Of(err error) (*wire.Error, bool) {
	if refusal, refused := errors.AsType[*broker.Error](err); refused {
		return wire.Errorf(cmp.Or(codes[refusal.Kind], wire.InternalError), "%s", refusal.Reason), true
	}
	return errors.AsType[*wire.Error](err)
}
