package amqp

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

// endings leave a connection with nothing more to hear from the broker.
var endings = map[string]func(*rig) *pipeClient{
	"the client closes": func(r *rig) *pipeClient {
		c := r.dial(0)
		c.write(methods(0, &wire.ConnectionClose{}))
		await[*wire.ConnectionCloseOk](c)
		return c
	},
	"the broker closes": func(r *rig) *pipeClient {
		c := r.dial(0)
		c.write(methods(1, &wire.ChannelOpen{}))
		await[*wire.ConnectionClose](c)
		c.write(methods(0, &wire.ConnectionCloseOk{}))
		return c
	},
	"both close at once": func(r *rig) *pipeClient {
		c := r.dial(0)
		c.write(methods(1, &wire.ChannelOpen{}))
		await[*wire.ConnectionClose](c)
		c.write(methods(0, &wire.ConnectionClose{}))
		await[*wire.ConnectionCloseOk](c)
		return c
	},
	"the login is refused": func(r *rig) *pipeClient {
		c := r.connect()
		c.write([]byte(wire.ProtocolHeader))
		await[*wire.ConnectionStart](c)
		c.write(methods(0, &wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00u\x00wrong"}))
		return c
	},
	"the protocol is another": func(r *rig) *pipeClient {
		c := r.connect()
		c.write([]byte("AMQP\x00\x01\x00\x00"))
		if _, err := io.ReadFull(c.socket, make([]byte, len(wire.ProtocolHeader))); err != nil {
			r.Fatal(err)
		}
		return c
	},
}

func TestWritesAfterTheEndAreDiscardedForABoundedTime(t *testing.T) {
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				c := end(r)
				c.fill("q", 100, 1024)
				if ready := r.ready("q"); ready != 0 {
					r.Errorf("%d messages were taken after the end", ready)
				}
				time.Sleep(closeTimeout)
				synctest.Wait()
				if _, err := c.socket.Write([]byte{0}); err == nil {
					r.Error("the socket is still open")
				}
			})
		})
	}
}

func TestAClosedConnectionLeavesRoomAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.server.Options.MaxConnections = 1
		endings["the client closes"](r)
		r.dial(0)
	})
}
