package suite

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTableShowsMedianAndSpread(t *testing.T) {
	var table Table
	for _, sample := range []float64{4000, 1000, 9000, 2000} {
		table.add("Rate", "A", perSecond, sample)
	}
	table.addBytes("Memory", "B", 3<<19)
	want := "|  | A | B |\n|---|---:|---:|\n| Rate | 3,000 msg/s (1,000–9,000) |  |\n| Memory |  | 1.50 MiB |"
	if got := table.markdown(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestWorstTimeKeepsOnlyTheLongest(t *testing.T) {
	var table Table
	for _, millis := range []int{20, 50, 30} {
		table.addWorstTime("Gap", "A", time.Duration(millis)*time.Millisecond)
	}
	if got := table.find("Gap", "A").cell(true); got != "50.0 ms" {
		t.Errorf("got %s", got)
	}
}

func TestDeletingIndexesLeavesSegments(t *testing.T) {
	const fileBytes = 1 << 20
	dir, contents := t.TempDir(), make([]byte, fileBytes)
	_, _ = rand.Read(contents) // So that a compressing file system stores it all.
	if err := os.Mkdir(filepath.Join(dir, "q"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a.idx", "q/1.idx", "q/1.seg"} {
		if err := os.WriteFile(filepath.Join(dir, name), contents, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if deleted, err := deleteIndexes(dir); deleted != 2 || err != nil {
		t.Fatalf("deleted %d: %v", deleted, err)
	}
	if used, _, err := settledDiskUse(t.Context(), dir, time.Nanosecond); err != nil || used/fileBytes != 1 {
		t.Errorf("%d bytes are left: %v", used, err)
	}
}

func TestFailedRunLeavesNothingBehind(t *testing.T) {
	options := DefaultOptions()
	options.Dir = t.TempDir()
	options.Executable = filepath.Join(options.Dir, "absent")
	for scenario, cause := range map[string]string{"pinned": "absent", "failover": "absent", "pined": "choose from limits"} {
		options.Scenarios = []string{scenario}
		_, err := Run(t.Context(), options)
		if left, _ := os.ReadDir(options.Dir); err == nil || !strings.Contains(err.Error(), cause) || len(left) > 0 {
			t.Errorf("%s gave %v and left %v", scenario, err, left)
		}
	}
}

func TestBadOptionsAreRefusedBeforeAnythingRuns(t *testing.T) {
	for cause, spoil := range map[string]func(*Options){
		"one of all, classic": func(o *Options) { o.Peers = []string{"rabbit"} },
		"pattern":             func(o *Options) { o.Workloads = "(" },
		"whole scenarios":     func(o *Options) { o.Document, o.Workloads = "B.md", "16 B" },
		"absent.md":           func(o *Options) { o.Document = filepath.Join(o.Dir, "absent.md") },
	} {
		options := DefaultOptions()
		options.Dir = t.TempDir()
		spoil(&options)
		if _, err := Run(t.Context(), options); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("wanted an error about %q, got %v", cause, err)
		}
	}
}

func TestParentCgroupPrefersTheMemoryController(t *testing.T) {
	for memberships, want := range map[string]string{
		"4:cpu,memory:/a\n0::/b\n": "/sys/fs/cgroup/memory/a/memory.limit_in_bytes",
		"0::/b:c\n":                "/sys/fs/cgroup/b:c/memory.max",
		"1:cpu:/\nnonsense":        "",
	} {
		g, err := parentCgroup(memberships)
		if got := filepath.ToSlash(filepath.Join(g.dir, g.limitFile)); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v", memberships, got, err)
		}
	}
}
