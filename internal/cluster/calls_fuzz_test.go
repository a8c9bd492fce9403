package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"net/rpc"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// A node that has just founded a cluster has logged up to this entry, in this term.
const foundingIndex, foundingTerm = 4, 2

type sampleCall struct {
	method  string
	request any
}

// sampleCalls has a call of each method with no arguments, and then calls that get further.
func sampleCalls() (calls []sampleCall) {
	for method := range reflect.TypeFor[service]().Methods() {
		calls = append(calls, sampleCall{method.Name, reflect.New(method.Type.In(1).Elem()).Interface()})
	}
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("b"), Addr: []byte("b")}
	members := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{serverOf("b", true)}})
	command := meta.EncodeChanges([]meta.Change{{Op: meta.Put, Entity: &meta.VHost{Name: "v"}}, {Op: meta.Put, Entity: &meta.Progress{Index: 9}}})
	appending := func(entries ...*raft.Log) sampleCall {
		return sampleCall{"AppendEntries", &raft.AppendEntriesRequest{
			RPCHeader: header, Term: 3, PrevLogEntry: foundingIndex, PrevLogTerm: foundingTerm, Entries: entries, LeaderCommitIndex: 9,
		}}
	}
	installing := func(members, state []byte) sampleCall {
		return sampleCall{"InstallSnapshot", &Snapshot{&raft.InstallSnapshotRequest{
			RPCHeader: header, Term: 3, LastLogIndex: 9, LastLogTerm: 3, Configuration: members, ConfigurationIndex: 8,
		}, state}}
	}
	const next = foundingIndex + 1
	return append(calls,
		appending(&raft.Log{Index: next, Term: 3, Data: command}, &raft.Log{Index: next + 1, Term: 3, Type: raft.LogConfiguration, Data: members}),
		appending(&raft.Log{Index: next, Term: 3, Type: raft.LogConfiguration, Data: []byte("not members")}),
		appending(&raft.Log{Index: next, Term: 3, Type: 99}),
		appending(&raft.Log{Index: next + 2, Term: 3}),
		installing(members, command), installing([]byte("not members"), command), installing(members, []byte("not metadata")),
		sampleCall{"RequestVote", &raft.RequestVoteRequest{RPCHeader: header, Term: 3, LastLogIndex: 9, LastLogTerm: 3, LeadershipTransfer: true}},
		sampleCall{"RequestPreVote", &raft.RequestPreVoteRequest{RPCHeader: header, Term: 3, LastLogIndex: 9, LastLogTerm: 3}},
		sampleCall{"TimeoutNow", &raft.TimeoutNowRequest{RPCHeader: header}},
		sampleCall{"Ping", &Ping{Alarm: "disk", Applied: 1, Leads: true, Settled: 1, Offered: []string{"s"}}},
		sampleCall{"Push", &Push{Index: 9, Command: command}},
		sampleCall{"Lead", &Request{Command: command}},
		sampleCall{"Lead", &Request{Enrol: &meta.Node{ID: "b", Name: "b"}, New: true}},
		sampleCall{"Lead", &Request{Remove: "b", Force: true}},
		sampleCall{"SetType", new(true)},
		sampleCall{"Usage", &UsageQuery{"/", "u"}},
		sampleCall{"Report", &stats.Query{Parts: stats.Nodes | stats.Queues | stats.VHosts | stats.Exchanges, VHost: "/", Raw: true}},
		sampleCall{"Standings", &[]segment.LogID{{1}}},
	)
}

func encodeCall(method string, request any) []byte {
	var stream bytes.Buffer
	encoder := gob.NewEncoder(&stream)
	if encoder.Encode(rpc.Request{ServiceMethod: serviceName + "." + method}) != nil || encoder.Encode(request) != nil {
		return nil
	}
	return stream.Bytes()
}

// survives lets a new node take something from a peer. It may refuse or obey, but
// must then stop when told, and leave a disk whose Raft state can be started.
func survives(t *testing.T, take func(n *testNode)) {
	n := boot(t, "a", simfs.New(1))
	n.Observe(stats.NewCollector(stats.Options{Name: "a", Local: []stats.Reporter{n.served}}))
	var ended atomic.Bool
	taken, done := context.WithTimeout(t.Context(), 100*time.Millisecond) // Some calls wait for what never comes.
	go func() {
		take(n)
		ended.Store(true)
		done()
	}()
	<-taken.Done()
	n.close()
	eventually(t, "the call to end with the node", ended.Load)
	editStore(t, n.disk, func(s *raftStore) {
		if _, err := meta.DecodeChanges(s.snapshotData); err != nil {
			t.Fatalf("the stored snapshot cannot be restored: %v", err)
		}
	})
}

func serveCalls(t *testing.T, stream []byte) {
	survives(t, func(n *testNode) {
		server := rpc.NewServer()
		if err := server.RegisterName(serviceName, service{n.Node, &peer{greeting: greeting{ID: "b"}}}); err != nil {
			t.Error(err)
		}
		server.ServeCodec(recordedCalls{gob.NewDecoder(bytes.NewReader(stream))})
	})
}

// recordedCalls decodes calls as net/rpc does. It drops those that give a member an address, which the node would dial.
type recordedCalls struct{ *gob.Decoder }

