//go:build external

package replication

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const nextLevel = meta.MaxFeatureLevel + 1

// nextRelease is what a later release might change: it speaks one more protocol version, and has a new kind
// of entity at a new feature level, which each node keeps trying to write. Each edit replaces text that its file has once.
var nextRelease = []struct{ file, old, new string }{
	{"internal/mesh/greeting.go", "maxVersion = ", "maxVersion = 1 + "},
	{"internal/meta/level.go", "MaxFeatureLevel = ", "MaxFeatureLevel = 1 + "},
	{"internal/meta/level.go", "map[Kind]uint64{", "map[Kind]uint64{KindGadget: MaxFeatureLevel,"},
	{"internal/meta/entity.go", "\tkinds\n", "\tKindGadget\n\tkinds\n"},
	{"internal/meta/entity.go", "KindBinding, KindTombstone,", "KindBinding, KindTombstone, KindGadget,"},
	{"internal/meta/entity.go", "func newEntity(kind Kind) Entity {", `
		type Gadget struct{}
		func (*Gadget) Key() Key       { return Key{Kind: KindGadget} }
		func (*Gadget) Parents() []Key { return nil }
		func (*Gadget) fields(*codec)  {}
		func newEntity(kind Kind) Entity {
			if kind == KindGadget { return new(Gadget) }`},
	{"internal/cluster/janitor.go", "if j.leases.fresh() && j.group.Leading() {", `
		if !j.leases.fresh() {
		} else if j.metadata.get(new(meta.Gadget).Key()) == nil {
			j.env.logger.Info("writing a gadget", "outcome", j.own.proposer.propose([]meta.Change{{Op: meta.Put, Entity: new(meta.Gadget)}}, nil))
		} else if warnings.allow("gadget") {
			j.env.logger.Info("there is a gadget")
		}
		if j.leases.fresh() && j.group.Leading() {`},
}

// buildNextRelease has the compiler take the edited sources. The files are not touched.
func buildNextRelease(root, dir string) (flags []string, err error) {
	replace := map[string]string{}
	for _, edit := range nextRelease {
		original := filepath.Join(root, edit.file)
		source := original
		if replace[original] != "" {
			source = replace[original]
		}
		text, err := os.ReadFile(source)
		if count := strings.Count(string(text), edit.old); err != nil || count != 1 {
			return nil, fmt.Errorf("%s has %q %d times, and an edit needs it once: %w", edit.file, edit.old, count, err)
		}
		replace[original] = filepath.Join(dir, strings.ReplaceAll(edit.file, "/", "_"))
		if err := os.WriteFile(replace[original], []byte(strings.Replace(string(text), edit.old, edit.new, 1)), 0o600); err != nil {
			return nil, err
		}
	}
	listing, _ := json.Marshal(struct{ Replace map[string]string }{replace})
	path := filepath.Join(dir, "overlay.json")
	return []string{"-overlay", path}, os.WriteFile(path, listing, 0o600)
}

func awaitLine(t *testing.T, m *node.Member, text string) {
	t.Helper()
	client.Eventually(t, m.Name+" to log "+text, func() bool { return strings.Contains(m.Log(), text) })
}

func expectExit(t *testing.T, m *node.Member, text string) {
	t.Helper()
	m.Begin()
	if log, err := m.AwaitExit(); err == nil || !strings.Contains(log, text) {
		t.Fatalf("%s exits with %v, and does not say %q:\n%s", m.Name, err, text, log)
	}
}

func contentsOf(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var raw []byte
			raw, err = os.ReadFile(filepath.Join(dir, path))
			files[path] = string(raw)
		}
		return err
	}))
	return files
}

func TestALoadedClusterIsUpgradedANodeAtATime(t *testing.T) {
	next, err := node.Build(buildNextRelease)
	must(t, err)
	f, a, b, c := three(t)
	backlog := f.quorum(a, "backlog", nil)
	a.Dial().Fill("backlog", "from before the upgrade")

	for i, m := range f.members {
		client.Equal(t, "the level before "+m.Name+" is upgraded", m.Status().FeatureLevel, meta.MaxFeatureLevel)
		// The node leads both queues, and the clients are on the others.
		run := f.startTraffic(m, f.members[(i+1)%3], f.members[(i+2)%3], smallBodies, quorumWith(nil), 0)
		run.awaitCopies(3)
		backlog.awaitCopies(3)
		m.Stop()
		run.progress()
		m.Options.Binary = next
		f.restart(m)
		if m != c {
			awaitLine(t, m, fmt.Sprint("this needs feature level ", nextLevel))
		}
		run.awaitCopies(3)
		run.check(m)
		for _, name := range []string{"worked", "kept"} {
			m.API().Delete(client.Path("queues", "/", name))
		}
	}
	for _, m := range f.members {
		awaitLine(t, m, "there is a gadget")
		client.Equal(t, "the level on "+m.Name, m.Status().FeatureLevel, nextLevel)
	}

	expectExit(t, node.NewMember(t, "d").Join(a), `node "d" supports up to`)

	// Going back is refused by the node itself, whether it has the metadata or only its level.
	c.API().Put(client.Path("cluster", "nodes", c.Name, "type"), object{"type": "ram"})
	for _, m := range []*node.Member{c, b} {
		m.Stop()
		before := contentsOf(t, m.DataDir())
		m.Options.Binary = ""
		expectExit(t, m, fmt.Sprint("the metadata is at feature level ", nextLevel))
		if !maps.Equal(before, contentsOf(t, m.DataDir())) {
			t.Errorf("%s has changed its newer directory", m.Name)
		}
		m.Options.Binary = next
		f.restart(m)
	}
	c.Dial().Holds("backlog", "from before the upgrade")
}
