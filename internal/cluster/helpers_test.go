package cluster

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

const (
	dataDir      = "/data"
	testPatience = 30 * time.Second
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testPatience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", testPatience, what)
		}
	}
}

type testLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *testLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *testLog) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

// testNode is a broker in this process, on a simulated disk.
type testNode struct {
	*Node
	t      testing.TB
	disk   *simfs.FS
	served *broker.Broker
	log    *testLog
	close  func()
}

// boot starts a node on a new port, which it tells the others of itself.
func boot(t testing.TB, name string, disk *simfs.FS, join ...string) *testNode {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return bootOn(t, listener, name, disk, join...)
}

func bootOn(t testing.TB, listener net.Listener, name string, disk *simfs.FS, join ...string) *testNode {
	t.Helper()
	cookie, err := mesh.ParseCookie("the-cookie-of-" + t.Name() + "-in-this-process")
	must(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), testPatience)
	defer cancel()
	n := &testNode{t: t, disk: disk, log: new(testLog)}
	n.Node = New(ctx, Options{
		Name: name, Listener: listener, Address: listener.Addr().String(), Join: join, Cookie: cookie,
		TickTime: 2 * time.Second, Logger: slog.New(slog.NewTextHandler(n.log, nil)),
	})
	seed := []meta.Entity{&meta.VHost{Name: "/"}, &meta.User{Name: "u"}, &meta.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*", Read: ".*"}}
	n.served, err = broker.Open(broker.Options{FS: disk, Dir: dataDir, Cluster: n.Node, FirstBoot: seed})
	must(t, err)
	n.close = sync.OnceFunc(func() { must(t, n.served.Close()) })
	t.Cleanup(n.close)
	return n
}

func bootThree(t *testing.T) (a, b, c *testNode) {
	t.Helper()
	a = boot(t, "a", simfs.New(1))
	b, c = boot(t, "b", simfs.New(2), a.options.Address), boot(t, "c", simfs.New(3), a.options.Address)
	eventually(t, "three voters", func() bool { return a.Status().Survives == 1 && b.Status().Survives == 1 && c.Status().Survives == 1 })
	return a, b, c
}

func leaderOf(t *testing.T, nodes ...*testNode) (leader *testNode) {
	t.Helper()
	eventually(t, "a leader", func() bool {
		for _, n := range nodes {
			if n.parts.group.Leading() {
				leader = n
			}
		}
		return leader != nil
	})
	return leader
}

type quietClient struct{}

func (quietClient) Disconnect(*broker.Error) {}
func (quietClient) AlarmChanged()            {}

func (n *testNode) connect() *broker.Session {
	n.t.Helper()
	s, err := n.served.Connect(n.served.Users.Principal("u"), "/", quietClient{})
	must(n.t, err)
	return s
}

func (n *testNode) declare(queue string) {
	n.t.Helper()
	s := n.connect()
	defer s.Close()
	_, err := s.DeclareQueue(broker.QueueDeclaration{Name: queue, Durable: true})
	must(n.t, err)
}

func (n *testNode) Status() Status { return n.Admin().Status() }

func (n *testNode) lastIndex() uint64 {
	index, _ := n.store.LastEntry()
	return index
}

func (n *testNode) queues() int { return len(n.served.Definitions.List(meta.KindQueue)) }

// editStore works on the cluster's log of a disk that no node is using.
func editStore(t *testing.T, fs *simfs.FS, edit func(*consensus.Store)) {
	t.Helper()
	disk, err := segment.OpenStore(fs, dataDir, segment.Options{})
	must(t, err)
	store, recovery, err := consensus.OpenStore(disk)
	must(t, err)
	if len(recovery.Damage) > 0 {
		t.Fatal("the cluster's log is damaged")
	}
	edit(store)
	must(t, store.Close())
	must(t, disk.Close())
}
