package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/meta"
)

// A plain password is salted anew at each boot, so every boot has a change to make.
const bootDefinitions = `{"vhosts": [{"name": "/"}], "users": [{"name": "app", "password": "p"}], "queues": [{"vhost": "/", "name": "q"}],
	"bindings": [{"vhost": "/", "source": "amq.direct", "destination": "q", "destination_type": "queue", "routing_key": "k"}]}`

// member is a node whose boot runs in the background.
type member struct {
	*node
	settings *config.Config
	booted   chan error
}

func newMembers(t *testing.T, count int) (members []*member) {
	shared, addresses, held := newNode(t), []string{}, []listener{}
	for range count {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		addresses, held = append(addresses, l.Addr().String()), append(held, listener{Listener: l})
	}
	closeAll(held)
	file := shared.write("definitions.json", []byte(bootDefinitions))
	for i, address := range addresses {
		m := &member{node: newNode(t), booted: make(chan error, 1)}
		var err error
		m.settings, err = config.Load(config.Sources{Flags: map[string]string{
			"data-dir": m.dir, "node-name": fmt.Sprint("n", i), "amqp-listen": "none", "http-listen": "none", "net-ticktime": "1",
			"cluster-listen": address, "join": strings.Join(addresses, ","), "cookie-file": filepath.Join(shared.dir, "cookie"), "load-definitions": file,
		}})
		must(t, err)
		members = append(members, m)
	}
	return members
}

func (m *member) boot(ctx context.Context) {
	go func() {
		var err error
		m.Server, err = Start(ctx, m.settings, "test", slog.New(slog.NewTextHandler(m, nil)))
		m.booted <- err
	}()
}

func expectDefinitionsThenStop(t *testing.T, members []*member) {
	t.Helper()
	for _, m := range members {
		must(t, <-m.booted)
	}
	for _, m := range members {
		queues, bindings, users := m.broker.Definitions.List(meta.KindQueue), m.broker.Definitions.List(meta.KindBinding), m.broker.Definitions.List(meta.KindUser)
		if len(queues) != 1 || len(bindings) != 1 || len(users) != 1 {
			t.Fatalf("%s has the queues %v, bindings %v and users %v", m.settings.NodeName, queues, bindings, users)
		} else if queues[0].(*meta.Queue).Log != members[0].broker.Definitions.List(meta.KindQueue)[0].(*meta.Queue).Log {
			t.Errorf("%s has a queue of its own", m.settings.NodeName)
		}
	}
	for _, m := range members {
		must(t, m.Stop())
	}
}

func TestEveryMemberLoadsDefinitionsAtBoot(t *testing.T) {
	members := newMembers(t, 3)
	for _, m := range members {
		m.boot(t.Context())
	}
	expectDefinitionsThenStop(t, members)

	const waiting = "waiting to load the definitions"
	first := members[0]
	before := first.logged(waiting)
	ctx, interrupt := context.WithCancel(t.Context())
	first.boot(ctx)
	eventually(t, waiting, func() bool { return first.logged(waiting) > before })
	interrupt()
	if err := <-first.booted; !errors.Is(err, context.Canceled) {
		t.Fatalf("an interrupted boot gave %v", err)
	}

	first.boot(t.Context())
	eventually(t, waiting, func() bool { return first.logged(waiting) > before+1 })
	for _, m := range members[1:] {
		m.boot(t.Context())
	}
	expectDefinitionsThenStop(t, members)
}

func TestCheckReadsTheCookieAndMakesNone(t *testing.T) {
	n := newNode(t)
	path := filepath.Join(n.dir, "cookie")
	c, err := config.Load(config.Sources{Flags: map[string]string{"cluster-listen": "127.0.0.1:0", "cookie-file": path}})
	must(t, err)
	must(t, Check(c))
	if _, err = os.Stat(path); err == nil {
		t.Error("the check made a cookie")
	}
	n.write("cookie", []byte("short"))
	wantError(t, Check(c), "at least 20 characters")
	n.write("cookie", []byte("ABCDEFGHIJKLMNOPQRST"))
	if must(t, Check(c)); runtime.GOOS != "windows" {
		must(t, os.Chmod(path, 0o644))
		wantError(t, Check(c), "chmod 600")
	}
}
