package mesh

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func connect(t *testing.T) (dialled, accepted *Conn) {
	t.Helper()
	cookie, err := ParseCookie(strings.Repeat("c", minCookieBytes))
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err = errors.Join(err, listenErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	done := make(chan error, 1)
	go func() {
		raw, err := listener.Accept()
		if err == nil {
			accepted, err = Accept(t.Context(), raw, cookie, time.Minute)
		}
		done <- err
	}()
	dialled, err = Dial(t.Context(), listener.Addr().String(), cookie, time.Minute)
	if err = errors.Join(err, <-done); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dialled.Close)
	t.Cleanup(accepted.Close)
	return dialled, accepted
}

func link(t *testing.T) (near, far *Link) {
	t.Helper()
	dialled, accepted := connect(t)
	done := make(chan error, 1)
	go func() {
		var err error
		far, err = newLink(accepted, Identity{}, false, time.Minute)
		done <- err
	}()
	near, err := newLink(dialled, Identity{}, true, time.Minute)
	if err = errors.Join(err, <-done); err != nil {
		t.Fatal(err)
	}
	return near, far
}

func TestAStreamThatIsNotReadHoldsUpNoOther(t *testing.T) {
	near, far := link(t)
	bulk, written := bytes.Repeat([]byte("b"), 16*streamWindowBytes), make(chan error, 1)
	go func() {
		_, err := near.outgoing[0].conn.Write(bulk)
		written <- err
	}()
	first, beat := make([]byte, 1), make([]byte, 4)
	if _, err := io.ReadFull(far.incoming[0].conn, first); err != nil {
		t.Fatal(err)
	}
	for range 200 {
		_, writeErr := near.outgoing[1].conn.Write([]byte("beat"))
		if _, err := io.ReadFull(far.incoming[1].conn, beat); errors.Join(writeErr, err) != nil || string(beat) != "beat" {
			t.Fatalf("got %q: %v, %v", beat, writeErr, err)
		}
	}
	select {
	case err := <-written:
		t.Fatalf("the bulk stream was not held to its credit: %v", err)
	default:
	}
	if _, err := io.CopyN(io.Discard, far.incoming[0].conn, int64(len(bulk)-1)); errors.Join(err, <-written) != nil {
		t.Fatalf("the bulk stream did not finish: %v", err)
	}
}

func TestAnOversizedMessageIsRefusedByItsLength(t *testing.T) {
	err := readMessages(strings.NewReader("\xff\xff\xff\xff"), func([]byte) error { return errors.New("it was handled") })
	if err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Fatalf("got %v", err)
	}
}
