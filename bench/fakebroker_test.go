package bench

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
)

// fakeBroker has one queue in memory, no prefetch, and a fault of the test's choosing.
type fakeBroker struct {
	// enqueue says what the n-th publish, from 1, adds to the queue.
	enqueue func(n uint64, body []byte) [][]byte
	// confirm says what the n-th publish is answered with.
	confirm func(n uint64) wire.Method

	mu                 sync.Mutex
	ready              [][]byte
	consumer           net.Conn
	delivered, settled uint64
}

// start returns a small run's configuration, aimed at the broker.
func (b *fakeBroker) start(t *testing.T) Config {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go b.serve(conn)
		}
	}()
	c := DefaultConfig()
	c.URL, c.Messages, c.InFlight, c.AckEvery = "amqp://user:secret@"+listener.Addr().String(), 100, 8, 7
	return c
}

type fakeSession struct {
	*fakeBroker
	conn       net.Conn
	confirming bool
	published  uint64
	size       uint64
	body       []byte
}

func (b *fakeBroker) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	if _, err := io.CopyN(io.Discard, conn, int64(len(wire.ProtocolHeader))); err != nil {
		return
	}
	s := &fakeSession{fakeBroker: b, conn: conn}
	s.send(&wire.ConnectionStart{})
	var unparsed []byte
	for chunk := make([]byte, wire.MinFrameMax); ; {
		frame, n, err := wire.ParseFrame(unparsed, wire.MinFrameMax)
		if n > 0 {
			s.take(frame)
			unparsed = unparsed[n:]
		} else if err == nil {
			n, err = conn.Read(chunk)
			unparsed = append(unparsed, chunk[:n]...)
		}
		if err != nil {
			return
		}
	}
}

func (s *fakeSession) send(m wire.Method) {
	_, _ = s.conn.Write(wire.AppendMethod(nil, client.Channel, m))
}

func (s *fakeSession) take(frame wire.Frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch frame.Type {
	case wire.FrameMethod:
		m, _ := wire.DecodeMethod(frame.Payload)
		if reply := s.answer(m); reply != nil {
			s.send(reply)
		}
	case wire.FrameHeader:
		s.size, _, _ = wire.ParseContentHeader(frame.Payload)
		s.body = nil
	case wire.FrameBody:
		if s.body = append(s.body, frame.Payload...); uint64(len(s.body)) == s.size {
			s.accept(bytes.Clone(s.body))
		}
	}
	s.deliver()
}

var fakeReplies = map[wire.MethodID]wire.Method{
	wire.IDConnectionStartOk: &wire.ConnectionTune{FrameMax: wire.MinFrameMax},
	wire.IDConnectionOpen:    &wire.ConnectionOpenOk{},
	wire.IDConnectionClose:   &wire.ConnectionCloseOk{},
	wire.IDChannelOpen:       &wire.ChannelOpenOk{},
	wire.IDChannelClose:      &wire.ChannelCloseOk{},
	wire.IDConfirmSelect:     &wire.ConfirmSelectOk{},
	wire.IDBasicQos:          &wire.BasicQosOk{},
	wire.IDQueueDelete:       &wire.QueueDeleteOk{},
	wire.IDBasicCancel:       &wire.BasicCancelOk{},
}

func (s *fakeSession) answer(m wire.Method) wire.Method {
	switch m := m.(type) {
	case *wire.ConfirmSelect:
		s.confirming = true
	case *wire.BasicConsume:
		s.consumer = s.conn
	case *wire.BasicAck:
		s.settled = m.DeliveryTag
	case *wire.QueueDeclare:
		return &wire.QueueDeclareOk{MessageCount: uint32(uint64(len(s.ready)) + s.delivered - s.settled)}
	}
	return fakeReplies[m.ID()]
}

func (s *fakeSession) accept(body []byte) {
	s.published++
	if s.enqueue != nil {
		s.ready = append(s.ready, s.enqueue(s.published, body)...)
	} else {
		s.ready = append(s.ready, body)
	}
	if s.confirm != nil {
		s.send(s.confirm(s.published))
	} else if s.confirming {
		s.send(&wire.BasicAck{DeliveryTag: s.published})
	}
}

func (b *fakeBroker) deliver() {
	for ; b.consumer != nil && len(b.ready) > 0; b.ready = b.ready[1:] {
		b.delivered++
		frames := wire.AppendDeliver(nil, client.Channel, "0", b.delivered, false, nil, nil)
		frames = wire.AppendContentHeader(frames, client.Channel, uint64(len(b.ready[0])), nil)
		_, _ = b.consumer.Write(wire.AppendBody(frames, client.Channel, b.ready[0], wire.MinFrameMax))
	}
}
