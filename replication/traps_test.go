package replication_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication"
)

// Each test here is a way in which hashicorp/raft, used as it comes, loses data, stalls or panics.

func (c *cluster) abc() (a, b, third *node) { return c.node("a"), c.node("b"), c.node("c") }

func (n *node) awaitSleep() {
	n.t.Helper()
	n.eventually(n.name+" to sleep", func() bool { return !n.host.Awake(logID) })
}

func (n *node) awaitFloorAbove(index uint64) {
	n.t.Helper()
	n.eventually(n.name+"'s floor to move", func() bool { return n.host.Floor(logID) > index })
}

// With the heartbeat fast path, a deposed leader logs its next entry under its successor's term.
func TestDeposedLeaderKeepsNoneOfItsEntriesInFlight(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a := c.node("a")
	a.confirm("first")
	c.isolateUnawares("a")
	receipts := []*receipt{a.publish("stale")}
	c.confirmAnywhere("second", a)

	// It hears of its successor only from that one's append, and is publishing when that comes.
	c.setFilter(func(k call) bool { return k.from != "a" })
	old := a.slot.Load().Current()
	c.reconnect()
	c.eventually("the old leader to step down", func() bool {
		for range 50 {
			receipts = append(receipts, &receipt{from: a})
			old.Publish(batchOf("stale", 0), true, receipts[len(receipts)-1])
		}
		return old.LeaderEpoch() == 0
	})
	for _, r := range receipts {
		r.expectMoved()
	}
	c.heal()
	c.confirmAnywhere("third")
	c.expect("first second third")
}

// With nothing in flight there is no conflict to cut, and the successor's append alone has to stop it.
func TestDeposedLeaderLogsNothingInItsSuccessorsTerm(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a := c.node("a")
	old, last := a.serving(), a.status().Last
	c.isolateUnawares("a")
	c.confirmAnywhere("first", a)
	c.setFilter(func(k call) bool { return k.from != "a" })
	c.reconnect()
	c.eventually("the successor's entries", func() bool { return a.status().Last > last })
	r := &receipt{from: a}
	old.Publish(batchOf("stale", 0), true, r)
	r.expectMoved()
	c.heal()
	c.expect("first")
}

// The library's own install keeps its idea of the last entry, and is then sent the snapshot again and again.
func TestConflictingTailPastTheCheckpointTakesOneInstall(t *testing.T) {
	t.Parallel()
	c := start(t, setup{segmentBytes: 8 << 10})
	a, b, third := c.abc()
	a.confirm("first")
	c.isolateUnawares("a")
	shared := a.status().Last
	for range 200 {
		a.publish("stale")
	}
	leader := c.confirmAnywhere("second", a)
	words := leader.fill("m", 40)
	b.awaitFloorAbove(shared + 10)
	third.awaitFloorAbove(shared + 10)
	// A new leader has no append under way that would cut the tail first.
	for _, n := range []*node{b, third} {
		n.powerCut()
		n.reboot()
	}
	leader = c.leader(a)
	if stale, last := a.status().Last, leader.status().Last; stale <= last {
		t.Fatalf("the stale tail ends at %d, short of the leader's %d", stale, last)
	}
	c.rewire(func() { c.unaware = "" })
	installs := c.countCalls(func(k call) bool { return k.kind == replication.CallInstall && k.to == "a" && !k.answered })
	c.reconnect()
	c.converge()
	c.confirmAnywhere("last")
	c.expect("first second " + words + " last")
	equal(t, "checkpoints sent", installs.Load(), 1)
}

// The library has a wiped voter vote for anyone, such as a replica that lacks a confirmed message.
func TestWipedVoterElectsNobody(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a, b, lagging := c.abc()
	c.isolate("c")
	a.confirm("precious")
	voter := b.status().Member
	a.powerCut()
	b.powerCut()
	b = c.boot("b", simfs.New(9))
	c.heal()

	if leader, _ := lagging.host.FindLeader(t.Context(), logID, everyone); leader != "" {
		t.Fatalf("%s was elected", leader)
	}
	s := lagging.status()
	for _, as := range []replication.Member{voter, b.status().Member} {
		if granted, _ := b.host.AskForVote(logID, as, s.Member, s.Term+1, s.Last, s.LastTerm); granted {
			t.Fatalf("the wiped node voted as %v", as)
		}
	}
	s, err := lagging.host.Stand(logID, s.Term)
	check(t, err)
	equal(t, "the lagging replica leads", s.Leads, false)

	a.reboot()
	c.expect("precious")
}

