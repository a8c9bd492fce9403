//go:build external

package replication

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func queueFiles(m *node.Member, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(m.DataDir(), "queues", pattern)) // The patterns are well formed.
	return paths
}

func segments(m *node.Member) []string { return queueFiles(m, filepath.Join("*", "*.seg")) }

func segmentBytes(m *node.Member) (total int64) {
	for _, path := range segments(m) {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

// find returns the first segment that has these bytes, and where.
func find(m *node.Member, wanted []byte) (path string, at int) {
	for _, path := range segments(m) {
		content, _ := os.ReadFile(path) // A file that has just gone has nothing.
		if at := bytes.Index(content, wanted); at >= 0 {
			return path, at
		}
	}
	return "", -1
}

func stores(m *node.Member, wanted []byte) bool {
	_, at := find(m, wanted)
	return at >= 0
}

// flip changes a bit in the stored body of a message that fill published.
func flip(t *testing.T, m *node.Member, number int) {
	t.Helper()
	path, at := find(m, body(number, kib))
	if at < 0 {
		t.Fatalf("%s does not store message %d", m.Name, number)
	}
	content, err := os.ReadFile(path)
	must(t, err)
	content[at+kib/2] ^= 1
	must(t, os.WriteFile(path, content, 0o600))
}

func wipe(t *testing.T, m *node.Member, directories ...string) {
	t.Helper()
	for _, name := range directories {
		path := filepath.Join(m.DataDir(), name)
		_, err := os.Stat(path)
		must(t, err)
		must(t, os.RemoveAll(path))
	}
}

func awaitNoQueueFiles(t *testing.T, members ...*node.Member) {
	t.Helper()
	for _, m := range members {
		client.Await(t, m.Name+"'s files to go", func() ([]string, bool) {
			left := queueFiles(m, "*")
			return left, len(left) == 0
		})
	}
}
