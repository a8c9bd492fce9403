package cluster

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

func TestFollowerWhoseLogConflictsWithTheSnapshotCatchesUpOnce(t *testing.T) {
	a, b, c := bootThree(t)
	deposed := leaderOf(t, a, b, c)
	others := slices.DeleteFunc([]*testNode{a, b, c}, func(n *testNode) bool { return n == deposed })
	deposed.declare("before")
	image := deposed.disk.Kill()
	deposed.close()
	// It logged far more than the others ever commit.
	editStore(t, image, func(s *raftStore) {
		last := s.entries[len(s.entries)-1]
		command := meta.EncodeChanges([]meta.Change{{Op: meta.Put, Entity: &meta.VHost{Name: "uncommitted"}}})
		for i := range uint64(200) {
			must(t, s.StoreLog(&raft.Log{Index: last.Index + 1 + i, Term: last.Term, Data: command}))
		}
	})
	leader := leaderOf(t, others...)
	for i := range 10 {
		leader.declare(fmt.Sprint(i))
	}
	for _, n := range others {
		m := n.group.get()
		eventually(t, "Raft to apply all", func() bool { return m.AppliedIndex() >= n.applied.Load() })
		config := m.ReloadableConfig()
		config.TrailingLogs = 0
		must(t, m.ReloadConfig(config))
		must(t, m.Snapshot().Error())
	}
	leader.declare("after")

	back := boot(t, deposed.options.Name, image)
	eventually(t, "it to catch up", func() bool { return back.Fresh() && back.queues() == 12 })
	back.declare("its own")
	eventually(t, "its log to follow", func() bool { return back.group.get().LastIndex() == leader.group.get().LastIndex() })
	if installs, vhosts := back.log.count("catching up from a snapshot"), len(back.served.List(meta.KindVHost)); installs != 1 || vhosts != 1 {
		t.Errorf("%d snapshots installed and %d virtual hosts, want one of each", installs, vhosts)
	}
}

func TestSnapshotFromADeposedLeaderChangesNothing(t *testing.T) {
	n := boot(t, "a", simfs.New(1))
	running := n.group.get()
	response, err := n.installSnapshot(&raft.InstallSnapshotRequest{Term: 1, LastLogIndex: 1000, LastLogTerm: 1}, nil)
	if must(t, err); response.Success || response.Term <= 1 || n.group.get() != running {
		t.Errorf("answered %+v; Raft restarted: %t", response, n.group.get() != running)
	}
}

func TestHeartbeatGoesThroughRaftsMainLoop(t *testing.T) {
	n := new(Node)
	carrier := &transport{node: n, ctx: t.Context(), inbox: make(chan raft.RPC)}
	n.group.current.Store(&member{transport: carrier})
	carrier.SetHeartbeatHandler(func(call raft.RPC) { call.Respond(&raft.AppendEntriesResponse{}, nil) })
	go func() {
		call := <-carrier.Consumer()
		call.Respond(&raft.AppendEntriesResponse{Success: true}, nil)
	}()
	var response raft.AppendEntriesResponse
	must(t, deliver(n, &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("leader")}, Term: 2}, &response))
	if !response.Success {
		t.Error("the fast path answered")
	}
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
		eventually(t, "every answered declaration", func() bool { return n.Fresh() && n.queues() == 30 })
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
			must(t, c.disk.Flip(path, size*2/3))
		}
	}
	c = boot(t, "c", c.disk)
	if c.log.count("the cluster's log is damaged") != 1 {
		t.Fatal("the damage went unnoticed")
	}
	eventually(t, "it to vote again", func() bool { return c.mayVote() == nil })
	a.close()
	b.declare("with its vote")
	eventually(t, "every queue", func() bool { return c.queues() == 21 })
}
