package consensus

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication/raftcore"
)

// failCall fails the nth call from now that counts. It returns whether that has come.
func failCall(fs *simfs.FS, n int, counts func(simfs.Op) bool) (failed func() bool) {
	var calls atomic.Int64
	fs.SetHook(func(op simfs.Op) error {
		if counts(op) && calls.Add(1) == int64(n) {
			return syscall.EIO
		}
		return nil
	})
	return func() bool { return calls.Load() >= int64(n) }
}

func anyCall(simfs.Op) bool { return true }

func isSync(op simfs.Op) bool { return op.Kind == simfs.OpSync }

// forEachCall runs a trial with n = 1, 2, and so on, until one ends before its nth call.
func forEachCall(t *testing.T, trial func(t *testing.T, n int) (failed bool)) {
	n := 0
	for reached := true; reached && !t.Failed(); {
		n++
		reached = false
		t.Run(fmt.Sprint(n), func(t *testing.T) { reached = trial(t, n) })
	}
	if n == 1 && !t.Failed() {
		t.Error("no call was failed")
	}
}

// onDisk returns what a power cut now would leave.
func onDisk(t *testing.T, fs *simfs.FS) (model string) {
	t.Helper()
	editStore(t, fs.PowerCut(), func(s *Store) { model = modelOf(s) })
	return model
}

func TestStoreSurvivesAnyOneFailedCall(t *testing.T) {
	t.Parallel()
	forEachCall(t, func(t *testing.T, n int) bool {
		fs, random, model := simfs.New(uint64(n)), rand.New(rand.NewPCG(1, 0)), raftModel{first: 1}
		var hasFailed bool
		editStore(t, fs, func(s *Store) {
			must(t, s.Rewrite(func(state *State) { state.Identity.ID = "id" }))
			failed := failCall(fs, n, anyCall)
			defer fs.SetHook(nil)
			for range 40 {
				before := model.String()
				err := model.step(s, random)
				if got := modelOf(s); got != model.String() {
					t.Fatalf("after %v, memory has %.200q, want %.200q", err, got, model)
				}
				if hasFailed || !failed() {
					must(t, err)
					continue
				}
				hasFailed = true
				if err == nil && !s.failing.Load() {
					before = model.String()
				}
				expectOneOf(t, fs.PowerCut(), before, model.String())
				must(t, s.sync())
				expectOneOf(t, fs.PowerCut(), model.String())
			}
			expectOneOf(t, fs.PowerCut(), model.String())
		})
		return hasFailed
	})
}

func TestASnapshotIsDurableOnceAccepted(t *testing.T) {
	t.Parallel()
	request := &raftcore.SnapshotRequest{Term: 3, Snapshot: raftcore.Snapshot{Index: 9, Term: 3}}
	fs := simfs.New(1)
	editStore(t, fs, func(s *Store) {
		must(t, s.Rewrite(func(state *State) { state.Identity.ID = "id" }))
		fs.SetHook(func(simfs.Op) error { return syscall.EIO })
		if _, err := s.install(request); err == nil {
			t.Fatal("the disk works")
		}
		fs.SetHook(nil)
		response, err := s.install(request)
		must(t, err)
		if got := onDisk(t, fs); !response.Accepted || got != modelOf(s) {
			t.Errorf("it answers %+v with %q on disk, and %q in memory", response, got, modelOf(s))
		}
	})
}

// depose cuts a leader off with entries that it can never commit, and has the others commit a word.
func (c *testCluster) depose(leader *testMember, others []*testMember, word string) {
	c.t.Helper()
	// It is cut off from their Raft before their heartbeats, so that it goes on leading.
	c.mute.Store(leader)
	last, _ := leader.options.Store.LastEntry()
	const uncommitted = 5
	for range uncommitted {
		leader.current.Load().Propose([]byte("lost"))
	}
	c.eventually("it to log them, or step down", func() bool {
		index, _ := leader.options.Store.LastEntry()
		return index >= last+uncommitted || !leader.Leading()
	})
	c.sever(leader, true, others...)
	c.eventually("it to step down", func() bool { return leader.Status().Role == raftcore.Follower })
	c.mute.Store(nil)
	c.commit(word, leader)
}

// lengthenLog commits a word many times. With a short log, a follower that refuses
// every append is soon sent the snapshot, which starts its Raft again and hides the fault.
func (c *testCluster) lengthenLog(word string) {
	c.t.Helper()
	for range 30 {
		c.commit(word)
	}
}

