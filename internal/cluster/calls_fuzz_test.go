package cluster

import (
	"bytes"
	"context"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// A node that has just founded a cluster has logged up to this entry, in this term.
const foundingIndex, foundingTerm = 4, 2

func addCall[T any](f *testing.F, method string, request T) {
	encoded, err := mesh.Marshal(request)
	must(f, err)
	f.Add(method, encoded)
}

func addSampleCalls(f *testing.F) {
	members := raftcore.Configuration{{ID: "b", Voter: true}}
	command := meta.EncodeChanges([]meta.Change{{Op: meta.Put, Entity: &meta.VHost{Name: "v"}}, {Op: meta.Put, Entity: &meta.Progress{Index: 9}}})
	const next = foundingIndex + 1
	for _, entries := range [][]raftcore.Entry{
		nil,
		{{Index: next, Term: 3, Data: command}, {Index: next + 1, Term: 3, Type: raftcore.EntryConfiguration, Data: members.Encode()}},
		{{Index: next, Term: 3, Type: raftcore.EntryConfiguration, Data: []byte("not members")}},
		{{Index: next, Term: 3, Type: 99}},
		{{Index: next + 2, Term: 3}},
	} {
		addCall(f, "metadata.append", raftcore.AppendRequest{Term: 3, PrevIndex: foundingIndex, PrevTerm: foundingTerm, Entries: entries, Commit: 9})
	}
	for _, data := range [][]byte{command, []byte("not metadata")} {
		snapshot := raftcore.Snapshot{Index: 9, Term: 3, Configuration: members, ConfigurationIndex: 8, Data: data}
		addCall(f, "metadata.install", raftcore.SnapshotRequest{Term: 3, Snapshot: snapshot})
	}
	for _, method := range []string{"metadata.vote", "metadata.pre-vote"} {
		addCall(f, method, raftcore.VoteRequest{Term: 3, LastIndex: 9, LastTerm: 3})
	}
	addCall(f, heartbeatCall.Name, heartbeat{Alarm: "disk", Applied: 1, Grants: true, Settled: 1, OfferedLinks: []string{"s"}})
	addCall(f, pushCall.Name, push{Index: 9, Command: command})
	for _, r := range []request{{}, {Command: command}, {Put: &meta.Node{ID: "b", Name: "b"}, Joining: true}, {Remove: "b", Force: true}} {
		addCall(f, leadCall.Name, r)
	}
	addCall(f, setTypeCall.Name, true)
	addCall(f, usageCall.Name, usageQuery{"/", "u"})
	addCall(f, reportCall.Name, stats.Query{Parts: stats.Nodes | stats.Queues | stats.VHosts | stats.Exchanges, VHost: "/", Raw: true})
	addCall(f, replicaStatusesCall.Name, []segment.LogID{{1}})
	addCall(f, closeConnectionCall.Name, closeConnection{Name: "c"})
	addCall(f, restartLinkCall.Name, stats.LinkID{Name: "s"})
}

// FuzzCalls lets a new node take one call from a peer. It may refuse or obey, but
// must then stop when told, and leave a disk whose Raft state can be started.
func FuzzCalls(f *testing.F) {
	addSampleCalls(f)
	f.Fuzz(func(t *testing.T, method string, request []byte) {
		if bytes.ContainsRune(request, ':') {
			return // It may give a member an address, which the node would dial. None can be dialled without a colon.
		}
		n := boot(t, "a", simfs.New(1))
		n.Observer().Share(stats.NewCollector(stats.Options{Name: "a", Local: []stats.Reporter{n.served.Reporter}}))
		if method == heartbeatCall.Name {
			// Only a peer is heard. This one has no connection, and lags for good, so that nothing is sent to it.
			n.parts.table.add(&mesh.Link{Identity: mesh.Identity{ID: "b"}}).missed.raise(math.MaxUint64)
		}
		var ended atomic.Bool
		taken, done := context.WithTimeout(t.Context(), 100*time.Millisecond) // Some calls wait for what never comes.
		go func() {
			_, _ = n.parts.mux.Loopback("b").Call(context.Background(), mesh.Method{Name: method}, mesh.Raw(request))
			ended.Store(true)
			done()
		}()
		<-taken.Done()
		n.close()
		eventually(t, "the call to end with the node", ended.Load)
		editStore(t, n.disk, func(s *consensus.Store) {
			snapshot, _ := s.Snapshot()
			if _, err := meta.DecodeChanges(snapshot.Data); err != nil {
				t.Fatalf("the stored snapshot cannot be restored: %v", err)
			}
		})
	})
}

// FuzzHello checks that a node answers any greeting as itself, and lists nobody that it has refused.
func FuzzHello(f *testing.F) {
	hellos := []hello{
		{From: greeting{ID: "b", Name: "a", MaxLevel: 2}, Purpose: joining},
		{From: greeting{HasData: true, MaxLevel: 2}, Purpose: joining},
		{From: greeting{MaxLevel: 2}, Purpose: joining},
		{Purpose: joining},
	}
	for _, why := range []purpose{probing, joining, linking} {
		hellos = append(hellos, hello{From: greeting{ID: "b", Name: "b", Boot: "1", Cluster: "CLUSTER", Zone: "z", MaxLevel: 2}, Purpose: why, Wanted: "WANTED"})
	}
	for _, said := range hellos {
		seed, err := mesh.Marshal(said)
		must(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		said, err := mesh.Unmarshal[hello](encoded)
		if err != nil {
			return
		}
		n := boot(t, "a", simfs.New(1))
		self := n.greeter.self()
		said.From.Cluster = strings.Replace(said.From.Cluster, "CLUSTER", self.Cluster, 1)
		said.Wanted = strings.Replace(said.Wanted, "WANTED", self.ID, 1)
		said.From.Address = self.Address // A member's address is dialled, so the fuzzer must not choose it.
		conn, err := mesh.Dial(t.Context(), self.Address, n.options.Cookie, testPatience)
		must(t, err)
		defer conn.Close()
		must(t, mesh.Send(conn, said))
		reply, err := mesh.Receive[answer](conn)
		must(t, err)
		admitted := said.Purpose == joining && reply.Refusal == ""
		if members := len(n.parts.metadata.members()); reply.From != self || admitted != (members == 2) {
			t.Fatalf("it answers %+v, and has %d members", reply, members)
		}
	})
}
