package amqpclient

import (
	"net"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
)

// peer is a broker whose every frame a test writes.
type peer struct {
	t      *testing.T
	socket net.Conn
	in     input
	login  *wire.ConnectionStartOk
}

func newPeer(t *testing.T) (*peer, net.Conn) {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = far.Close() })
	return &peer{t: t, socket: far, in: input{stream: far}}, near
}

func connect(t *testing.T, config Config) (*peer, *Conn) {
	p, near := newPeer(t)
	go p.greet()
	c, err := open(t.Context(), near, config)
	must(t, err)
	t.Cleanup(func() { c.Abort(ErrClosed) })
	return p, c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p *peer) greet() {
	_, _ = p.socket.Read(make([]byte, len(wire.ProtocolHeader)))
	p.send(0, &wire.ConnectionStart{Mechanisms: "AMQPLAIN PLAIN EXTERNAL"})
	p.login, _ = p.next().(*wire.ConnectionStartOk)
	p.send(0, &wire.ConnectionTune{ChannelMax: 2, FrameMax: wire.MinFrameMax, Heartbeat: 60})
	p.next()
	p.next()
	p.send(0, &wire.ConnectionOpenOk{})
}

func (p *peer) write(frames []byte) { _, _ = p.socket.Write(frames) }

// send writes methods at once, so that one read has them all.
func (p *peer) send(channel uint16, methods ...wire.Method) {
	var frames []byte
	for _, method := range methods {
		frames = wire.AppendMethod(frames, channel, method)
	}
	p.write(frames)
}

func withContent(method wire.Method, m Message) []byte {
	frames := wire.AppendContentHeader(wire.AppendMethod(nil, 1, method), 1, uint64(len(m.Body)), m.Properties)
	return wire.AppendBody(frames, 1, m.Body, wire.MinFrameMax)
}

// next skips all but methods, and returns nil once the client has gone.
func (p *peer) next() wire.Method {
	for {
		frame, found, err := p.in.next()
		if err != nil || !found && p.in.fill() != nil {
			return nil
		}
		if found && frame.Type == wire.FrameMethod {
			method, _ := wire.DecodeMethod(frame.Payload)
			return method
		}
	}
}

// answer replies to each of the client's next calls on channel 1, in the background.
func (p *peer) answer(replies ...wire.Method) {
	go func() {
		for _, reply := range replies {
			p.next()
			p.send(1, reply)
		}
	}()
}

// discard reads in the background until the client has gone.
func (p *peer) discard() {
	go func() {
		for p.next() != nil {
			continue
		}
	}()
}
