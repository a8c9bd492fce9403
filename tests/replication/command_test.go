package replication

import (
	"strings"
	"testing"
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
	f, a, b, c := three(t, slowSync)
	q := f.declare(a, "q", nil)
	q.fill(a, 0, slowBacklog)
	f.policy(inSmallBatches("manual"))
	q.awaitUnsynchronised(slowBacklog, b, c)
	mentions(t, f.queues("replicas"), "b (unsynchronised)")
	mentions(t, f.queues("sync", "q"), "b lacks ", " left")
	if status := q.status(); !allWhole(status) {
		t.Errorf("the command ended at %+v", status)
	}
	f.queues("move-leader", "q", "c")
	mentions(t, f.queues("replicas", "q"), "c (term ", "3 of 3 wanted")
}
