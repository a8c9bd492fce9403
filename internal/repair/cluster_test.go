package repair

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// asMember runs a cluster of one on the disk, and stops it.
func asMember(t *testing.T, disk *simfs.FS, work func(*broker.Broker)) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	cookie, _ := mesh.ParseCookie(strings.Repeat("c", 32))
	node := cluster.New(t.Context(), cluster.Options{Name: "n", Listener: listener, Address: listener.Addr().String(), Cookie: cookie})
	b, err := broker.Open(broker.Options{FS: disk, Dir: "/member", Cluster: node, FirstBoot: []meta.Entity{&meta.VHost{Name: "/"}}})
	if err != nil {
		t.Fatal(err)
	}
	if work(b); b.Close() != nil {
		t.Fatal("the member did not close cleanly")
	}
}

func TestAMembersDamagedLogsAreFoundAndItsNextBootMendsThem(t *testing.T) {
	for _, log := range []string{"metadata", "cluster"} {
		disk, queue := simfs.New(1), &meta.Queue{VHost: "/", Name: "q", Durable: true}
		options := Options{FS: disk, Dir: "/member"}
		asMember(t, disk, func(b *broker.Broker) {
			if err := b.Definitions.Define(queue); err != nil {
				t.Fatal(err)
			}
		})
		files := disk.Files()
		if err := disk.Flip(files[slices.IndexFunc(files, func(path string) bool { return strings.Contains(path, "/"+log+"/") })], 30); err != nil {
			t.Fatal(err)
		}
		if report, err := Repair(options, false); err != nil || len(report.Findings) != 1 || report.Findings[0].Directory != log {
			t.Fatalf("damage to the %s log: %v, %v", log, report.Findings, err)
		}
		asMember(t, disk, func(b *broker.Broker) {
			if b.Definitions.Lookup(queue.Key()) == nil {
				t.Errorf("the queue did not survive damage to the %s log", log)
			}
		})
		if report, err := Verify(options); err != nil || !report.Sound() {
			t.Fatalf("after damage to the %s log and a boot: %v, %v", log, report.Findings, err)
		}
	}
}
