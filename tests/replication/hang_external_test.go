//go:build external && linux

package replication

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
)

// hungDisk holds a node's syncs in strace, while its heartbeats go on.
var hungDisk = outage{begin: func(f *fleet, m *node.Member) func() {
	const syncs = "fsync,fdatasync"
	tracer := exec.CommandContext(f.t.Context(), "strace", "-qq", "-f", "-o", os.DevNull, "-p", fmt.Sprint(m.Pid()),
		"-e", "trace="+syncs, "-e", "inject="+syncs+":delay_enter=60s")
	tracer.Stderr = f.t.Output()
	must(f.t, tracer.Start())
	f.unreachable = m
	return func() {
		must(f.t, tracer.Process.Kill())
		_ = tracer.Wait() // It reports the kill.
		f.unreachable = nil
		f.settle()
	}
}}

func TestLeaderWhoseDiskHangsStepsDown(t *testing.T) {
	if _, err := exec.LookPath("strace"); err != nil {
		t.Skip(err)
	}
	failOver(t, hungDisk, smallBodies, quorumWith(nil))
}
