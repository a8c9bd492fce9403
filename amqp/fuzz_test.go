package amqp

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// scriptedSocket plays a client's bytes, and then hangs up.
type scriptedSocket struct {
	net.Conn
	script io.Reader
	closed chan struct{}
}

func (s scriptedSocket) Close() error {
	close(s.closed)
	return nil
}

func (s scriptedSocket) Read(dst []byte) (int, error) { return s.script.Read(dst) }

func (scriptedSocket) Write(src []byte) (int, error) { return len(src), nil }

type lockedLog struct {
	sync.Mutex
	strings.Builder
}

func (l *lockedLog) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.Builder.Write(line)
}

func methods(channel uint16, list ...wire.Method) (frames []byte) {
	for _, m := range list {
		frames = wire.AppendMethod(frames, channel, m)
	}
	return frames
}

func publishFrames(channel uint16, key string, body []byte) []byte {
	properties := message.Properties{Flags: message.FlagMessageID, MessageID: []byte("id of " + key)}
	frames := methods(channel, &wire.BasicPublish{RoutingKey: key, Mandatory: true})
	return wire.AppendBody(wire.AppendContentHeader(frames, channel, uint64(len(body)), properties.Append(nil)), channel, body, wire.MinFrameMax)
}

// play runs one client that logs in, opens channel 1, and sends frames. It returns the broker and the server's log.
func play(t *testing.T, frames []byte, wrap func(io.Reader) io.Reader) (*broker.Broker, string) {
	t.Helper()
	hash, _ := auth.HashPassword("", "p")
	b, err := broker.Open(broker.Options{FS: simfs.New(1), Dir: "/data", FirstBoot: []meta.Entity{
		&meta.VHost{Name: "/"}, &meta.User{Name: "u", PasswordHash: hash}, &meta.Queue{VHost: "/", Name: "q", Durable: true},
		&meta.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*", Read: ".*"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	var log lockedLog
	options := socket.DefaultOptions()
	options.Logger = slog.New(slog.NewTextHandler(&log, nil))
	script := bytes.Join([][]byte{
		[]byte(wire.ProtocolHeader),
		methods(0, &wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00u\x00p"}, &wire.ConnectionTuneOk{}, &wire.ConnectionOpen{VirtualHost: "/"}),
		methods(1, &wire.ChannelOpen{}), frames,
	}, nil)
	pipe, _ := net.Pipe()
	played := scriptedSocket{pipe, wrap(bytes.NewReader(script)), make(chan struct{})}
	socket.NewServer(b, options).Adopt(played, &socket.Listener{Greet: Greeter(DefaultOptions())})
	<-played.closed
	log.Lock()
	defer log.Unlock()
	return b, log.String()
}

func whole(r io.Reader) io.Reader { return r }

func FuzzConnection(f *testing.F) {
	f.Add(bytes.Join([][]byte{
		methods(1, &wire.ConfirmSelect{}, &wire.BasicQos{PrefetchCount: 1, Global: true}, &wire.BasicConsume{Queue: "q", ConsumerTag: "c"}),
		publishFrames(1, "q", []byte("body")), publishFrames(1, "nowhere", nil),
		methods(1, &wire.BasicNack{Multiple: true, Requeue: true}, &wire.BasicRecover{Requeue: true}, &wire.BasicAck{DeliveryTag: 9}, &wire.ChannelCloseOk{}),
	}, nil))
	f.Add(bytes.Join([][]byte{
		methods(1, &wire.TxSelect{}, &wire.QueueDeclare{Exclusive: true, Arguments: message.Table{{Name: "x-max-priority", Value: message.Int32(2)}}}),
		publishFrames(1, "q", []byte("body")), methods(1, &wire.TxCommit{}, &wire.BasicGet{Queue: "q"}, &wire.BasicAck{DeliveryTag: 1}, &wire.TxRollback{}),
		methods(1, &wire.QueueBind{Exchange: "amq.topic", RoutingKey: "#"}, &wire.QueuePurge{}, &wire.QueueDelete{Queue: "q"}), methods(0, &wire.ConnectionClose{}),
	}, nil))
	f.Fuzz(func(t *testing.T, frames []byte) {
		if _, log := play(t, frames, whole); strings.Contains(log, "panic in a connection") {
			t.Fatal(log)
		}
	})
}
