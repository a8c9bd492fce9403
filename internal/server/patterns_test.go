package server

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// store writes entities into a node's metadata unchecked, as an earlier version may have.
func (n *node) store(entities ...meta.Entity) {
	disk, err := segment.OpenStore(vfs.OS{}, filepath.Join(n.dir, "data"), segment.Options{})
	must(n.t, err)
	state, _, err := meta.Open(disk)
	must(n.t, err)
	state.Lock()
	for _, entity := range entities {
		must(n.t, state.Commit(meta.Change{Op: meta.Put, Entity: entity}))
	}
	must(n.t, state.Sync())
	state.Unlock()
	must(n.t, state.Close())
	must(n.t, disk.Close())
}

func TestAStoredPatternThatIsNowRefusedMatchesNothingAndIsReported(t *testing.T) {
	n := newNode(t)
	n.store(&meta.VHost{Name: "old"}, &meta.User{Name: "guest"},
		&meta.Permission{VHost: "old", User: "guest", Configure: `(?<!a+)q`},
		&meta.Parameter{VHost: "old", Component: meta.PolicyComponent, Name: "p", JSON: `{"pattern": "q|\\x{100}", "definition": {"max-length": 0}}`})
	n.start("")
	n.expect("PUT", "queues/old/q", "", 401)
	report := n.expect("GET", "health/checks/patterns", "", 503)
	for _, what := range []string{"permission of user 'guest' in vhost 'old'", "policy 'p' in vhost 'old'"} {
		if n.logged(what) != 1 || !strings.Contains(report, what) {
			t.Errorf("%s was logged %d times, and the check says %s", what, n.logged(what), report)
		}
	}
	n.expect("PUT", "permissions/old/guest", `{"configure": "q", "write": "", "read": ""}`, 204)
	n.expect("PUT", "queues/old/q", "", 201)
	if queue := n.expect("GET", "queues/old/q", "", 200); !strings.Contains(queue, `"policy":null`) {
		t.Errorf("the policy applies to %s", queue)
	}
	n.expect("DELETE", "policies/old/p", "", 204)
	n.expect("GET", "health/checks/patterns", "", 200)
}