// expectOneLog waits until every member's memory and disk end at the same entry, with the same members.
func (c *testCluster) expectOneLog() {
	c.t.Helper()
	c.eventually("the logs to agree", func() bool {
		var ends []string
		for _, m := range c.members {
			store := m.options.Store
			index, term := store.LastEntry()
			ends = append(ends, fmt.Sprint(index, term, m.Configuration()))
			if store.failing.Load() {
				return false
			}
		}
		return len(slices.Compact(ends)) == 1
	})
	for _, m := range c.members {
		c.eventually(m.self+"'s disk to agree with its memory", func() bool {
			var inMemory string
			m.options.Store.Read(func(*State) { inMemory = modelOf(m.options.Store) })
			return onDisk(c.t, m.disk) == inMemory
		})
	}
}

func TestADeposedLeaderCutsItsLogThoughASyncFails(t *testing.T) {
	t.Parallel()
	forEachCall(t, func(t *testing.T, n int) bool {
		c := newCluster(t)
		c.lengthenLog("x")
		deposed, others := c.commit("x")
		c.depose(deposed, others, "y")
		failed := failCall(deposed.disk, n, isSync)
		defer deposed.disk.SetHook(nil)
		c.sever(deposed, false, others...)
		c.expect("xy")
		c.commit("z")
		c.expect("xyz")
		c.expectOneLog()
		return failed()
	})
}

// One member leads, is deposed, cuts its log, votes, takes a snapshot from another, and compacts.
func TestTheGroupSurvivesAnyOneFailedCall(t *testing.T) {
	t.Parallel()
	forEachCall(t, func(t *testing.T, n int) bool {
		c := newCluster(t)
		c.lengthenLog("a")
		faulty, others := c.commit("a")
		failed := failCall(faulty.disk, n, anyCall)
		defer faulty.disk.SetHook(nil)
		if leader, _ := c.commit("b"); leader == faulty {
			c.depose(faulty, others, "c")
		} else {
			c.commit("c")
		}
		c.sever(faulty, false, others...)
		c.expect("abc")

		leader, rest := c.commit("d")
		c.sever(leader, true, rest...)
		c.commit("e", leader)
		c.sever(leader, false, rest...)
		c.expect("abcde")

		c.sever(faulty, true, others...)
		c.commit("f", faulty)
		c.commit("g", faulty)
		leader, _ = c.commit("h", faulty)
		must(t, leader.compact(0))
		c.sever(faulty, false, others...)
		c.commit("i")
		c.expect("abcdefghi")
		_ = faulty.compact(0) // This may be the call that fails.
		c.commit("j")
		c.expect("abcdefghij")
		c.expectOneLog()
		return failed()
	})
}

func TestAChangeOfMembersThatFailedToBeStoredIsNotKeptInMemory(t *testing.T) {
	c := startThree(t)
	leader, others := c.commit("x")
	c.expect("x")
	leader.disk.SetHook(func(simfs.Op) error { return syscall.EIO })
	if leader.SetServer(raftcore.Server{ID: others[0].self}) == nil {
		t.Fatal("the disk works")
	}
	c.sever(leader, true, others...)
	leader.disk.SetHook(nil)
	c.commit("y", leader)
	c.sever(leader, false, others...)
	c.expect("xy")
	c.expectOneLog()
}

func TestACandidateWhoseOwnVoteFailsStandsAgainAtOnce(t *testing.T) {
	c := startThree(t)
	// A leader that is cut off may have a successor already, and then nobody stands.
	for hasFailed := new(atomic.Bool); !hasFailed.Load(); {
		leader, others := c.commit("x")
		c.expectOneLog()
		for _, m := range others {
			votedIn := m.options.Store.HardState().VoteTerm
			m.disk.SetHook(func(op simfs.Op) error {
				own := m.options.Store.HardState()
				if isSync(op) && own.Candidate == m.self && own.VoteTerm > votedIn && !hasFailed.Swap(true) {
					return syscall.EIO
				}
				return nil
			})
		}
		c.sever(leader, true, others...)
		began := time.Now()
		c.commit("x", leader)
		if took := time.Since(began); took > leader.options.Tick/2 {
			t.Fatalf("the election took %v", took)
		}
		c.sever(leader, false, others...)
	}
}
