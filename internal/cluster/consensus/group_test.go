package consensus

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication/raftcore"
)

// testCluster is three members whose failure detectors are perfect, and whose heartbeats are instant.
type testCluster struct {
	t       *testing.T
	members map[string]*testMember
	// mute is a member whose calls fail, though it seems to be in contact.
	mute    atomic.Pointer[testMember]
	mu      sync.Mutex
	severed map[[2]string]bool
}

// testMember's state is its commands, joined. It implements StateMachine and Network.
type testMember struct {
	*Group
	cluster *testCluster
	mux     mesh.Mux
	disk    *simfs.FS

	mu                sync.Mutex
	applied, restores uint64
	state             string
}

func startThree(t *testing.T) *testCluster {
	t.Parallel()
	return newCluster(t)
}

func newCluster(t *testing.T) *testCluster {
	c := &testCluster{t: t, members: map[string]*testMember{}, severed: map[[2]string]bool{}}
	voters := raftcore.Configuration{{ID: "a", Voter: true}, {ID: "b", Voter: true}, {ID: "c", Voter: true}}
	for _, id := range voters.Voters() {
		fs := simfs.New(1)
		disk := openDisk(t, fs)
		store, _, err := OpenStore(disk)
		must(t, err)
		must(t, store.Rewrite(func(s *State) {
			*s = State{Identity: Identity{ID: id}, HardState: raftcore.HardState{Term: 1}}
			s.Snapshot = raftcore.Snapshot{Index: 2, Term: 1, Configuration: voters, ConfigurationIndex: 2, Data: []byte("2 .")}
		}))
		m := &testMember{cluster: c, disk: fs}
		m.Group = New(Options{
			Store: store, Machine: m, Network: m, Mux: &m.mux, Admit: func(string, uint64) error { return nil }, OnElected: func() {}, OnChange: c.tellAll,
			Pace: 20 * time.Millisecond, Tick: time.Minute, Logger: slog.New(slog.DiscardHandler),
		})
		c.members[id] = m
		t.Cleanup(func() {
			m.Close()
			must(t, store.Close())
			must(t, disk.Close())
		})
	}
	for _, m := range c.members {
		must(t, m.Start())
	}
	return c
}

func (c *testCluster) tellAll() {
	for _, m := range c.members {
		m.PeersChanged()
	}
}

func (c *testCluster) sever(m *testMember, severed bool, others ...*testMember) {
	c.mu.Lock()
	for _, other := range others {
		c.severed[[2]string{m.self, other.self}], c.severed[[2]string{other.self, m.self}] = severed, severed
	}
	c.mu.Unlock()
	c.tellAll()
}

func (c *testCluster) linked(a, b string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return a != b && !c.severed[[2]string{a, b}]
}

func (c *testCluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatal("gave up waiting for", what)
		}
	}
}

// commit has some leader other than those given commit a word, and returns that leader and the other members.
func (c *testCluster) commit(word string, except ...*testMember) (leader *testMember, followers []*testMember) {
	c.t.Helper()
	c.eventually("a commit", func() bool {
		for _, m := range c.members {
			if m.Leading() && !slices.Contains(except, m) {
				leader = m
				_, err := m.Propose([]byte(word))
				return err == nil
			}
		}
		return false
	})
	for _, m := range c.members {
		if m != leader {
			followers = append(followers, m)
		}
	}
	return leader, followers
}

func (c *testCluster) expect(state string) {
	c.t.Helper()
	for _, m := range c.members {
		c.eventually(m.self+" to have "+state, func() bool {
			snapshot, _ := m.Snapshot()
			return strings.HasSuffix(string(snapshot), " ."+state)
		})
	}
}

func (m *testMember) To(node string) mesh.Caller { return testCaller{m, node} }

type testCaller struct {
	from *testMember
	to   string
}

func (c testCaller) Call(ctx context.Context, method mesh.Method, request mesh.Encoder) ([]byte, error) {
	if !c.from.cluster.linked(c.from.self, c.to) || c.from.cluster.mute.Load() == c.from {
		return nil, mesh.ErrUnreachable
	}
	return c.from.cluster.members[c.to].mux.Loopback(c.from.self).Call(ctx, method, request)
}

func (m *testMember) Statuses() map[string]Status {
	statuses := map[string]Status{}
	for id, other := range m.cluster.members {
		if m.cluster.linked(m.self, id) {
			statuses[id] = other.Status()
		}
	}
	return statuses
}

func (m *testMember) Apply(index, _ uint64, command []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A word whose outcome was unknown is proposed again.
	if index > m.applied && !strings.HasSuffix(m.state, string(command)) {
		m.applied, m.state = index, m.state+string(command)
	}
}

func (m *testMember) Snapshot() ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return fmt.Append(nil, m.applied, " ", m.state), nil
}

func (*testMember) CheckSnapshot([]byte) error { return nil }

func (m *testMember) Restore(snapshot []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.restores++
	_, err := fmt.Sscan(string(snapshot), &m.applied, &m.state)
	return err
}