func (c recordedCalls) ReadRequestHeader(header *rpc.Request) error { return c.Decode(header) }
func (recordedCalls) WriteResponse(*rpc.Response, any) error        { return nil }
func (recordedCalls) Close() error                                  { return nil }

func (c recordedCalls) ReadRequestBody(request any) error {
	if err := c.Decode(request); err != nil {
		return err
	}
	var commands [][]byte
	switch r := request.(type) {
	case *Request:
		if commands = append(commands, r.Command); r.Enrol != nil {
			r.Enrol.Address = ""
		}
	case *Push:
		commands = append(commands, r.Command)
	case *Snapshot:
		commands = append(commands, r.State)
	case *raft.AppendEntriesRequest:
		for _, entry := range r.Entries {
			commands = append(commands, entry.Data)
		}
	}
	// Commands are joined, so an address may be spread over several. None can be dialled without a colon.
	if slices.ContainsFunc(commands, func(command []byte) bool { return bytes.ContainsRune(command, ':') }) {
		return errors.New("it may hold an address")
	}
	return nil
}

// FuzzCallStream damages the bytes of a call stream.
func FuzzCallStream(f *testing.F) {
	f.Add(encodeCall("Push", &Push{Index: 9}))
	f.Add(encodeCall("AppendEntries", &raft.AppendEntriesRequest{Term: 3, Entries: []*raft.Log{{Index: 1}}}))
	f.Fuzz(serveCalls)
}

// FuzzCalls varies the calls' arguments, as JSON: damage to gob mostly lands in its type descriptions.
func FuzzCalls(f *testing.F) {
	methods := reflect.TypeFor[service]()
	for _, call := range sampleCalls() {
		method, _ := methods.MethodByName(call.method)
		arguments, err := json.Marshal(call.request)
		must(f, err)
		f.Add(uint8(method.Index), arguments)
	}
	f.Fuzz(func(t *testing.T, which uint8, arguments []byte) {
		method := methods.Method(int(which) % methods.NumMethod())
		if request := reflect.New(method.Type.In(1).Elem()).Interface(); json.Unmarshal(arguments, request) == nil {
			serveCalls(t, encodeCall(method.Name, request))
		}
	})
}

// FuzzHello checks that a node answers any greeting as itself, and lists nobody that it has refused.
func FuzzHello(f *testing.F) {
	for _, why := range []purpose{probing, joining, linking} {
		seed, err := json.Marshal(hello{greeting{ID: "b", Name: "b", Boot: "1", Cluster: "CLUSTER", Zone: "z"}, why, "WANTED"})
		must(f, err)
		f.Add(seed)
	}
	f.Add([]byte(`{"Purpose": "join", "ID": "b", "Name": "a"}`))
	f.Add([]byte(`{"Purpose": "join", "HasData": true}`))
	f.Add([]byte(`{"Purpose": "join"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var said hello
		if json.Unmarshal(text, &said) != nil {
			return
		}
		n := boot(t, "a", simfs.New(1))
		self := *n.greeting.Load()
		said.Cluster = strings.Replace(said.Cluster, "CLUSTER", self.Cluster, 1)
		said.Wanted = strings.Replace(said.Wanted, "WANTED", self.ID, 1)
		said.Address = self.Address // A member's address is dialled, so the fuzzer must not choose it.
		conn, err := mesh.Dial(t.Context(), self.Address, n.options.Cookie, testPatience)
		must(t, err)
		defer conn.Close()
		must(t, mesh.Send(conn, said))
		reply, err := mesh.Receive[answer](conn)
		must(t, err)
		admitted := said.Purpose == joining && reply.Refusal == ""
		if members := len(*n.members.Load()); reply.greeting != self || admitted != (members == 2) {
			t.Fatalf("it answers %+v, and has %d members", reply, members)
		}
	})
}

// FuzzRaftState checks that the state which a checkpoint gives is stable, and that its entries can be found by index.
func FuzzRaftState(f *testing.F) {
	seed := keptRaft{&raftStore{identity: identity{ID: "a", Cluster: "c", Addresses: map[string]string{"b": "address"}}}}.Snapshot()
	seed = appendSnapshot(seed, &raft.SnapshotMeta{Index: 3, Term: 1, Configuration: raft.Configuration{Servers: []raft.Server{serverOf("a", true)}}}, []byte("state"))
	for index := range uint64(4) {
		seed = appendEntry(seed, &raft.Log{Index: 4 + index, Term: 2, Data: []byte("command")})
	}
	f.Add(appendDelete(seed, 0, 4))
	f.Fuzz(func(t *testing.T, commands []byte) {
		first, second := keptRaft{new(raftStore)}, keptRaft{new(raftStore)}
		if first.Restore(commands) != nil {
			return
		}
		if must(t, second.Restore(first.Snapshot())); !bytes.Equal(first.Snapshot(), second.Snapshot()) {
			t.Fatalf("%+v came back as %+v", first.raftState, second.raftState)
		}
		for _, held := range first.entries {
			if found, _ := first.entry(held.Index); held.Index > 0 && !reflect.DeepEqual(found, held) {
				t.Fatalf("entry %d is found as %+v", held.Index, found)
			}
		}
	})
}
