package streamproto

import (
	"cmp"
	"errors"

	"golang.org/x/sync/semaphore"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

// Options are one listener's. DefaultOptions has RabbitMQ's limits.
type Options struct {
	// MaxFrameBytes is zero for that of the largest message. Heartbeat is in seconds.
	MaxFrameBytes, Heartbeat uint32
	// Endpoints returns where each running node takes such a listener's clients, by its name. NodeName is this one's.
	Endpoints func() map[string]Endpoint
	NodeName  string
	Own       Endpoint

	bulkPlaces *semaphore.Weighted
}

// Endpoint is the address that a node gives clients for itself.
type Endpoint struct {
	Host string
	Port int
}

// DefaultOptions returns the limits that a server has unless told otherwise.
func DefaultOptions() Options { return Options{MaxFrameBytes: 1 << 20, Heartbeat: 60} }

// Greeter serves the clients of a listener.
func Greeter(options Options) socket.Greeter {
	options.bulkPlaces = semaphore.NewWeighted(maxBulkReaders)
	return func(client *socket.Conn) (socket.Handler, error) {
		return &connection{client: client, options: &options, maxFrameBytes: maxHandshakeBytes}, nil
	}
}

var codes = map[broker.ErrorKind]uint16{
	broker.NotFound:     wire.NoStream,
	broker.AccessDenied: wire.AccessRefused,
	broker.NotAdmitted:  wire.AccessRefused,
	broker.Locked:       wire.PreconditionFailed,
	broker.Invalid:      wire.PreconditionFailed,
	broker.Unsupported:  wire.PreconditionFailed,
	broker.Unavailable:  wire.NotAvailable,
	broker.Disconnected: wire.NotAvailable,
}

// codeOf returns what a client is told of an outcome.
func codeOf(err error) uint16 {
	if refusal, refused := errors.AsType[*broker.Error](err); refused {
		return cmp.Or(codes[refusal.Kind], wire.InternalError)
	}
	if refusal, refused := errors.AsType[*wire.Error](err); refused {
		return refusal.Code
	}
	if err != nil {
		return wire.InternalError
	}
	return wire.OK
}

// leaderError is for a call to a stream that has been found. If that is "not found", it has no leader just now.
func leaderError(err error) error {
	if codeOf(err) == wire.NoStream {
		return wire.Errorf(wire.NotAvailable, "%v", err)
	}
	return err
}

// maxNameBytes bounds the name of a stream, a producer or a consumer, and a binding's key.
const maxNameBytes = 255

func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > maxNameBytes {
			return wire.Errorf(wire.PreconditionFailed, "the name %.40q has more than %d bytes", name, maxNameBytes)
		}
	}
	return nil
}
