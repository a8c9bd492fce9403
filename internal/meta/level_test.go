package meta

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

func TestLevelRisesOnlyWhenEveryMemberSupportsIt(t *testing.T) {
	var s State
	s.Apply([]Change{{Put, &FeatureLevel{2}}, {Put, &Node{ID: "a", MaxFeatureLevel: 4}}, {Put, &Node{ID: "b"}}})
	for _, step := range []struct {
		change Change
		want   uint64
	}{
		{Change{Advance, &FeatureLevel{3}}, 2},
		{Change{Put, &Node{ID: "b", MaxFeatureLevel: 3}}, 2},
		{Change{Advance, &FeatureLevel{4}}, 2},
		{Change{Advance, &FeatureLevel{3}}, 3},
		{Change{Advance, &FeatureLevel{2}}, 3},
		{Change{Delete, &Node{ID: "b"}}, 3},
		{Change{Advance, &FeatureLevel{4}}, 4},
	} {
		s.Apply([]Change{step.change})
		if got := s.FeatureLevel(); got != step.want {
			t.Fatalf("after %d of %+v the level is %d, want %d", step.change.Op, step.change.Entity, got, step.want)
		}
	}
}

func TestNothingIsWrittenBelowItsLevel(t *testing.T) {
	inherited := Change{Declare, &InheritedTTL{}}
	for name, c := range map[string]struct {
		level   uint64
		changes []Change
		allowed bool
	}{
		"too early":               {1, []Change{inherited}, false},
		"with the step to it":     {1, []Change{inherited, {Declare, &FeatureLevel{2}}}, true},
		"after that":              {2, []Change{inherited}, true},
		"a level that is forced":  {2, []Change{{Put, &FeatureLevel{3}}}, false},
		"a level that is offered": {2, []Change{{Advance, &FeatureLevel{3}}}, true},
	} {
		if err := CheckFeatureLevel(c.level, c.changes); (err == nil) != c.allowed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// anything is a later version's state, which keeps whatever it is given.
type anything struct{ commands []byte }

func (a *anything) Restore([]byte) error { return nil }
func (a *anything) Snapshot() []byte     { return a.commands }
func (a *anything) Execute(command []byte) error {
	a.commands = append(a.commands, command...)
	return nil
}

func contents(fs *simfs.FS) map[string]string {
	files := map[string]string{}
	for _, path := range fs.Files() {
		raw, _ := fs.Bytes(path)
		files[path] = string(raw)
	}
	return files
}

func openDisk(t *testing.T, fs *simfs.FS) *segment.Store {
	t.Helper()
	disk, err := segment.OpenStore(fs, "/data", segment.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = disk.Close() })
	return disk
}

func TestWhatCannotBeReadStopsTheLogAndChangesNoFile(t *testing.T) {
	vhost := Encode(&VHost{Name: "v"})
	change := func(op Op, entity ...byte) []byte { return field.AppendBytes(nil, append([]byte{byte(op)}, entity...)) }
	for want, command := range map[string][]byte{
		"an entity of kind 200":          change(Put, 200),
		"the operation 9,":               change(9, vhost...),
		"the operation 4 on an entity":   change(Advance, vhost...),
		"a further field":                change(Put, field.AppendBytes(slices.Clone(vhost), "new")...),
		"malformed metadata":             change(Put, vhost...)[:4],
		"at feature level 7, and this v": slices.Concat(EncodeChanges([]Change{{Put, &FeatureLevel{7}}}), change(Put, 200)),
		"at feature level 8, and this v": EncodeChanges([]Change{{Advance, &FeatureLevel{8}}}),
	} {
		fs := simfs.New(1)
		var later statelog.Log
		_, err := later.Open(openDisk(t, fs), segment.Metadata, new(anything))
		later.Lock()
		later.Append(command)
		later.Append(change(Put, vhost...))
		if err != nil || later.Sync() != nil {
			t.Fatal("writing the log failed")
		}
		later.Unlock()
		killed := fs.Kill()
		if err := later.Close(); err != nil {
			t.Fatal(err)
		}
		for how, image := range map[string]*simfs.FS{"in a command": killed, "in a checkpoint": fs.Kill()} {
			disk := openDisk(t, image)
			before := contents(image)
			if _, _, err := Open(disk); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", how, err, want)
			}
			if !maps.Equal(before, contents(image)) {
				t.Errorf("%s %s: the files have changed", want, how)
			}
		}
	}
}

func openLocked(t *testing.T) (*simfs.FS, *Store) {
	fs := simfs.New(1)
	s, _, err := Open(openDisk(t, fs))
	if err != nil {
		t.Fatal(err)
	}
	s.Lock()
	t.Cleanup(s.Unlock)
	return fs, s
}

func TestACommandThatCannotBeReadIsNotStored(t *testing.T) {
	fs, s := openLocked(t)
	if s.CommitEncoded(append(EncodeChanges([]Change{{Put, &VHost{Name: "v"}}}), 9)) == nil || s.Count(KindVHost) > 0 || s.Sync() != nil {
		t.Fatal("it was taken, or it stopped the log")
	}
	if _, _, err := Open(openDisk(t, fs.Kill())); err != nil {
		t.Fatal(err)
	}
}

func TestAVolatileStoreKeepsOnlyItsLevel(t *testing.T) {
	fs, s := openLocked(t)
	s.SetVolatile(true)
	if s.Sync() != nil || s.Commit(Change{Put, &VHost{Name: "v"}}, Change{Declare, &FeatureLevel{2}}) != nil || s.Sync() != nil {
		t.Fatal("writing failed")
	}
	again, _, err := Open(openDisk(t, fs.PowerCut()))
	if err != nil || again.FeatureLevel() != 2 || again.Count(KindVHost) != 0 {
		t.Fatalf("it opens with %v as %+v", err, again)
	}
}
