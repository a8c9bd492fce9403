package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication/raftcore"
)

func TestFollowerWhoseLogConflictsWithTheSnapshotCatchesUpOnce(t *testing.T) {
	a, b, c := bootThree(t)
	deposed := leaderOf(t, a, b, c)
	others := slices.DeleteFunc([]*testNode{a, b, c}, func(n *testNode) bool { return n == deposed })
	deposed.declare("before")
	image := deposed.disk.Kill()
	deposed.close()
	// It logged far more than the others ever commit.
	editStore(t, image, func(s *consensus.Store) {
		index, term := s.LastEntry()
		command := meta.EncodeChanges([]meta.Change{{Op: meta.Put, Entity: &meta.VHost{Name: "uncommitted"}}})
		for i := range uint64(200) {
			must(t, s.Append([]raftcore.Entry{{Index: index + 1 + i, Term: term, Data: command}}, true))
		}
	})
	leader := leaderOf(t, others...)
	for i := range 10 {
		leader.declare(fmt.Sprint(i))
	}
	eventually(t, "both logs to have it all", func() bool { return others[0].lastIndex() == others[1].lastIndex() })
	for _, n := range others {
		n.close()
	}
	for i, n := range others {
		n.replaceLogWithASnapshot(t)
		others[i] = n.reboot(n.disk)
	}
	leader = leaderOf(t, others...)
	leader.declare("after")

	back := boot(t, deposed.options.Name, image)
	eventually(t, "it to catch up", func() bool { return back.IsCurrent() && back.queues() == 12 })
	back.declare("its own")
	eventually(t, "its log to follow", func() bool { return back.lastIndex() == leader.lastIndex() })
	if installs, vhosts := back.log.count("catching up from a snapshot"), len(back.served.Definitions.List(meta.KindVHost)); installs != 1 || vhosts != 1 {
		t.Errorf("%d snapshots installed and %d virtual hosts, want one of each", installs, vhosts)
	}
}

// replaceLogWithASnapshot compacts the log of a node that has stopped, up to its last command.
func (n *testNode) replaceLogWithASnapshot(t *testing.T) {
	data, err := n.parts.metadata.Snapshot()
	must(t, err)
	index := n.parts.metadata.applied()
	editStore(t, n.disk, func(s *consensus.Store) {
		entry, _ := s.Entry(index)
		must(t, s.Rewrite(func(state *consensus.State) {
			state.Snapshot = raftcore.Snapshot{Index: index, Term: entry.Term, Data: data, Configuration: n.parts.group.Configuration(), ConfigurationIndex: index}
			state.Entries = slices.DeleteFunc(state.Entries, func(e raftcore.Entry) bool { return e.Index <= index })
		}))
	})
}

// reboot starts a node that has stopped again, on its port.
func (n *testNode) reboot(disk *simfs.FS) *testNode {
	listener, err := net.Listen("tcp", n.options.Address)
	must(n.t, err)
	return bootOn(n.t, listener, n.options.Name, disk)
}

func TestAnotherNodeLeadsWhenTheLeadersDiskHangs(t *testing.T) {
	a, b, c := bootThree(t)
	stuck := leaderOf(t, a, b, c)
	others := slices.DeleteFunc([]*testNode{a, b, c}, func(n *testNode) bool { return n == stuck })
	hanging, release := context.WithCancel(t.Context())
	defer release()
	stuck.disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.OpSync {
			<-hanging.Done()
		}
		return nil
	})
	others[0].declare("during")
	release()
	stuck.declare("after")
	eventually(t, "both queues", func() bool { return stuck.queues() == 2 })
}

func TestEveryNodeLosesPowerAtOnce(t *testing.T) {
	a, b, c := bootThree(t)
	nodes := []*testNode{a, b, c}
	for i := range 30 {
		nodes[i%3].declare(fmt.Sprint(i))
	}
	images := []*simfs.FS{a.disk.PowerCut(), b.disk.PowerCut(), c.disk.PowerCut()}
	var listeners []net.Listener
	for _, n := range nodes {
		n.close()
		listener, err := net.Listen("tcp", n.options.Address)
		must(t, err)
		listeners = append(listeners, listener)
	}
	for i, n := range nodes {
		nodes[i] = bootOn(t, listeners[i], n.options.Name, images[i])
	}
	for _, n := range nodes {
		eventually(t, "every answered declaration", func() bool { return n.IsCurrent() && n.queues() == 30 })
	}
}

func TestNodeWithADamagedLogFetchesItAndVotesAgain(t *testing.T) {
	a, b, c := bootThree(t)
	for i := range 20 {
		a.declare(fmt.Sprint(i))
	}
	c.close()
	for _, path := range c.disk.Files() {
		if strings.HasPrefix(path, dataDir+"/cluster/") && strings.HasSuffix(path, ".seg") {
			size, err := c.disk.Size(path)
			must(t, err)
			must(t, c.disk.Zero(path, size*2/3, size-size*2/3))
		}
	}
	c = boot(t, "c", c.disk)
	if c.log.count("the cluster's log is damaged") != 1 {
		t.Fatal("the damage went unnoticed")
	}
	eventually(t, "it to vote again", func() bool { return !c.store.Identity().Amnesiac })
	a.close()
	b.declare("with its vote")
	eventually(t, "every queue", func() bool { return c.queues() == 21 })
}