// With pipelining the library sends one batch for each wake-up, and the rest a second apart: half a minute for these.
func TestBurstIsSentWithoutWaitingForATimer(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a := c.node("a")
	release := c.holdCalls(func(k call) bool { return k.to == "c" })
	var last *receipt
	for range 8000 {
		last = a.publish("m")
	}
	check(t, last.await())
	release()
	equal(t, "messages", len(c.converge()), 8000)
}

// The library's timers are a day long, so only the replicas can have started these elections.
func TestElectionStartsAtOnce(t *testing.T) {
	t.Parallel()
	t.Run("after a start", func(t *testing.T) {
		t.Parallel()
		c := start(t, setup{})
		c.node("a").confirm("first")
		nodes := c.running()
		for _, n := range nodes {
			n.powerCut()
		}
		for _, n := range nodes {
			n.reboot()
		}
		c.confirmAnywhere("second")
		c.expect("first second")
	})
	t.Run("among sleepers", func(t *testing.T) {
		t.Parallel()
		c := start(t, setup{sleepAfter: time.Millisecond})
		a := c.node("a")
		a.confirm("first")
		for _, n := range c.running() {
			n.awaitSleep()
		}
		a.powerCut()
		c.confirmAnywhere("second")
		a.reboot()
		c.expect("first second")
	})
}

// The library writes a vote's term and then its candidate. A crash in between
// gives the last candidate a vote in the new term, with no look at its log.
func TestVoteIsNeverTorn(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a, b, voter := c.abc()
	first, second := a.status().Member, b.status().Member
	a.powerCut()
	b.powerCut()
	s := voter.status()
	expectVote := func(candidate replication.Member, term, last uint64, want bool) {
		t.Helper()
		granted, err := voter.host.AskForVote(logID, s.Member, candidate, term, last, s.LastTerm)
		check(t, err)
		equal(t, fmt.Sprintf("a vote for %s in term %d", candidate.Node, term), granted, want)
	}
	expectVote(first, s.Term+1, s.Last, true)

	var mu sync.Mutex
	var during, after []*simfs.FS
	disk := voter.disk
	disk.SetHook(func(simfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		during = append(during, disk.Kill(), disk.PowerCut())
		return nil
	})
	expectVote(second, s.Term+2, s.Last, true)
	for range 16 {
		after = append(after, disk.PowerCut())
	}
	disk.SetHook(nil)
	mu.Lock()
	defer mu.Unlock()
	if len(during) == 0 {
		t.Fatal("the vote did not touch the disk")
	}
	for i, remains := range append(during, after...) {
		voter.powerCut()
		voter = c.boot("c", remains)
		if i < len(during) {
			expectVote(first, s.Term+2, s.Last-1, false)
		} else {
			expectVote(first, s.Term+2, s.Last, false)
			expectVote(second, s.Term+2, s.Last, true)
		}
	}
}

// The library never resolves the futures that are queued when it shuts down.
func TestEveryPublishIsAnsweredAtShutdown(t *testing.T) {
	t.Parallel()
	for i := range 4 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			c := start(t, setup{})
			a := c.node("a")
			c.holdCalls(func(k call) bool { return k.kind == replication.CallAppend })
			var receipts []*receipt
			for range 1000 {
				receipts = append(receipts, a.publish("m"))
			}
			check(t, a.host.Close())
			for _, r := range receipts {
				r.expectMoved()
			}
		})
	}
}

// The library panics if it cannot read an entry that it has yet to apply, or any after its snapshot when it starts.
func TestFloorMovesUnderARunningLibrary(t *testing.T) {
	t.Parallel()
	c := start(t, setup{segmentBytes: 4 << 10, sleepAfter: time.Millisecond})
	a, b, slow := c.abc()
	release := c.holdCalls(func(k call) bool { return k.to == "c" && k.kind == replication.CallAppend })
	for range 5 {
		last := a.status().Last
		a.fill("m", 30)
		_, err := a.serving().Purge()
		check(t, err)
		a.awaitFloorAbove(last)
		b.awaitFloorAbove(last)
		// It learns of a commit from a probe, which its library does not see.
		b.powerCut()
		b = b.reboot()
	}
	release()
	words := a.fill("n", 30)
	c.expect(words)
	slow.awaitFloorAbove(150)
}
