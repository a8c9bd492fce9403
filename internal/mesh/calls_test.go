package mesh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
)

var testMethod = Method{Name: "test", Errors: []error{io.ErrNoProgress, io.ErrShortWrite}}

// pipe returns the two ends of a stream, each with its mux, and the far end's connection.
func pipe(t *testing.T, nearMux, farMux *Mux) (near, far *Stream, farConn net.Conn) {
	nearConn, farConn := net.Pipe()
	near, far = NewStream("far", nearConn), NewStream("near", farConn)
	var running sync.WaitGroup
	// Both end with the stream's error.
	running.Go(func() { _ = near.Serve(nearMux) })
	running.Go(func() { _ = far.Serve(farMux) })
	t.Cleanup(func() {
		_, _ = nearConn.Close(), farConn.Close()
		running.Wait()
	})
	return near, far, farConn
}

func muxOf(handle func([]byte) ([]byte, error)) *Mux {
	mux := new(Mux)
	mux.Handle(testMethod, func(_ string, request []byte) ([]byte, error) { return handle(request) })
	return mux
}

// serve returns a stream whose calls handle answers, and the server's end of its connection.
func serve(t *testing.T, handle func([]byte) ([]byte, error)) (*Stream, net.Conn) {
	near, _, farConn := pipe(t, new(Mux), muxOf(handle))
	return near, farConn
}

func ask(ctx context.Context, c Caller, request []byte) ([]byte, error) {
	return c.Call(ctx, testMethod, Raw(request))
}

func TestCallsAtOnceGetTheirOwnReplies(t *testing.T) {
	sizes := []int{0, 1, 100, 100, keptBufferBytes - 5, keptBufferBytes - 4, keptBufferBytes - 3, keptBufferBytes, keptBufferBytes + 1, 2 * keptBufferBytes}
	var arrived, calls sync.WaitGroup
	arrived.Add(len(sizes))
	caller, _ := serve(t, func(request []byte) ([]byte, error) {
		arrived.Done()
		arrived.Wait() // No call is answered until all are being handled.
		return bytes.Clone(request), nil
	})
	replies := make([][]byte, len(sizes))
	for i, size := range sizes {
		calls.Go(func() {
			var err error
			if replies[i], err = ask(t.Context(), caller, bytes.Repeat([]byte{byte(i)}, size)); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	for i, size := range sizes {
		if !bytes.Equal(replies[i], bytes.Repeat([]byte{byte(i)}, size)) {
			t.Errorf("call %d of %d bytes has another's reply", i, size)
		}
	}
}

func TestHandlersErrorReachesTheCaller(t *testing.T) {
	caller, _ := serve(t, func([]byte) ([]byte, error) { return []byte("ignored"), errors.New("no such replica") })
	if reply, err := ask(t.Context(), caller, nil); reply != nil || err == nil || err.Error() != "no such replica" {
		t.Fatalf("got %q, %v", reply, err)
	}
}

func TestLateReplyToACancelledCallIsDropped(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	late := make(chan struct{})
	caller, _ := serve(t, func(request []byte) ([]byte, error) {
		if cancel(); string(request) == "slow" {
			<-late
		}
		return bytes.Clone(request), nil
	})
	if _, err := ask(ctx, caller, []byte("slow")); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	caller.mu.Lock()
	if len(caller.pending) > 0 {
		t.Error("the call is still listed")
	}
	caller.mu.Unlock()
	close(late)
	for range 10 {
		if reply, err := ask(t.Context(), caller, []byte("quick")); err != nil || string(reply) != "quick" {
			t.Fatalf("got %q, %v", reply, err)
		}
	}
}

func TestCallsFailWithTheirStream(t *testing.T) {
	far := make(chan net.Conn, 1)
	caller, end := serve(t, func([]byte) ([]byte, error) { return nil, (<-far).Close() })
	far <- end
	for _, when := range []string{"waiting", "later"} {
		if _, err := ask(t.Context(), caller, nil); !errors.Is(err, ErrUnreachable) {
			t.Errorf("a %s call got %v", when, err)
		}
	}
}

func TestAMethodsErrorsKeepTheirIdentityAndText(t *testing.T) {
	caller, _ := serve(t, func([]byte) ([]byte, error) { return nil, fmt.Errorf("%w: of 3 bytes", io.ErrShortWrite) })
	_, err := ask(t.Context(), caller, nil)
	if !errors.Is(err, io.ErrShortWrite) || errors.Is(err, io.ErrNoProgress) || err.Error() != "short write: of 3 bytes" {
		t.Fatalf("got %v", err)
	}
}

func TestAnUnknownMethodIsNeverPassedOver(t *testing.T) {
	caller, _ := serve(t, func([]byte) ([]byte, error) { return nil, nil })
	later := Method{Name: "later"}
	if _, err := caller.Call(t.Context(), later, Raw(nil)); err == nil || !strings.Contains(err.Error(), `no method "later"`) {
		t.Fatalf("a call got %v", err)
	}
	caller.Send(later, Raw(nil))
	if _, err := ask(t.Context(), caller, nil); !errors.Is(err, ErrUnreachable) {
		t.Fatalf("after one that wants no reply, the stream gives %v", err)
	}
}

func TestCallsAndRepliesKeepTheirOrderBothWays(t *testing.T) {
	var nearMux, farMux Mux
	near, far, _ := pipe(t, &nearMux, &farMux)
	var heard, want []string
	nearMux.HandleInOrder(testMethod, func(r Request) error {
		heard = append(heard, "call "+string(r.Body))
		return nil
	})
	farMux.HandleInOrder(testMethod, func(r Request) error {
		far.Send(testMethod, Raw(r.Body))
		r.Reply(nil, Raw(r.Body))
		return nil
	})
	for i := range 200 {
		word := fmt.Sprint(i)
		want = append(want, "call "+word)
		if i%2 == 0 {
			near.Send(testMethod, Raw([]byte(word)))
			continue
		}
		want = append(want, "reply "+word)
		near.Start(testMethod, Raw([]byte(word)), func(reply []byte, _ error) { heard = append(heard, "reply "+string(reply)) })
	}
	if _, err := ask(t.Context(), near, nil); err != nil || !slices.Equal(heard, append(want, "call ")) {
		t.Fatalf("heard %q: %v", heard, err)
	}
}

func TestOneWayCallsAllocateNothing(t *testing.T) {
	var mux Mux
	mux.HandleInOrder(testMethod, func(Request) error { return nil })
	s, name, body := NewStream("far", duplex{strings.NewReader(""), io.Discard}), []byte(testMethod.Name), make([]byte, 100)
	s.out.writing = true // The writer's goroutine is left out.
	allocations := testing.AllocsPerRun(100, func() {
		s.out.pending = s.out.pending[:0]
		s.Send(testMethod, func(dst []byte) []byte { return append(dst, body...) })
		if err := s.takeRequest(&mux, 0, name, body); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 {
		t.Fatalf("%v allocations", allocations)
	}
}

type laneRecorder struct{ lanes []Lane }

func (r *laneRecorder) Call(_ context.Context, method Method, _ Encoder) ([]byte, error) {
	r.lanes = append(r.lanes, method.Lane)
	return Marshal(None{})
}

func TestALargeRequestLeavesTheControlLane(t *testing.T) {
	var to laneRecorder
	procedure := Procedure[[]byte, None]{Name: "test", Lane: Control}
	for _, size := range []int{10, bulkBytes, 10} {
		if _, err := procedure.Call(t.Context(), &to, make([]byte, size)); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(to.lanes, []Lane{Control, Bulk, Control}) {
		t.Fatalf("got %v", to.lanes)
	}
}
