//go:build external && linux

package rabbit

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// patience bounds a boot, which takes long on a busy machine.
const patience = 3 * time.Minute

// Options adds to the way RabbitMQ is started. The zero value has the management plugin alone.
type Options struct {
	Plugins []string // Such as rabbitmq_shovel.
	Config  string   // More lines of rabbitmq.conf.
}

// Node is a RabbitMQ that belongs to one test, and is killed when that ends.
type Node struct {
	t          testing.TB
	dir        string
	amqp, http string
	server     *process
}

// Start starts RabbitMQ, and waits until it has booted.
func Start(t testing.TB, release Release, options Options) *Node {
	t.Helper()
	n := &Node{t: t, dir: t.TempDir(), amqp: node.ReserveAddress(t), http: node.ReserveAddress(t)}
	n.configure(options)
	bin := filepath.Join(release.prefix(t), "bin")
	epmd := node.ReserveAddress(t)
	env := n.environment(bin, epmd)
	// Erlang would otherwise start an epmd that outlives the test.
	n.spawn(env, filepath.Join(bin, "epmd")).await(func() bool { return accepts(epmd) })
	n.server = n.spawn(env, release.find(t, "sbin/rabbitmq-server"))
	n.server.await(func() bool { return strings.Contains(n.Log(), "Server startup complete") })
	return n
}

// URL returns the AMQP URL of the default user and vhost.
func (n *Node) URL() string { return "amqp://guest:guest@" + n.amqp + "/" }

// HTTPURL returns the management API's URL, with the default user and no path.
func (n *Node) HTTPURL() string { return "http://guest:guest@" + n.http }

// API returns the management API.
func (n *Node) API() client.API { return client.API{T: n.t, URL: n.HTTPURL()} }

// Log returns all that RabbitMQ has written so far.
func (n *Node) Log() string { return n.server.log() }

// Kill ends RabbitMQ before its test does.
func (n *Node) Kill() { n.server.kill() }

func (n *Node) configure(options Options) {
	n.t.Helper()
	config := fmt.Sprintf(`listeners.tcp.1 = %s
management.tcp.ip = 127.0.0.1
management.tcp.port = %s
distribution.listener.interface = 127.0.0.1
log.console = true
log.file = false
%s
`, n.amqp, port(n.http), options.Config)
	plugins := slices.Concat([]string{"rabbitmq_management"}, options.Plugins)
	for name, text := range map[string]string{"rabbitmq.conf": config, "plugins": "[" + strings.Join(plugins, ",") + "].\n"} {
		if err := os.WriteFile(filepath.Join(n.dir, name), []byte(text), 0o600); err != nil {
			n.t.Fatal(err)
		}
	}
}

// environment keeps RabbitMQ from the machine's own configuration and data.
func (n *Node) environment(bin, epmd string) []string {
	distribution := port(node.ReserveAddress(n.t))
	return []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + n.dir, "LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT=" + port(epmd),
		"RABBITMQ_NODENAME=rabbit" + distribution + "@localhost", "RABBITMQ_DIST_PORT=" + distribution,
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(n.dir, "rabbitmq.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(n.dir, "advanced.config"),
		"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(n.dir, "rabbitmq-env.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(n.dir, "plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(n.dir, "data"),
		"RABBITMQ_LOG_BASE=" + filepath.Join(n.dir, "log"),
		// Busy waiting would take the cores from other tests.
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+sbwt none +sbwtdcpu none +sbwtdio none -setcookie " + rand.Text(),
		// The start script then becomes the server, which so dies with the test.
		"RUNNING_UNDER_SYSTEMD=true",
	}
}

func port(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

// process is a program in a process group of its own.
type process struct {
	t       testing.TB
	logPath string
	exited  chan struct{}
	kill    func()
}

func (n *Node) spawn(env []string, program string) *process {
	n.t.Helper()
	p := &process{t: n.t, logPath: filepath.Join(n.dir, filepath.Base(program)+".log"), exited: make(chan struct{})}
	output, err := os.Create(p.logPath)
	if err != nil {
		n.t.Fatal(err)
	}
	defer func() { _ = output.Close() }()
	cmd := exec.Command(program)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = n.dir, env, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		n.t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // It only ever ends by failing or being killed.
		close(p.exited)
	}()
	p.kill = sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		<-p.exited
	})
	n.t.Cleanup(p.kill)
	return p
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (p *process) await(ready func() bool) {
	p.t.Helper()
	deadline := time.After(patience)
	for !ready() {
		select {
		case <-p.exited:
			p.t.Fatalf("RabbitMQ exited before it was ready:\n%s", p.log())
		case <-deadline:
			p.t.Fatalf("RabbitMQ was not ready within %v:\n%s", patience, p.log())
		case <-time.After(50 * time.Millisecond):
		}
	}
}
