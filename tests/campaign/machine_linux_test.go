//go:build external

package campaign

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/faulty"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// settings make files roll, compact and compress within seconds, and find damage as soon.
const settings = "segment_size = 64KiB\ncompress_after = 2s\nscrub_interval = 3s\n"

// machine is a node with its disk and its clock. Its clients may dial and call from any goroutine.
type machine struct {
	*node.Member
	t                                       *testing.T
	amqpAddress, streamAddress, httpAddress string
	http                                    *http.Client

	orders     faulty.Orders
	ordersFile string
	paused     bool
	// stacks are its goroutines when the cluster was found not to serve.
	stacks []byte
	// emptiedAt is when it was last found to have been removed from the cluster.
	emptiedAt time.Time
}

func newMachine(t *testing.T, member *node.Member, binary string, seed uint64) *machine {
	m := &machine{
		Member: member, t: t, amqpAddress: node.ReserveAddress(t), streamAddress: node.ReserveAddress(t), httpAddress: node.ReserveAddress(t),
		orders: faulty.Orders{DataDir: member.DataDir(), Seed: seed}, ordersFile: member.DataDir() + ".orders",
	}
	m.http = &http.Client{Transport: &http.Transport{DialContext: m.dial}}
	t.Cleanup(m.http.CloseIdleConnections)
	m.Options.Binary, m.Options.Config = binary, settings
	m.Options.Env = []string{faulty.OrdersVariable + "=" + m.ordersFile, "GOGC=300"} // Many nodes share the cores.
	m.Options.Flags = []string{"--amqp-listen", m.amqpAddress, "--stream-listen", m.streamAddress, "--http-listen", m.httpAddress, "--log-level", "debug"}
	m.mend()
	return m
}

func (m *machine) String() string { return m.Name }

func (m *machine) order(change func(*faulty.Orders)) {
	change(&m.orders)
	must(m.t, m.orders.Give(m.ordersFile))
}

// mend ends the faults of its disk, its clock and its scheduler.
func (m *machine) mend() {
	m.order(func(o *faulty.Orders) {
		*o = faulty.Orders{DataDir: o.DataDir, Seed: o.Seed + 1, SyncTime: time.Millisecond, Bug: o.Bug}
	})
	m.pause(false)
}

func (m *machine) pause(paused bool) {
	if m.paused != paused && m.Running() && !m.Exited() {
		must(m.t, syscall.Kill(m.Pid(), map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[paused]))
	}
	m.paused = paused && m.Running()
}

// awaitPause returns once no thread of a paused process is in mid-write.
func (m *machine) awaitPause() {
	client.Eventually(m.t, m.Name+" to stop", func() bool {
		if !m.Running() || m.Exited() {
			return true
		}
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", m.Pid())) // The pattern is well formed.
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, err := os.ReadFile(path)
			return err == nil && !bytes.Contains(status, []byte("(stopped)"))
		})
	})
}

// reap takes note of a process that has ended by itself, which only a power cut or its removal may cause.
func (m *machine) reap() {
	if !m.Exited() {
		return
	}
	log, exit := m.AwaitExit()
	switch remains := m.DataDir() + faulty.CutSuffix; {
	case strings.Contains(log, cluster.ErrRemoved.Error()):
		m.emptiedAt = time.Now()

		m.wipe(".")
		must(m.t, os.RemoveAll(remains))
	case !m.orders.CutAt.IsZero() && exit == nil:
		m.wipe(".")
		must(m.t, os.Rename(remains, m.DataDir()))
	case !m.orders.Fails(): // A boot may fail with its disk.
		m.t.Fatalf("%s exited by itself: %v\n%s", m, exit, log[max(0, len(log)-2000):])
	}
}

func (m *machine) boot() {
	if m.reap(); !m.Running() {
		m.Begin()
	}
}

func (m *machine) wipe(directories ...string) {
	for _, name := range directories {
		must(m.t, os.RemoveAll(filepath.Join(m.DataDir(), name)))
	}
}

func (m *machine) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	dial := func() (err error) {
		conn, err = (&net.Dialer{Timeout: time.Second}).DialContext(ctx, network, address)
		return err
	}
	if m.Options.Within == nil {
		err = dial()
	} else {
		err = m.Options.Within(dial)
	}
	return conn, err
}

// dialFor opens a socket that lasts no longer than ctx, and ends with no goodbye.
func (m *machine) dialFor(ctx context.Context, address string) (net.Conn, error) {
	conn, err := m.dial(ctx, "tcp", address)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

func (m *machine) connect(ctx context.Context) (*amqp.Connection, error) {
	return amqp.DialConfig("amqp://guest:guest@"+m.amqpAddress+"/", amqp.Config{
		Heartbeat: 2 * time.Second,
		Dial:      func(_, address string) (net.Conn, error) { return m.dialFor(ctx, address) },
	})
}

func (m *machine) channel(ctx context.Context) (*amqp.Channel, error) {
	conn, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn.Channel()
}

var errNotFound = errors.New("not found")

// call makes a request of the API. Any answer but a success is an error.
func (m *machine) call(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://guest:guest@"+m.httpAddress+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := m.http.Do(request)
	if err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); response.StatusCode == http.StatusNotFound {
		err = errNotFound
	} else if response.StatusCode/100 != 2 {
		err = fmt.Errorf("status %d: %s", response.StatusCode, bytes.TrimSpace(answer))
	}
	return answer, err
}

func fetch[Answer any](ctx context.Context, m *machine, path string) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	text, err := m.call(ctx, http.MethodGet, path, "")
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	return answer, err
}

func (m *machine) noteStacks() {
	ctx, cancel := context.WithTimeout(m.t.Context(), 3*time.Second)
	defer cancel()
	m.stacks, _ = m.call(ctx, http.MethodGet, "/debug/pprof/goroutine?debug=1", "") // A node that is down has none.
}

func (m *machine) hasSoundDisk() bool {
	return !m.orders.SyncsHang && !m.orders.Fails()
}
