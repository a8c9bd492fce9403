package store

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const storageCheck = "/api/health/checks/storage"

func awaitFinding(t *testing.T, n *node.Node, parts ...string) {
	t.Helper()
	client.Eventually(t, fmt.Sprint("a failed storage check with ", parts), func() bool {
		status, body := client.API{T: t, URL: n.HTTPURL()}.Do(http.MethodGet, storageCheck, nil)
		return status == http.StatusServiceUnavailable && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(string(body), part) })
	})
	client.Eventually(t, "the log to tell", func() bool { return strings.Contains(n.Log(), "a segment is damaged") })
}

// mapped returns a broker whose queue has been read from its first segment, which is larger than any read-ahead.
func mapped(t *testing.T) (*node.Node, *client.Client, []string) {
	t.Parallel()
	n, bodies := node.Start(t, node.Options{Flags: []string{"--pager-budget", "1MiB", "--compress-after", "24h"}}), numbered(120, 100_000)
	c := client.Dial(t, n.URL())
	c.Declare("q", nil)
	c.Fill("q", bodies...)
	c.Must(c.Take("q").Ack(false))
	client.API{T: t, URL: n.HTTPURL()}.Expect(http.StatusOK, http.MethodGet, storageCheck, nil)
	if runtime.GOOS == "linux" {
		maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", n.Pid()))
		if path, _ := locate(t, n.DataDir(), bodies[0]); err != nil || !strings.Contains(string(maps), path) {
			t.Fatalf("%s is not mapped: %v", path, err)
		}
	}
	return n, c, bodies[1:]
}

func TestASegmentTruncatedUnderAMapping(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows refuses to truncate a mapped file")
	}
	n, c, bodies := mapped(t)
	path, at := locate(t, n.DataDir(), bodies[3])
	must(t, os.Truncate(path, at))
	// What had been read ahead is intact, and may be delivered too.
	got := client.Bodies(c.Drain("q"))
	if len(got) < 3 || len(got) == len(bodies) || !slices.Equal(got, bodies[:len(got)]) {
		t.Fatalf("delivered %.12q", got)
	}
	awaitFinding(t, n, fmt.Sprintf(`"lost_messages":%d`, len(bodies)-len(got)))
	c.Fill("q", "afterwards")
	n.Restart()
	client.Dial(t, n.URL()).Holds("q", "afterwards")
}

func TestBytesFlippedUnderAMapping(t *testing.T) {
	n, c, bodies := mapped(t)
	spoil(t, n.DataDir(), bodies[30])
	spoil(t, n.DataDir(), bodies[90])
	want := slices.Concat(bodies[:30], bodies[31:90], bodies[91:])
	c.Expect(c.Subscribe("q", "", nil), want...)
	awaitFinding(t, n, `"lost_messages":1`, ".seg")
}

func TestTheScrubFindsDamageBeforeAConsumer(t *testing.T) {
	t.Parallel()
	n, bodies := node.Start(t, node.Options{Config: "segment_size = 64KiB\nscrub_interval = 50ms\ncompress_after = 24h\npager_budget = 1MiB"}), numbered(60, 40_000)
	c := client.Dial(t, n.URL())
	c.Declare("q", nil)
	c.Fill("q", bodies...)
	spoil(t, n.DataDir(), bodies[50])
	awaitFinding(t, n, ".seg")
	client.Equal(t, "deliveries", len(c.Drain("q")), len(bodies)-1)
}
