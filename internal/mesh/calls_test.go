package mesh

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"testing"
)

// serve returns a caller that handle answers, and the server's end of their stream.
func serve(t *testing.T, handle func([]byte) ([]byte, error)) (*StreamCaller, net.Conn) {
	near, far := net.Pipe()
	caller := NewCaller(near)
	var running sync.WaitGroup
	// Both end with the stream's error.
	running.Go(func() { _ = caller.Run() })
	running.Go(func() { _ = ServeCalls(far, handle) })
	t.Cleanup(func() {
		_, _ = near.Close(), far.Close()
		running.Wait()
	})
	return caller, far
}

func ask(ctx context.Context, c *StreamCaller, request []byte) ([]byte, error) {
	return c.Call(ctx, func(dst []byte) []byte { return append(dst, request...) })
}

func TestCallsAtOnceGetTheirOwnReplies(t *testing.T) {
	sizes := []int{0, 1, 100, 100, keptBufferBytes - 2, keptBufferBytes - 1, keptBufferBytes, 2 * keptBufferBytes}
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
		if _, err := ask(t.Context(), caller, nil); !errors.Is(err, errLinkEnded) {
			t.Errorf("a %s call got %v", when, err)
		}
	}
}
