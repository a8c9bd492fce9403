package amqp

import (
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// rig is a server on a simulated disk and clock. Its sockets have no buffers,
// so synctest.Wait returns exactly when back-pressure has stopped everything.
type rig struct {
	// greeting guards handlers while clients connect.
	greeting sync.Mutex
	*testing.T
	disk   *simfs.FS
	server *socket.Server
	// handlers has a pointer to each client's, which does not keep it in memory.
	handlers []weak.Pointer[connection]
}

const rigDiskFreeLimit = 1 << 30

// These are the bounds that docs/architecture.md gives.
const (
	congestedBytes = 256 << 10
	maxReplyBytes  = 16 << 20
	closeTimeout   = 3 * time.Second
)

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		hash, _ := auth.HashPassword("", "p")
		disk := simfs.New(1)
		disk.SetCapacity(16 * rigDiskFreeLimit)
		b, err := broker.Open(broker.Options{FS: disk, Dir: "/data", DiskFreeLimit: rigDiskFreeLimit, FirstBoot: []meta.Entity{
			&meta.VHost{Name: "/"}, &meta.User{Name: "u", PasswordHash: hash},
			&meta.Queue{VHost: "/", Name: "q", Durable: true}, &meta.Queue{VHost: "/", Name: "other", Durable: true},
			&meta.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*", Read: ".*"},
		}})
		if err != nil {
			t.Fatal(err)
		}
		r := &rig{T: t, disk: disk, server: socket.NewServer(b, socket.DefaultOptions())}
		defer func() {
			r.server.Shutdown()
			if err := b.Close(); err != nil {
				t.Error(err)
			}
		}()
		test(r)
	})
}

func (r *rig) ready(queue string) int {
	r.Helper()
	synctest.Wait()
	session, err := r.server.Broker.Connect(r.server.Broker.Users.Principal("u"), "/", absentClient{})
	if err != nil {
		r.Fatal(err)
	}
	defer session.Close()
	declared, err := session.DeclareQueue(broker.QueueDeclaration{Name: queue, Passive: true})
	if err != nil {
		r.Fatal(err)
	}
	return declared.Messages
}

// post runs work on each connection's own goroutine.
func (r *rig) post(work func(*connection)) {
	for _, handler := range r.handlers {
		c := handler.Value()
		c.client.Mailbox.Post(func() error {
			work(c)
			return nil
		})
	}
}

// pipeClient reads only when it is asked to.
type pipeClient struct {
	*rig
	socket net.Conn
	unread []byte
}

func (r *rig) connect() *pipeClient {
	near, far := net.Pipe()
	_ = near.SetDeadline(time.Now().Add(time.Hour))
	r.server.Adopt(far, &socket.Listener{Greet: func(client *socket.Conn) (socket.Handler, error) {
		handler, err := Greeter(DefaultOptions())(client)
		if c, is := handler.(*connection); is {
			r.greeting.Lock()
			defer r.greeting.Unlock()
			r.handlers = append(r.handlers, weak.Make(c))
		}
		return handler, err
	}})
	return &pipeClient{rig: r, socket: near}
}

// dial returns a connection whose channel 1 is open.
func (r *rig) dial(heartbeat uint16) *pipeClient {
	c := r.connect()
	properties := message.Table{}.With("capabilities", message.Nested(message.Table{}.With("connection.blocked", message.Bool(true))))
	c.write([]byte(wire.ProtocolHeader), methods(0,
		&wire.ConnectionStartOk{ClientProperties: properties, Mechanism: "PLAIN", Response: "\x00u\x00p"},
		&wire.ConnectionTuneOk{Heartbeat: heartbeat}, &wire.ConnectionOpen{VirtualHost: "/"},
	), methods(1, &wire.ChannelOpen{}))
	await[*wire.ChannelOpenOk](c)
	return c
}

func (c *pipeClient) write(frames ...[]byte) {
	c.Helper()
	if _, err := c.socket.Write(slices.Concat(frames...)); err != nil {
		c.Fatal(err)
	}
}

func (c *pipeClient) fill(queue string, count, size int) {
	c.Helper()
	frames := publishFrames(1, queue, make([]byte, size))
	for range count {
		c.write(frames)
	}
	synctest.Wait()
}

// next returns the next method, and skips other frames.
func (c *pipeClient) next() wire.Method {
	c.Helper()
	for {
		frame, size, err := wire.ParseFrame(c.unread, MaxFrameMax)
		if c.unread = c.unread[size:]; err == nil && size == 0 {
			c.unread = slices.Grow(c.unread, 64<<10)
			size, err = io.ReadAtLeast(c.socket, c.unread[len(c.unread):cap(c.unread)], 1)
			c.unread = c.unread[:len(c.unread)+size]
		} else if err == nil && frame.Type == wire.FrameMethod {
			var method wire.Method
			if method, err = wire.DecodeMethod(frame.Payload); err == nil {
				return method
			}
		}
		if err != nil {
			c.Fatal(err)
		}
	}
}

// await skips to the next M.
func await[M wire.Method](c *pipeClient) M {
	c.Helper()
	for {
		if m, ok := c.next().(M); ok {
			return m
		}
	}
}
