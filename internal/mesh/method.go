package mesh

import (
	"context"
	"errors"
	"fmt"
)

// Lane is one of a link's streams. Each has its own credit, so a large or a slow call holds up only its own lane.
type Lane int

// The lanes.
const (
	// Control is for heartbeats, the metadata's Raft and other small calls.
	Control Lane = iota
	// Bulk is for large calls.
	Bulk
	// Queues is for clients' operations on another node's queues, which keep their order.
	Queues
	// Replication is for the replicated queues' Raft.
	Replication
	// CatchUp is for the checkpoints and bodies that a replica lacks.
	CatchUp
	// Bodies is for the pieces of large bodies.
	Bodies
	laneCount
)

// bulkBytes is the size from which a call could hold up a heartbeat.
const bulkBytes = 32 << 10

// Method is something that one node can ask of another.
type Method struct {
	// Name is what travels, and is unique among a mux's methods.
	Name string
	Lane Lane
	// Errors keep their identity on the way to the caller. They travel by position, so a new one goes at the end.
	Errors []error
}

// Encoder appends a request or a reply. It runs before the call that takes it returns, and must not block.
type Encoder = func(dst []byte) []byte

// Raw is the Encoder of bytes that are ready.
func Raw(encoded []byte) Encoder {
	return func(dst []byte) []byte { return append(dst, encoded...) }
}

// Caller makes calls to one node.
type Caller interface {
	// Call sends a request, and waits for its reply. It gives up when ctx or the link ends.
	Call(ctx context.Context, method Method, request Encoder) (reply []byte, err error)
}

// ErrUnreachable reports that there is no link to a node, or that it ended. The call may or may not have been handled.
var ErrUnreachable = errors.New("the node is not in contact")

// RemoteError is the error that another node's handler returned.
type RemoteError struct {
	text  string
	known error
}

func (e *RemoteError) Error() string { return e.text }

// Unwrap returns the one of the method's Errors that it was, if any.
func (e *RemoteError) Unwrap() error { return e.known }

// Procedure is a method whose request and response are values, which travel as [Marshal] writes them.
type Procedure[Request, Response any] Method

// Call calls the procedure. A large request leaves the Control lane for Bulk.
func (p Procedure[Request, Response]) Call(ctx context.Context, to Caller, request Request) (response Response, err error) {
	encoded, err := Marshal(request)
	if err != nil {
		return response, fmt.Errorf("encoding a request to %s: %w", p.Name, err)
	}
	if p.Lane == Control && len(encoded) >= bulkBytes {
		p.Lane = Bulk
	}
	reply, err := to.Call(ctx, Method(p), Raw(encoded))
	if err != nil {
		return response, err
	}
	return Unmarshal[Response](reply)
}

// Handle has a mux answer the procedure, as Mux.Handle does.
func (p Procedure[Request, Response]) Handle(mux *Mux, handle func(from string, request Request) (Response, error)) {
	mux.Handle(Method(p), func(from string, encoded []byte) ([]byte, error) {
		request, err := Unmarshal[Request](encoded)
		if err != nil {
			return nil, fmt.Errorf("a request to %s: %w", p.Name, err)
		}
		response, err := handle(from, request)
		if err != nil {
			return nil, err
		}
		return Marshal(response)
	})
}

// None is the request or the response of a procedure that has none.
type None struct{}
