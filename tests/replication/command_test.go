//go:build external

package replication

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
)

func (f *fleet) queues(args ...string) string {
	f.t.Helper()
	return f.run(append([]string{"queues", "--url", f.reachable()[0].HTTPURL()}, args...)...)
}

func mentions(t *testing.T, output string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(output, want) {
			t.Errorf("want %q in:\n%s", want, output)
		}
	}
}

func TestSyncCommandShowsProgressUntilItIsDone(t *testing.T) {
	f, a, b, c := three(t, syncRate(crawlRate))
	q := f.declare(a, "q", nil)
	q.fill(a, 0, slowBacklog)
	f.policy(inSmallBatches("manual"))
	q.awaitUnsynchronised(slowBacklog, b, c)
	mentions(t, f.queues("replicas"), "b (unsynchronised)")

	command := exec.CommandContext(t.Context(), node.Binary(t), "queues", "sync", "q", "--url", a.HTTPURL(), "--timeout", "1m")
	progress, err := command.StderrPipe()
	must(t, err)
	must(t, command.Start())
	lines := bufio.NewScanner(progress)
	for lines.Scan() && !strings.Contains(lines.Text(), " left") {
		t.Log(lines.Text())
	}
	mentions(t, lines.Text(), "b lacks ", " left")
	q.consume(a, 0, slowBacklog-10)
	must(t, command.Wait())
	if status := q.status(); !allWhole(status) {
		t.Errorf("the command ended at %+v", status)
	}
	f.queues("move-leader", "q", "c")
	mentions(t, f.queues("replicas", "q"), "c (term ", "3 of 3 wanted")
}
