//go:build external

package browser

import (
	"fmt"
	"os"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
)

type object = map[string]any

func TestMain(m *testing.M) { os.Exit(node.Main(m)) }

// formCluster starts three nodes whose mirrors sync slowly enough to be watched.
func formCluster(t *testing.T, syncBytesPerSecond int) []*node.Member {
	members := node.NewMembers(t, "warren-1", "warren-2", "warren-3")
	for _, m := range members {
		m.Options.Config += fmt.Sprintln("mirroring_sync_max_throughput =", syncBytesPerSecond)
	}
	node.Form(members...)
	return members
}
