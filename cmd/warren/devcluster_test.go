package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/vfs"
)

const runAsWarren = "TEST_RUN_AS_WARREN"

// TestMain lets the test binary stand in for warren.
func TestMain(m *testing.M) {
	if os.Getenv(runAsWarren) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// localCluster has nine ports from base: three each for AMQP, HTTP and the cluster.
type localCluster struct {
	t    *testing.T
	dir  string
	base int
}

func newLocalCluster(t *testing.T) *localCluster {
	t.Setenv("WARREN_USER", "")
	t.Setenv("WARREN_PASSWORD", "")
	c := &localCluster{t: t, dir: t.TempDir()}
	eventually(t, "free ports", func() bool {
		c.base = 26000 + rand.IntN(6000) // Below the ephemeral range.
		return c.portsFree()
	})
	return c
}

func (c *localCluster) portsFree() bool {
	for i := range 9 {
		l, err := net.Listen("tcp", loopback(c.base+i))
		if err != nil {
			return false
		}
		must(c.t, l.Close())
	}
	return true
}

func (c *localCluster) command() *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), os.Args[0], "dev-cluster", "--dir", c.dir,
		fmt.Sprint("--amqp-port=", c.base), fmt.Sprint("--http-port=", c.base+3), fmt.Sprint("--cluster-port=", c.base+6))
	cmd.Env = append(os.Environ(), runAsWarren+"=1", "WARREN_NET_TICKTIME=2")
	return cmd
}

// start returns the parent and the nodes once they are ready.
func (c *localCluster) start() (parent *exec.Cmd, nodes []*os.Process) {
	parent = c.command()
	out, err := parent.StdoutPipe()
	must(c.t, err)
	must(c.t, parent.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), "is ready") {
			return parent, nodes
		} else if pid, err := strconv.Atoi(strings.Fields(lines.Text())[1]); err == nil {
			node, err := os.FindProcess(pid)
			must(c.t, err)
			nodes = append(nodes, node)
		}
	}
	c.t.Fatalf("dev-cluster ended before it was ready: %v", parent.Wait())
	return nil, nil
}

func (c *localCluster) url(node int) string { return "http://" + loopback(c.base+2+node) }

func (c *localCluster) expect(node int, line string, code int, part string) {
	c.t.Helper()
	expectWarren(c.t, append(strings.Fields(line), "--url", c.url(node)), code, part)
}

// await is expect for a report that an election or a link may hold up.
func (c *localCluster) await(node int, line string, code int, part string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%q to say %q", line, part), func() bool {
		got, words := runWarren(append(strings.Fields(line), "--url", c.url(node)))
		return got == code && strings.Contains(words, part)
	})
}

// kill ends a node, and waits for the first node to notice.
func (c *localCluster) kill(node *os.Process, name string) {
	must(c.t, node.Kill())
	c.await(1, "cluster status", 0, "Down "+name)
}

func TestDevClusterAndTheClusterCommands(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot interrupt one process")
	}
	c := newLocalCluster(t)
	parent, nodes := c.start()
	c.expect(1, "vhosts set kept", 0, "")
	c.await(2, "cluster status", 0, "3 of 3 nodes running")
	c.await(1, "cluster status", 0, "3 of 3 nodes running")
	c.expect(1, "cluster forget node3", 1, "is running: remove it instead (HTTP 400)")
	c.expect(1, "cluster remove node7", 1, `no such node: "node7" (HTTP 404)`)
	c.kill(nodes[2], "node3")
	c.await(1, "status", 0, "Down node3 Warning with 2 of 3 disc nodes running, the failure of one would stop")
	c.kill(nodes[1], "node2")
	c.expect(1, "vhosts set refused", 1, "needs a majority of the cluster's disc nodes: this node reaches 1 of 3 (HTTP 503)")
	c.expect(1, "status", 2, "this node reaches 1 of 3")
	must(t, parent.Process.Signal(os.Interrupt))
	if must(t, parent.Wait()); !c.portsFree() {
		t.Fatal("a node outlived an interrupted dev-cluster")
	}

	parent, _ = c.start()
	c.await(3, "vhosts", 0, "kept")
	c.await(1, "cluster status", 0, "3 of 3 nodes running")
	c.expect(1, "cluster set-type node3 ram", 0, "")
	c.await(1, "cluster status", 0, "ram running non-voter")
	c.expect(1, "cluster remove node3 --force", 0, "")
	c.await(1, "cluster", 0, "2 of 2 nodes running")
	recovery := []string{"cluster", "recover", "--data-dir", filepath.Join(c.dir, "node1"), "--yes"}
	expectWarren(t, recovery, 1, "stop the node first")
	must(t, parent.Process.Kill())
	_ = parent.Wait()
	for _, name := range []string{"node1", "node2", "node3"} {
		eventually(t, name+" to follow a killed dev-cluster", func() bool { return unlocked(filepath.Join(c.dir, name)) })
	}

	expectWarren(t, recovery[:4], 1, "It discards the cluster's log")
	expectWarren(t, recovery, 0, "Nodes forgotten node2 Queues kept 0")
	expectWarren(t, recovery, 1, "not a cluster member's")
}

func unlocked(dir string) bool {
	lock, err := vfs.OS{}.Lock(filepath.Join(dir, "lock"))
	return err == nil && lock.Close() == nil
}

func TestDevClusterStopsIfANodeCannotStart(t *testing.T) {
	c := newLocalCluster(t)
	taken, err := net.Listen("tcp", loopback(c.base+1))
	must(t, err)
	output, err := c.command().CombinedOutput()
	must(t, taken.Close())
	if err == nil || !strings.Contains(string(output), "node2 | warren: cannot listen for amqp") || !c.portsFree() {
		t.Errorf("got %v and %s", err, output)
	}
}

func TestDevClusterChecksItsFlags(t *testing.T) {
	for want, c := range map[string]devCluster{
		"--nodes is from 1 to 9, not 0":          {"", 0, 10, 20, 30},
		"--http-port is from 1 to 65533":         {"", 3, 10, 65534, 30},
		"--amqp-port and --cluster-port overlap": {"", 3, 10, 20, 12},
	} {
		if err := c.check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
