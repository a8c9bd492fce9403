package mesh

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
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
			_ = readMessages(iotest.HalfReader(bytes.NewReader(stream)), func(message []byte) error {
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

func (duplex) Close() error { return nil }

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
	f.Add(framed([]byte("\x02\x00\x00\x00"), []byte("\x01\x00\x00\x00reply"), []byte("\x01\x00\x00\x00")))
	f.Add(framed([]byte("\x01\x00\x01\x07refusal")))
	f.Add(framed([]byte("\x01\x00\x03\x00")))
	f.Add(framed([]byte("\x01\x00")))
	f.Fuzz(func(t *testing.T, answers []byte) {
		sent := &signalWriter{written: make(chan struct{})}
		caller := NewStream("far", duplex{bytes.NewReader(answers), sent})
		go func() {
			<-sent.written
			_ = caller.Serve(new(Mux)) // The stream ends.
		}()
		reply, err := ask(t.Context(), caller, nil)
		answered := false
		_ = readMessages(bytes.NewReader(answers), func(message []byte) error {
			d := field.Reader{Rest: message}
			id, name, code, _ := d.Number(), d.Text(), d.Number(), d.Text()
			answered = answered || id == 1 && name == "" && code == codeOK && d.Err() == nil && bytes.Equal(d.Rest, reply)
			return nil
		})
		if err == nil && !answered {
			t.Fatalf("the call succeeded with %q, which nobody answered", reply)
		}
	})
}

// FuzzRequests checks that each well-formed request is handled once, and no other is.
func FuzzRequests(f *testing.F) {
	f.Add(framed([]byte("\x01\x04testfirst"), []byte("\x00\x04test"), []byte("\x02\x02no"), []byte("\x80"), []byte("\x03\x04testlast")))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var want, got []string
		_ = readMessages(bytes.NewReader(stream), func(message []byte) error {
			d := field.Reader{Rest: message}
			switch id, name := d.Number(), d.Text(); {
			case name == testMethod.Name:
				want = append(want, string(d.Rest))
			case name == "":
				_, _ = d.Number(), d.Text()
			case id == 0:
				return io.EOF
			}
			return d.Err()
		})
		var mu sync.Mutex
		_ = NewStream("far", duplex{bytes.NewReader(stream), io.Discard}).Serve(muxOf(func(request []byte) ([]byte, error) {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, string(request))
			return nil, nil
		}))
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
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

func greetingOf(lowest, highest uint32, value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, highest), framed(append(binary.BigEndian.AppendUint32(nil, lowest), value...))...)
}

// FuzzGreeting checks that what is accepted has a version in common with this node, and is what was sent.
func FuzzGreeting(f *testing.F) {
	type greeting struct {
		ID        string
		Addresses map[string]string
	}
	value, err := Marshal(greeting{"a", map[string]string{"b": "c"}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(greetingOf(minVersion, maxVersion, value))
	f.Add(greetingOf(maxVersion+1, maxVersion+1, value))
	f.Add([]byte("\x00\x00\x00\x01\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		conn := sendAndLeave(t, sent)
		var got greeting
		var err error
		if allocated := allocatedBy(func() { got, err = Receive[greeting](conn) }); allocated > 2*maxGreetingBytes+100*len(sent) {
			t.Fatalf("%d bytes allocated %d", len(sent), allocated)
		} else if err != nil {
			return
		}
		want, err := Unmarshal[greeting](sent[8:][4:binary.BigEndian.Uint32(sent[4:])])
		overlaps := binary.BigEndian.Uint32(sent) >= minVersion && binary.BigEndian.Uint32(sent[8:]) <= maxVersion
		if !overlaps || err != nil || !reflect.DeepEqual(got, want) {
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
	var opening []byte
	for lane := range uint32(laneCount) {
		opening = slices.Concat(opening, frame(window, opens, 2*lane+1, 1<<20), frame(window, accepts, 2*lane+2, 0))
	}
	f.Add(slices.Concat(opening, frame(data, 0, 1, 4), []byte("data"), frame(ping, opens, 0, 7), frame(goAway, 0, 0, 0)))
	f.Add(slices.Concat(opening, frame(data, 0, 1, 1<<31)))
	f.Fuzz(func(t *testing.T, sent []byte) {
		l, err := newLink(sendAndLeave(t, sent), Identity{}, false, time.Minute)
		if err != nil {
			return
		}
		received, _ := io.ReadAll(l.incoming[0].conn)
		<-l.Done()
		if len(received) > len(sent) {
			t.Fatalf("%d bytes came out of %d", len(received), len(sent))
		}
	})
}
