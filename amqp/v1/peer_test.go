package v1

import (
	"bufio"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/socket/sockettest"
)

const patience = 20 * time.Second

// panicLog fails a test at a logged panic.
type panicLog struct{ report func(...any) }

func (l *panicLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "panic in a connection") {
		l.report(string(line))
	}
	return len(line), nil
}

// greeting logs in, and begins a session.
func greeting(window uint32) []byte {
	login := amqptype.Composite(frame.CodeSASLInit, amqptype.Symbol("PLAIN"), amqptype.Binary(sockettest.Login))
	open, begin := frame.Open{Container: "c", MaxFrameBytes: 4096}, frame.Begin{IncomingWindow: window, HandleMax: 1000}
	return slices.Concat([]byte(frame.SASLHeader), frames(login), []byte(frame.AMQPHeader), frames(open.Encode(), begin.Encode()))
}

// peer is a client on a pipe, which reads only when a test has it do so.
type peer struct {
	t    *testing.T
	pipe net.Conn
	in   *bufio.Reader
	// served is the broker's side.
	served *connection
}

func connect(t *testing.T, window uint32) *peer {
	server := sockettest.OpenServer(t, &panicLog{t.Error})
	near, far := net.Pipe()
	t.Cleanup(func() {
		_ = near.Close()
		_ = server.Broker.Close()
	})
	_ = near.SetDeadline(time.Now().Add(patience))
	p := &peer{t: t, pipe: near, in: bufio.NewReader(near)}
	server.Adopt(far, &socket.Listener{Greet: func(c *socket.Conn) (socket.Handler, error) {
		handler, err := Greeter(DefaultOptions())(c)
		p.served = handler.(*connection)
		return handler, err
	}})
	p.send(greeting(window))
	_, _ = p.in.Discard(len(frame.SASLHeader))
	p.await(frame.CodeSASLOutcome)
	_, _ = p.in.Discard(len(frame.AMQPHeader))
	p.await(frame.CodeBegin)
	return p
}

func (p *peer) send(sent ...[]byte) {
	p.t.Helper()
	if _, err := p.pipe.Write(slices.Concat(sent...)); err != nil {
		p.t.Fatal(err)
	}
}

// await skips to the next frame of a kind.
func (p *peer) await(code uint64) (f frame.Frame) {
	p.t.Helper()
	for read := []byte(nil); f.Code != code; {
		next, err := p.in.ReadByte()
		if err != nil {
			p.t.Fatalf("no performative 0x%x: %v", code, err)
		}
		read = append(read, next)
		if size, _ := f.Parse(read, len(read)+4096); size > 0 {
			read = nil
		}
	}
	return f
}
