package mesh

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/field"
)

func framed(messages ...[]byte) (stream []byte) {
	for _, message := range messages {
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(message))), message...)
	}
	return stream
}

func allocatedBy(run func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// FuzzReadMessages checks that the messages are the stream's, up to the first that is
// cut short or too large, and that a length allocates little before its bytes arrive.
func FuzzReadMessages(f *testing.F) {
	f.Add(framed([]byte("one"), nil, []byte("three")), uint32(0))
	for _, size := range []uint32{frameBytes, frameBytes + 1, keptBufferBytes, keptBufferBytes + 1, maxMessageBytes, maxMessageBytes + 1} {
		f.Add(binary.BigEndian.AppendUint32(nil, size), min(size, keptBufferBytes+1)+4)
	}
	f.Fuzz(func(t *testing.T, head []byte, padding uint32) {
		stream := slices.Concat(head, bytes.Repeat([]byte("padding"), int(padding%(2*keptBufferBytes))/7))
		rest := stream
		allocated := allocatedBy(func() {
			_ = ReadMessages(iotest.HalfReader(bytes.NewReader(stream)), func(message []byte) error {
				if int(binary.BigEndian.Uint32(rest)) != len(message) || !bytes.HasPrefix(rest[4:], message) {
					t.Fatalf("the message at %d is not the stream's", len(stream)-len(rest))
				}
				rest = rest[4+len(message):]
				return nil
			})
		})
		if len(rest) >= 4 && uint64(binary.BigEndian.Uint32(rest)) <= uint64(len(rest)-4) {
			t.Fatalf("the whole message at %d was not handled", len(stream)-len(rest))
		} else if allocated > 4*keptBufferBytes+10*len(stream) {
			t.Fatalf("%d bytes allocated %d", len(stream), allocated)
		}
	})
}

type duplex struct {
	io.Reader
	io.Writer
}

// signalWriter closes its channel at the first write.
type signalWriter struct {
	once    sync.Once
	written chan struct{}
}

func (w *signalWriter) Write(src []byte) (int, error) {
	w.once.Do(func() { close(w.written) })
	return len(src), nil
}

// FuzzAnswers checks that a call ends whatever is answered, and succeeds only with an answer to itself.
func FuzzAnswers(f *testing.F) {
	f.Add(framed(field.AppendNumbers(nil, 2, 0), append(field.AppendNumbers(nil, 1, 0), "reply"...), field.AppendNumbers(nil, 1, 0)))
	f.Add(framed(append(field.AppendNumbers(nil, 1, 1), "refusal"...)))
	f.Add(framed(field.AppendNumbers(nil, 1)))
	f.Fuzz(func(t *testing.T, answers []byte) {
		sent := &signalWriter{written: make(chan struct{})}
		caller := NewCaller(duplex{bytes.NewReader(answers), sent})
		go func() {
			<-sent.written
			_ = caller.Run() // The stream ends.
		}()
		reply, err := caller.Call(t.Context(), func(dst []byte) []byte { return dst })
		answered := false
		_ = ReadMessages(bytes.NewReader(answers), func(message []byte) error {
			d := field.Reader{Rest: message}
			answered = answered || d.Number() == 1 && !d.Flag() && d.Err() == nil && bytes.Equal(d.Rest, reply)
			return nil
		})
		if err == nil && !answered {
			t.Fatalf("the call succeeded with %q, which nobody answered", reply)
		}
	})
}

// FuzzRequests checks that each well-formed request is handled once, and no other is.
func FuzzRequests(f *testing.F) {
	f.Add(framed([]byte("\x01first"), []byte("\x02"), []byte("\x80"), []byte("\x03last")))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var want, got []string
		_ = ReadMessages(bytes.NewReader(stream), func(message []byte) error {
			d := field.Reader{Rest: message}
			if d.Number(); d.Err() == nil {
				want = append(want, string(d.Rest))
			}
			return d.Err()
		})
		synctest.Test(t, func(*testing.T) {
			var mu sync.Mutex
			_ = ServeCalls(duplex{bytes.NewReader(stream), io.Discard}, func(request []byte) ([]byte, error) {
				mu.Lock()
				defer mu.Unlock()
				got = append(got, string(request))
				return nil, nil
			})
			synctest.Wait()
		})
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("handled %q, want %q", got, want)
		}
	})
}

