//go:build external

package replication

import (
	"flag"
	"os"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
)

var rounds = flag.Int("rounds", 1, "multiplies how often the tests meet their faults")

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

// each runs a subtest for each case. It marks the parent parallel.
func each[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Parallel()
	for name, value := range cases {
		t.Run(name, func(t *testing.T) { test(t, value) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
