package client

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

func pipe(t *testing.T) (c *Conn, broker net.Conn) {
	near, broker := net.Pipe()
	t.Cleanup(func() { _ = broker.Close() })
	return &Conn{socket: near, buffer: make([]byte, readBufferBytes)}, broker
}

func TestBlockedFollowsTheBroker(t *testing.T) {
	c, broker := pipe(t)
	for i, m := range []wire.Method{&wire.ConnectionUnblocked{}, &wire.ConnectionBlocked{Reason: "low on disk"}, &wire.ConnectionUnblocked{}} {
		go func() {
			_, _ = broker.Write(wire.AppendMethod(wire.AppendMethod(nil, 0, m), Channel, &wire.BasicQosOk{}))
		}()
		if _, err := await[*wire.BasicQosOk](c); err != nil {
			t.Fatal(err)
		}
		if reason, blocked := c.Blocked(); blocked != (i == 1) || blocked != (reason == "low on disk") {
			t.Errorf("after %s: %v, %q", m.ID(), blocked, reason)
		}
	}
}

func TestHeartbeatsGoOutAndSilenceFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, broker := pipe(t)
		heard := make(chan []byte)
		go func() {
			all, _ := io.ReadAll(broker)
			heard <- all
		}()
		if err := c.tune(t.Context(), &wire.ConnectionTune{Heartbeat: 10}); err != nil {
			t.Fatal(err)
		}
		c.Interrupt()
		if err := c.Read(); !errors.Is(err, ErrInterrupted) {
			t.Fatalf("got %v", err)
		}
		start := time.Now()
		if err := c.Read(); err == nil || time.Since(start) != 20*time.Second {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
		_ = c.socket.Close()
		if n := bytes.Count(<-heard, wire.AppendHeartbeat(nil)); n < 3 {
			t.Errorf("%d heartbeats in two intervals", n)
		}
	})
}