func TestALeaderWhoseFollowersDisksHangAnswersItsClients(t *testing.T) {
	a, b, c := bootThree(t)
	leader := leaderOf(t, a, b, c)
	hanging, release := context.WithCancel(t.Context())
	defer release()
	for _, n := range []*testNode{a, b, c} {
		n.disk.SetHook(func(op simfs.Op) error {
			if op.Kind == simfs.OpSync && n != leader {
				<-hanging.Done()
			}
			return nil
		})
	}
	if err := leader.parts.proposer.propose([]meta.Change{{Op: meta.Put, Entity: &meta.VHost{Name: "v"}}}, nil); !errors.Is(err, broker.ErrNoMajority) {
		t.Fatalf("got %v", err)
	}
	release()
	leaderOf(t, a, b, c).declare("after")
}

func TestACommandThatCannotBeReadStopsTheNodeAndIsNeverSkipped(t *testing.T) {
	n := boot(t, "a", simfs.New(1))
	unknown := field.AppendBytes(nil, []byte{byte(meta.Put), 200})
	if _, refused := errors.AsType[*RefusedError](n.parts.proposer.ask(&request{Command: unknown})); !refused || n.Err() != nil {
		t.Fatal("the leader logs a command that it cannot read")
	}
	// A leader of a later version would.
	applied := n.parts.metadata.applied()
	for _, command := range [][]byte{unknown, meta.EncodeChanges([]meta.Change{{Op: meta.Put, Entity: &meta.VHost{Name: "later"}}})} {
		_, err := n.parts.group.Propose(command)
		must(t, err)
	}
	<-n.Done()
	const want = "cannot be applied: an entity of kind 200"
	if !strings.Contains(n.Err().Error(), want) || n.parts.metadata.applied() != applied || len(n.served.Definitions.List(meta.KindVHost)) != 1 {
		t.Fatalf("it stops with %v, at entry %d", n.Err(), n.parts.metadata.applied())
	}
	n.close()
	if _, err := Recover(n.disk, dataDir); err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("recovering it gives %v", err)
	}
}

func TestARestoredNodeDeletesTheFilesOfQueuesThatHaveGoneSince(t *testing.T) {
	a, b, c := bootThree(t)
	c.declare("gone")
	s := c.connect()
	publisher := s.NewPublisher()
	_, err := publisher.Publish(&message.Message{RoutingKey: []byte("gone"), Properties: (&message.Properties{}).Append(nil)})
	must(t, err)
	publisher.Flush()
	s.Close()
	hasFiles := func() bool {
		return slices.ContainsFunc(c.disk.Files(), func(path string) bool { return strings.Contains(path, "/queues/") })
	}
	eventually(t, "the queue's files", hasFiles)
	c.close()
	older := c.disk.Kill()

	c = boot(t, "c", c.disk)
	must(t, a.parts.proposer.propose([]meta.Change{{Op: meta.Delete, Entity: &meta.Queue{VHost: "/", Name: "gone"}}}, nil))
	eventually(t, "its tombstone to go", func() bool { return len(a.served.Definitions.List(meta.KindTombstone)) == 0 })
	c.close()
	snapshot, err := a.parts.metadata.Snapshot()
	must(t, err)
	a.close()
	b.close()

	c = boot(t, "c", older)
	must(t, c.parts.metadata.Restore(snapshot))
	a = boot(t, "a", a.disk, c.options.Address)
	boot(t, "b", b.disk, a.options.Address, c.options.Address)
	eventually(t, "the files to go", func() bool { return !hasFiles() })
	for _, d := range c.served.Reporter.Damage() {
		if !strings.Contains(d.Note, "gone back in time") {
			t.Errorf("it reports %+v", d)
		}
	}
}

func TestADeclarationOutlastsAnyOneFailedCallOfTheMetadata(t *testing.T) {
	a, b, c := bootThree(t)
	declared := 0
	for _, role := range []string{"leader", "follower"} {
		for n, reached := int64(1), true; reached; n++ {
			leader := leaderOf(t, a, b, c)
			faulty := leader
			if role == "follower" {
				faulty = slices.DeleteFunc([]*testNode{a, b, c}, func(n *testNode) bool { return n == leader })[0]
			}
			var calls atomic.Int64
			faulty.disk.SetHook(func(op simfs.Op) error {
				isMetadata := strings.Contains(op.Path, "/cluster") || strings.Contains(op.Path, "/metadata")
				if isMetadata && calls.Add(1) == n {
					return syscall.EIO
				}
				return nil
			})
			declared++
			faulty.declare(fmt.Sprint(role, n))
			eventually(t, "every node to have it", func() bool {
				return a.queues() == declared && b.queues() == declared && c.queues() == declared && faulty.lastIndex() == leaderOf(t, a, b, c).lastIndex()
			})
			faulty.disk.SetHook(nil)
			reached = calls.Load() >= n
		}
	}
	if declared < 6 {
		t.Errorf("only %d declarations were tried", declared)
	}
}
