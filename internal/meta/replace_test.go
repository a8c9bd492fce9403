package meta

import (
	"bytes"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// heard notes an observer's events by name.
type heard []string

func (h *heard) Added(e Entity)   { *h = append(*h, "+"+e.Key().Name) }
func (h *heard) Removed(e Entity) { *h = append(*h, "-"+e.Key().Name) }

func storeOn(t *testing.T, fs *simfs.FS) *Store {
	t.Helper()
	disk, err := segment.OpenStore(fs, "/data", segment.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s, _, err := Open(disk)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = s.Close(), disk.Close() })
	return s
}

func TestReplaceTouchesOnlyWhatDiffers(t *testing.T) {
	queue := func(name string, log byte) *Queue {
		return &Queue{VHost: "v", Name: name, Durable: true, Log: segment.LogID{log}}
	}
	vhost, exchange := &VHost{Name: "v"}, &Exchange{VHost: "v", Name: "x", Type: "direct", AutoDelete: true}
	binding := &Binding{VHost: "v", Source: "x", Destination: "again"}
	fs := simfs.New(1)
	s := storeOn(t, fs)
	s.Lock()
	defer s.Unlock()
	if err := s.Commit(put(vhost, exchange, queue("kept", 1), queue("gone", 2), queue("again", 3), binding)...); err != nil {
		t.Fatal(err)
	}
	var events heard
	s.Observe(&events)
	events = nil

	var wanted State
	wanted.Apply(put(vhost, exchange, queue("kept", 1), queue("again", 4), queue("new", 5), binding))
	snapshot, err := DecodeChanges(wanted.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	s.Replace(snapshot)
	bound := binding.Key().Name
	if want := (heard{"-" + bound, "-again", "-gone", "+again", "+new", "+" + bound}); !slices.Equal(events, want) {
		t.Errorf("heard %q, want %q", events, want)
	}
	if err = s.Sync(); err != nil {
		t.Fatal(err)
	}
	for name, got := range map[string]*Store{"in memory": s, "after a power cut": storeOn(t, fs.PowerCut())} {
		if !bytes.Equal(got.Snapshot(), wanted.Snapshot()) {
			t.Errorf("the state %s is not the snapshot's", name)
		}
	}
}
