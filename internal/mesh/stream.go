package mesh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/wake"
)

// A message on a stream is a call's number and a method's name. In a request the body
// follows, and the number is zero if no reply is wanted. In a reply the name is empty, and
// one of these codes, an error's text and the body follow.
const (
	codeOK = iota
	codeOtherError
	// codeKnownError is that of the method's first error. The others follow it.
	codeKnownError
)

// backlogBytes is how much may be unsent on a stream before AwaitRoom waits.
const backlogBytes = 2 << 20

// Stream is one end of an ordered stream, on which both ends may call. Sending never waits:
// all that gathers during one write goes in the next. It is safe for concurrent use.
type Stream struct {
	peer string
	conn io.ReadWriteCloser
	out  *sender
	// handlers counts the calls that are being answered in goroutines.
	handlers sync.WaitGroup

	mu     sync.Mutex
	lastID uint64
	// pending is nil once the stream has ended.
	pending map[uint64]pendingCall
}

type pendingCall struct {
	knownErrors []error
	done        func(reply []byte, err error)
}

type outcome struct {
	reply []byte
	err   error
}

// NewStream returns a stream to the node with that ID. It needs Serve, to hear replies too.
func NewStream(peer string, conn io.ReadWriteCloser) *Stream {
	return &Stream{peer: peer, conn: conn, out: newSender(conn), pending: map[uint64]pendingCall{}}
}

// Send makes a call that wants no reply. It is dropped if the stream has failed.
func (s *Stream) Send(method Method, request Encoder) { s.sendRequest(0, method.Name, request) }

func (s *Stream) sendRequest(id uint64, name string, request Encoder) {
	s.out.addMessage(func(dst []byte) []byte {
		dst = field.AppendNumbers(dst, id)
		dst = field.AppendBytes(dst, name)
		return request(dst)
	})
}

// Start makes a call, and has done called once with its outcome, in order with the calls that the other end makes.
// Done must not block. The reply lasts until it returns, and may have a body beside an error.
func (s *Stream) Start(method Method, request Encoder, done func(reply []byte, err error)) {
	s.start(method, request, done)
}

func (s *Stream) start(method Method, request Encoder, done func([]byte, error)) (id uint64) {
	s.mu.Lock()
	if s.pending != nil {
		s.lastID++
		id = s.lastID
		s.pending[id] = pendingCall{method.Errors, done}
	}
	s.mu.Unlock()
	if id == 0 {
		done(nil, ErrUnreachable)
	} else {
		s.sendRequest(id, method.Name, request)
	}
	return id
}

// Call implements Caller.
func (s *Stream) Call(ctx context.Context, method Method, request Encoder) ([]byte, error) {
	done := make(chan outcome, 1)
	id := s.start(method, request, func(reply []byte, err error) {
		switch {
		case err != nil:
			reply = nil
		case len(reply) <= keptBufferBytes: // A larger message's memory is never reused.
			reply = bytes.Clone(reply)
		}
		done <- outcome{reply, err}
	})
	select {
	case o := <-done:
		return o.reply, o.err
	case <-ctx.Done():
		s.takePending(id)
		return nil, ctx.Err()
	}
}

func (s *Stream) takePending(id uint64) (call pendingCall, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	call, found = s.pending[id]
	delete(s.pending, id)
	return call, found
}

// AwaitRoom waits while much is unsent. It is how a slow peer slows a publisher.
func (s *Stream) AwaitRoom() { _ = s.out.awaitBelow(backlogBytes) } // Serve reports a failure.

// Serve reads the stream until it fails or the other end breaks the protocol. It then closes
// the stream, fails the calls that wait for a reply, and waits for its own handlers.
func (s *Stream) Serve(mux *Mux) error {
	err := readMessages(s.conn, func(message []byte) error {
		r := field.Reader{Rest: message}
		id, name := r.Number(), r.Bytes()
		switch {
		case r.Err() != nil:
			return r.Err()
		case len(name) == 0:
			return s.takeReply(id, r.Rest)
		}
		return s.takeRequest(mux, id, name, r.Rest)
	})
	_ = s.conn.Close() // It has failed already, or is of no more use.
	s.mu.Lock()
	pending := s.pending
	s.pending = nil
	s.mu.Unlock()
	for _, call := range pending {
		call.done(nil, ErrUnreachable)
	}
	s.handlers.Wait()
	return err
}

func (s *Stream) takeReply(id uint64, message []byte) error {
	r := field.Reader{Rest: message}
	code, text := r.Number(), r.Text()
	if r.Err() != nil {
		return r.Err()
	}
	call, found := s.takePending(id)
	switch {
	case !found: // Its caller has given up.
	case code == codeOK:
		call.done(r.Rest, nil)
	case code >= codeKnownError && code-codeKnownError < uint64(len(call.knownErrors)):
		call.done(r.Rest, &RemoteError{text: text, known: call.knownErrors[code-codeKnownError]})
	default:
		call.done(r.Rest, &RemoteError{text: text})
	}
	return nil
}

var requestBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (s *Stream) takeRequest(mux *Mux, id uint64, name, body []byte) error {
	route, err := mux.find(name)
	if err != nil && id == 0 {
		return err // Nobody would hear that it was passed over.
	}
	if err != nil {
		Responder{stream: s, id: id}.Reply(err, nil)
		return nil
	}
	responder := Responder{stream: s, id: id, knownErrors: route.method.Errors}
	if route.inOrder != nil {
		return route.inOrder(Request{Body: body, Responder: responder})
	}
	buffer := requestBuffers.Get().(*[]byte)
	*buffer = append((*buffer)[:0], body...)
	s.handlers.Go(func() {
		wake.GrowStack()
		defer requestBuffers.Put(buffer)
		reply, err := route.concurrent(s.peer, *buffer)
		if err != nil {
			reply = nil
		}
		responder.Reply(err, Raw(reply))
	})
	return nil
}

// Request is a call that is handled in order. Its body lasts until the handler returns, and its Responder for longer.
type Request struct {
	Body []byte
	Responder
}

// Responder is the way to answer one call.
type Responder struct {
	stream      *Stream
	id          uint64
	knownErrors []error
}

// WantsReply is false for a call that was made with Send.
func (r Responder) WantsReply() bool { return r.id != 0 }

// Reply answers the call, unless it wants no reply. The body may be nil.
func (r Responder) Reply(err error, body Encoder) {
	if !r.WantsReply() {
		return
	}
	code, text := codeOK, ""
	if err != nil {
		code, text = codeOtherError, err.Error()
		if at := slices.IndexFunc(r.knownErrors, func(known error) bool { return errors.Is(err, known) }); at >= 0 {
			code = codeKnownError + at
		}
	}
	r.stream.out.addMessage(func(dst []byte) []byte {
		const noName = 0
		dst = field.AppendNumbers(dst, r.id, noName, uint64(code))
		dst = field.AppendBytes(dst, text)
		if body == nil {
			return dst
		}
		return body(dst)
	})
}

// Go runs the part of a handler that may wait. Serve does not return before it has.
func (r Responder) Go(work func()) { r.stream.handlers.Go(work) }
