// Package node runs the built warren program for tests, on loopback ports of
// the system's choosing. A package that uses it calls [Main] from TestMain.
package node

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

// Node is a broker that belongs to one test, and is killed when that ends. A
// panic or a data race in its log fails the test.
type Node struct {
	// Options is what the next Restart uses.
	Options Options

	t       testing.TB
	dir     string
	process *Process
	running bool
	pastLog string
	// pid is read by a Network's goroutines.
	pid atomic.Int64
}

// Start starts a broker and waits until it is ready.
func Start(t testing.TB, options Options) *Node {
	t.Helper()
	n, err := TryStart(t, options)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// TryStart is Start for a broker that may refuse to boot. The error holds its
// log and wraps its *exec.ExitError.
func TryStart(t testing.TB, options Options) (*Node, error) {
	t.Helper()
	n := &Node{Options: options, t: t, dir: t.TempDir()}
	if err := n.launch(); err != nil {
		return nil, err
	}
	t.Cleanup(n.cleanUp)
	return n, nil
}

// New returns a broker that has yet to Begin.
func New(t testing.TB, options Options) *Node {
	n := &Node{Options: options, t: t, dir: t.TempDir()}
	t.Cleanup(n.cleanUp)
	return n
}

// Begin starts a broker that is not running, and does not wait for it.
func (n *Node) Begin() {
	n.t.Helper()
	process, err := spawn(n.binary(), n.dir, n.Options)
	if err != nil {
		n.t.Fatal(err)
	}
	n.adopt(process)
}

func (n *Node) binary() string {
	if n.Options.Binary != "" {
		return n.Options.Binary
	}
	return Binary(n.t)
}

// Exited reports whether a broker that counts as running has ended by itself, so that AwaitExit would not wait.
func (n *Node) Exited() bool {
	select {
	case <-n.process.exited:
		return n.running
	default:
		return false
	}
}

// AwaitReady waits for a broker that has begun.
func (n *Node) AwaitReady() {
	n.t.Helper()
	if err := n.process.awaitReady(); err != nil {
		n.t.Fatal(err)
	}
}

// AwaitExit waits for the broker to end by itself, and returns that run's log and exit error.
func (n *Node) AwaitExit() (log string, exit error) {
	n.t.Helper()
	select {
	case <-n.process.exited:
	case <-time.After(patience):
		n.t.Fatalf("warren did not exit within %v", patience)
	}
	n.running = false
	if err := n.process.crash(); err != nil {
		n.t.Error(err)
	}
	return n.process.Log(), n.process.exitErr
}

func (n *Node) launch() error {
	n.t.Helper()
	process, err := Launch(n.binary(), n.dir, n.Options)
	if err != nil {
		if crashReport.MatchString(err.Error()) {
			n.t.Errorf("warren crashed while booting: %v", err)
		}
		return err
	}
	n.adopt(process)
	return nil
}

func (n *Node) adopt(process *Process) {
	if n.process != nil {
		n.pastLog += n.process.Log()
	}
	n.process, n.running = process, true
	n.pid.Store(int64(process.Pid()))
}

func (n *Node) cleanUp() {
	const tailBytes = 4000
	if n.process == nil {
		return
	}
	n.Kill()
	if log := n.Log(); n.t.Failed() {
		n.t.Logf("end of warren's log:\n%s", log[max(0, len(log)-tailBytes):])
	}
}

// Kill ends the broker with SIGKILL, if it runs.
func (n *Node) Kill() {
	n.t.Helper()
	n.end(n.process.Kill)
}

// Stop ends the broker with SIGTERM, if it runs, and expects exit status 0.
// Windows has no such signal, so there it skips the test.
func (n *Node) Stop() {
	n.t.Helper()
	if n.running && runtime.GOOS == "windows" {
		n.t.Skip("a graceful stop needs SIGTERM")
	}
	n.end(n.process.Stop)
}

func (n *Node) end(how func() error) {
	n.t.Helper()
	if !n.running {
		return
	}
	n.running = false
	if err := how(); err != nil {
		n.t.Errorf("ending warren: %v", err)
	}
}

// Restart stops the broker if it runs, and starts it on the same data
// directory. Its ports change.
func (n *Node) Restart() {
	n.t.Helper()
	n.Stop()
	if err := n.launch(); err != nil {
		n.t.Fatal(err)
	}
}

// Address returns the HOST:PORT that serves amqp, amqps, http or https, or "".
func (n *Node) Address(protocol string) string { return n.process.Address(protocol) }

// URL returns the AMQP URL of the default user and vhost.
func (n *Node) URL() string { return n.process.URL() }

// HTTPURL returns the HTTP listener's URL, with the default user and no path.
func (n *Node) HTTPURL() string { return n.process.HTTPURL() }

// DataDir returns the data directory.
func (n *Node) DataDir() string { return n.Options.dataDir(n.dir) }

// Running reports whether the broker has been started, and not ended since.
func (n *Node) Running() bool { return n.running }

// Pid returns the process id of the latest run.
func (n *Node) Pid() int { return int(n.pid.Load()) }

// Log returns the output of every run so far.
func (n *Node) Log() string { return n.pastLog + n.process.Log() }