// recording is a socket whose peer has sent some bytes, and gone.
type recording struct {
	net.Conn
	sent io.Reader
}

func (r recording) Read(dst []byte) (int, error) { return r.sent.Read(dst) }
func (recording) Write(src []byte) (int, error)  { return len(src), nil }
func (recording) SetDeadline(time.Time) error    { return nil }
func (recording) Close() error                   { return nil }

// FuzzHandshake checks that no bytes get in without the cookie, not even a replay of a member's.
func FuzzHandshake(f *testing.F) {
	cookie, err := ParseCookie(strings.Repeat("c", minCookieBytes))
	if err != nil {
		f.Fatal(err)
	}
	near, far := net.Pipe()
	var member bytes.Buffer
	go func() {
		_ = tls.Client(near, cookie.tlsConfig()).Handshake() // The other end checks it.
		_ = near.Close()
	}()
	if _, err := Accept(f.Context(), tapped{far, &member}, cookie, time.Minute); err != nil {
		f.Fatal(err)
	}
	f.Add(member.Bytes())
	f.Add([]byte("AMQP\x00\x00\x09\x01"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		if _, err := Accept(t.Context(), recording{sent: bytes.NewReader(sent)}, cookie, time.Minute); err == nil {
			t.Fatal("it was accepted")
		}
	})
}

// tapped copies what is read.
type tapped struct {
	net.Conn
	copy io.Writer
}

func (t tapped) Read(dst []byte) (int, error) { return io.TeeReader(t.Conn, t.copy).Read(dst) }

// sendAndLeave returns the end of a new connection on which those bytes arrive, and then no more.
func sendAndLeave(t *testing.T, sent []byte) *Conn {
	dialled, accepted := connect(t)
	go func() {
		_, _ = dialled.secured.Write(sent) // The reader may refuse them early.
		_ = dialled.secured.CloseWrite()
	}()
	return accepted
}

// FuzzGreeting checks that what is accepted has this version, and is what was sent.
func FuzzGreeting(f *testing.F) {
	type greeting struct {
		ID        string
		Addresses map[string]string
	}
	for _, version := range []uint32{Version, Version + 1} {
		f.Add(append(binary.BigEndian.AppendUint32(nil, version), framed([]byte(`{"ID": "a", "Addresses": {"b": "c"}}`))...))
	}
	f.Add([]byte("\x00\x00\x00\x01\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		conn := sendAndLeave(t, sent)
		var got, want greeting
		var err error
		if allocated := allocatedBy(func() { got, err = Receive[greeting](conn) }); allocated > 2*maxGreetingBytes+100*len(sent) {
			t.Fatalf("%d bytes allocated %d", len(sent), allocated)
		} else if err != nil {
			return
		}
		err = json.Unmarshal(sent[8:][:binary.BigEndian.Uint32(sent[4:])], &want)
		if binary.BigEndian.Uint32(sent) != Version || err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("accepted as %+v", got)
		}
	})
}

// FuzzLink checks that whatever a member sends in place of streams, the link ends with its connection and invents no data.
func FuzzLink(f *testing.F) {
	const data, window, ping, goAway, opens, accepts = 0, 1, 2, 3, 1, 2
	frame := func(kind, flags byte, stream, length uint32) []byte {
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{0, kind, 0, flags}, stream), length)
	}
	f.Add(slices.Concat(frame(window, opens, 1, 1<<20), frame(window, accepts, 2, 0), frame(data, 0, 1, 4), []byte("data"), frame(ping, opens, 0, 7), frame(goAway, 0, 0, 0)))
	f.Add(slices.Concat(frame(window, opens, 1, 0), frame(data, 0, 1, 1<<31)))
	f.Fuzz(func(t *testing.T, sent []byte) {
		l, err := sendAndLeave(t, sent).Link(false, 1, time.Minute)
		if err != nil {
			return
		}
		received, _ := io.ReadAll(l.Accepted[0])
		if <-l.Done(); len(received) > len(sent) {
			t.Fatalf("%d bytes came out of %d", len(received), len(sent))
		}
	})
}