func TestALeaderThatIsCutOffStepsDownAndTheOthersElect(t *testing.T) {
	c := startThree(t)
	first, others := c.commit("x")
	c.sever(first, true, others...)
	c.eventually("it to step down", func() bool { return first.Status().Role == raftcore.Follower && first.Leader() == "" })
	second, _ := c.commit("y", first)
	c.sever(first, false, others...)
	c.expect("xy")
	c.eventually("it to know the leader", func() bool { return first.Leader() == second.self })
}

func TestOneBadLinkDeposesNobody(t *testing.T) {
	c := startThree(t)
	leader, followers := c.commit("x")
	c.expect("x")
	term := leader.Status().Term
	c.sever(leader, true, followers[0])
	if (elector{followers[0].Group}).winsPreVote([]string{"a", "b", "c"}) {
		t.Fatal("a voter that has a leader would vote for another")
	}
	c.commit("y")
	c.sever(leader, false, followers[0])
	c.expect("xy")
	if !leader.Leading() || leader.Status().Term != term {
		t.Fatalf("the leader is now %+v", leader.Status())
	}
}

func TestOnlyAVoterWithTheWholeLogIsElected(t *testing.T) {
	c := startThree(t)
	first, followers := c.commit("x")
	c.sever(followers[0], true, first, followers[1])
	c.commit("y")
	c.sever(first, true, followers...)
	c.sever(followers[0], false, followers[1])
	if second, _ := c.commit("z", first); second != followers[1] {
		t.Fatal("the one that lacks an entry leads")
	}
}

func TestAnAmnesiacNeitherVotesNorStands(t *testing.T) {
	c := startThree(t)
	first, followers := c.commit("x")
	c.expect("x")
	amnesiac := followers[0]
	must(t, amnesiac.options.Store.Rewrite(func(s *State) { s.Identity.Amnesiac = true }))
	c.sever(first, true, followers...)
	_, err := voteCall.Call(t.Context(), amnesiac.mux.Loopback(followers[1].self), raftcore.VoteRequest{Term: 99, LastIndex: 99, LastTerm: 99})
	if e := (elector{amnesiac.Group}); err == nil || e.ballotOn(preVoteRequest{99, 99}) >= raftcore.InDoubt || e.shouldStand(amnesiac.current.Load()) {
		t.Fatal("it takes part")
	}
}

func TestAFollowerBehindTheCompactedLogTakesTheSnapshot(t *testing.T) {
	c := startThree(t)
	leader, followers := c.commit("x")
	behind := followers[0]
	c.expect("x")
	c.sever(behind, true, leader, followers[1])
	for _, word := range []string{"y", "z", "w", "v"} {
		c.commit(word)
	}
	for range maxBatchEntries {
		c.commit("v") // One append may be waiting for the follower, and must not bring it all.
	}
	must(t, leader.compact(1))
	c.sever(behind, false, leader)
	c.expect("xyzwv")
	c.commit("u")
	c.expect("xyzwvu")
	if snapshot, _ := behind.options.Store.Snapshot(); behind.restores != 2 || len(snapshot.Configuration) != 3 {
		t.Fatalf("%d restores, of %+v", behind.restores, snapshot)
	}
}

func TestTheGroupComesBackAfterEveryDiskHasFailed(t *testing.T) {
	c := startThree(t)
	c.commit("x")
	c.expect("x")
	for _, m := range c.members {
		m.disk.SetHook(func(simfs.Op) error { return syscall.EIO })
	}
	for _, m := range c.members {
		if m.options.Store.Rewrite(func(*State) {}) == nil {
			t.Fatal("the disk works")
		}
	}
	for _, m := range c.members {
		c.eventually("no leader", func() bool { return m.Status().Role == raftcore.Follower })
	}
	for _, m := range c.members {
		m.disk.SetHook(nil)
	}
	c.commit("y")
	c.expect("xy")
}

func TestSnapshotFromADeposedLeaderChangesNothing(t *testing.T) {
	leader, _ := startThree(t).commit("x")
	running := leader.current.Load()
	response, err := leader.installSnapshot(&raftcore.SnapshotRequest{Term: 1, Snapshot: raftcore.Snapshot{Index: 1000, Term: 1}})
	must(t, err)
	if response.Accepted || response.Term <= 1 || leader.current.Load() != running {
		t.Errorf("answered %+v; Raft restarted: %t", response, leader.current.Load() != running)
	}
}

func TestKnowsOfALeader(t *testing.T) {
	own := raftcore.HardState{Term: 5, VoteTerm: 5, Candidate: "b"}
	for name, c := range map[string]struct {
		statuses map[string]Status
		want     bool
	}{
		"a leader":                        {map[string]Status{"c": {Term: 5, Role: raftcore.Leader}}, true},
		"a candidate":                     {map[string]Status{"c": {Term: 6, Role: raftcore.Candidate}}, true},
		"a deposed leader":                {map[string]Status{"c": {Term: 4, Role: raftcore.Leader}}, false},
		"its choice has yet to say":       {map[string]Status{"b": {Term: 4}}, true},
		"its choice has lost":             {map[string]Status{"b": {Term: 5}}, false},
		"its choice is no longer in view": {nil, false},
	} {
		if got := knowsOfALeader(own, c.statuses); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
