// Package sockettest plays a client's bytes to a protocol's front end, over a broker on a simulated disk.
package sockettest

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// Login is the PLAIN response of the user who may do anything in the virtual host "/". That has the queue "q".
const Login = "\x00u\x00p"

// Outcome is what a client has left behind.
type Outcome struct {
	Broker *broker.Broker
	// Answers is all that the client was sent, and Log the server's.
	Answers []byte
	Log     string
}

// Play returns once the connection has ended. The client hangs up after its script, and a panic fails the test.
func Play(t *testing.T, greet socket.Greeter, script io.Reader) Outcome {
	t.Helper()
	var log, answers lockedBuffer
	server := OpenServer(t, &log)
	t.Cleanup(func() { _ = server.Broker.Close() })
	PlayTo(server, greet, script, &answers)
	outcome := Outcome{server.Broker, answers.copy(), string(log.copy())}
	if strings.Contains(outcome.Log, "panic in a connection") {
		t.Fatal(outcome.Log)
	}
	return outcome
}

// OpenServer returns one that takes Login. The caller closes its broker.
func OpenServer(t *testing.T, log io.Writer) *socket.Server {
	t.Helper()
	hash, _ := auth.HashPassword("", "p") // The default algorithm exists.
	b, err := broker.Open(broker.Options{FS: simfs.New(1), Dir: "/data", FirstBoot: []meta.Entity{
		&meta.VHost{Name: "/"}, &meta.User{Name: "u", PasswordHash: hash}, &meta.Queue{VHost: "/", Name: "q", Durable: true},
		&meta.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*", Read: ".*"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	options := socket.DefaultOptions()
	options.Logger = slog.New(slog.NewTextHandler(log, nil))
	return socket.NewServer(b, options)
}

// PlayTo plays a script to a server that the caller has opened, and returns once the connection has ended.
func PlayTo(server *socket.Server, greet socket.Greeter, script io.Reader, answers io.Writer) {
	pipe, _ := net.Pipe()
	played := scriptedSocket{pipe, script, answers, make(chan struct{})}
	server.Adopt(played, &socket.Listener{Greet: greet})
	<-played.closed
}

type scriptedSocket struct {
	net.Conn
	script  io.Reader
	answers io.Writer
	closed  chan struct{}
}

func (s scriptedSocket) Read(dst []byte) (int, error)  { return s.script.Read(dst) }
func (s scriptedSocket) Write(src []byte) (int, error) { return s.answers.Write(src) }

func (s scriptedSocket) Close() error {
	close(s.closed)
	return nil
}

type lockedBuffer struct {
	mu      sync.Mutex
	written bytes.Buffer
}

func (b *lockedBuffer) Write(src []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.written.Write(src)
}

func (b *lockedBuffer) copy() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return bytes.Clone(b.written.Bytes())
}
