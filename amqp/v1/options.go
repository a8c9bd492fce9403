package v1

import (
	"cmp"
	"errors"
	"time"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/socket"
)

// Options are this protocol's limits. DefaultOptions has RabbitMQ's.
type Options struct {
	MaxFrameBytes int
	// Heartbeat is the longest that a client is asked to stay silent, doubled. It is dead after twice this, and never if this is zero.
	Heartbeat time.Duration
	// MaxSessions is for each connection, and MaxLinks for each session.
	MaxSessions, MaxLinks int
	// DefaultVHost is for a client that names none.
	DefaultVHost string
	// NodeName is told to clients.
	NodeName string
}

// DefaultOptions returns the limits that a server has unless told otherwise.
func DefaultOptions() Options {
	return Options{MaxFrameBytes: 128 << 10, Heartbeat: time.Minute, MaxSessions: 64, MaxLinks: 256, DefaultVHost: "/"}
}

// Greeter serves a client whose protocol header has yet to be read.
func Greeter(options Options) socket.Greeter {
	return func(c *socket.Conn) (socket.Handler, error) {
		return &connection{client: c, options: &options, sessions: map[uint16]*session{}}, nil
	}
}

var conditions = map[broker.ErrorKind]string{
	broker.NotFound:     frame.NotFound,
	broker.AccessDenied: frame.UnauthorizedAccess,
	broker.Locked:       frame.ResourceLocked,
	broker.Invalid:      frame.PreconditionFailed,
	broker.Malformed:    frame.DecodeError,
	broker.NotAdmitted:  frame.NotAllowed,
	broker.Disconnected: frame.ConnectionForced,
	broker.Unsupported:  frame.NotImplemented,
}

// refusalOf returns what a client is told of an error, or nil for one such as a socket's.
func refusalOf(err error) *frame.Error {
	if refusal, refused := errors.AsType[*broker.Error](err); refused {
		return &frame.Error{Condition: cmp.Or(conditions[refusal.Kind], frame.InternalError), Description: refusal.Reason}
	}
	refusal, _ := errors.AsType[*frame.Error](err)
	return refusal
}

// explain is refusalOf that has words for any error.
func explain(err error) *frame.Error {
	return cmp.Or(refusalOf(err), &frame.Error{Condition: frame.InternalError, Description: err.Error()})
}
