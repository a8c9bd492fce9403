package cluster

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// The first snapshot has the founder for its only voter, and that is what a founder with no Raft state is sent.
func TestFounderThatLosesItsRaftStateDoesNotElectItself(t *testing.T) {
	for name, stopAndForget := range map[string]func(*testing.T, *node.Member){
		"damage": func(t *testing.T, m *node.Member) {
			m.Stop()
			damageTheMiddle(t, m, "cluster")
		},
		"damage to the metadata too": func(t *testing.T, m *node.Member) {
			m.Stop()
			damageTheMiddle(t, m, "cluster")
			damageTheMiddle(t, m, "metadata")
		},
		"its identity too": func(t *testing.T, m *node.Member) {
			m.Stop()
			if err := os.RemoveAll(filepath.Join(m.DataDir(), "cluster")); err != nil {
				t.Fatal(err)
			}
		},
		"RAM": func(_ *testing.T, m *node.Member) {
			m.API().Succeed("PUT", nodePath(m.Name, "type"), client.Object{"type": "ram"})
			m.Stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b, c := three(t)
			members := []*node.Member{a, b, c}
			founder := members[slices.IndexFunc(members, func(m *node.Member) bool { return strings.Contains(m.Log(), "founding a cluster") })]
			queues := strings.Split("abcdefghijklmnopqrstuvwxyz", "")
			for _, queue := range queues {
				founder.Dial().Declare(queue, nil)
			}
			stopAndForget(t, founder)
			earlier := len(founder.Log())
			founder.Restart()
			node.AwaitCluster(members...)
			if log := founder.Log()[earlier:]; strings.Contains(log, "now leads the cluster's metadata") && strings.Index(log, "now leads") < strings.Index(log, `"ready"`) {
				t.Errorf("it led before it had caught up:\n%s", log)
			}
			founder.Dial().Declare("later", nil)
			for _, m := range members {
				for _, queue := range append(queues, "later") {
					client.Equal(t, m.Name+" lists "+queue, isListed(m, queue), true)
				}
			}
		})
	}
}

func damageTheMiddle(t *testing.T, m *node.Member, directory string) {
	paths, _ := filepath.Glob(filepath.Join(m.DataDir(), directory, "*.seg")) // The pattern is well formed.
	path := slices.Max(paths)
	content, err := os.ReadFile(path)
	if err == nil {
		content[len(content)/2] ^= 1
		err = os.WriteFile(path, content, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
