package replication

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

var memberA, memberB, memberC = Member{"a", "1", true}, Member{"b", "1", true}, Member{"c", "1", true}

func TestNominate(t *testing.T) {
	group := Membership{Members: []Member{memberA, memberB, memberC}, Formed: true}
	for name, c := range map[string]struct {
		edit func(b, c *Status)
		want string
	}{
		"the longer log":                    {func(_, c *Status) { c.Last++ }, "c"},
		"the later term before that":        {func(b, c *Status) { b.LastTerm++; c.Last++ }, "b"},
		"fewer missing bodies":              {func(b, _ *Status) { b.Missing = 1 }, "c"},
		"not one that is stopping":          {func(_, c *Status) { c.Unfit = true }, "b"},
		"nobody during a campaign":          {func(b, _ *Status) { b.Campaigning = true }, ""},
		"nobody with a wiped voter's help":  {func(b, _ *Status) { b.Intact = false }, ""},
		"nobody while one has a leader":     {func(b, _ *Status) { b.Follows = "a" }, ""},
		"unless that one says it is not so": {func(b, c *Status) { b.Follows = "c"; c.Last++ }, "c"},
	} {
		b := Status{Member: memberB, Intact: true, Membership: group, Term: 2, Last: 9, LastTerm: 1}
		other := b
		other.Member = memberC
		c.edit(&b, &other)
		same(t, name, nominate(segment.LogID{1}, map[string]Status{"b": b, "c": other}), c.want)
	}
}

func TestKnownLeaderLapses(t *testing.T) {
	var contact, term uint64 = 7, 3
	tracker := leaderTracker{contactOf: func(string) uint64 { return contact }, currentTerm: func() uint64 { return term }}
	for name, c := range map[string]struct {
		event func()
		want  string
	}{
		"with word of an earlier term":  {func() { tracker.heard("b", term-1) }, "a"},
		"when another node resigns":     {func() { tracker.resigned("b", term) }, "a"},
		"at a notice that is late":      {func() { tracker.resigned("a", term-1) }, "a"},
		"when it resigns":               {func() { tracker.resigned("a", term) }, ""},
		"when a call may have got lost": {func() { contact++ }, ""},
		"in a later term":               {func() { term++ }, ""},
	} {
		tracker.heard("a", term)
		c.event()
		same(t, name, tracker.leader(), c.want)
	}
}

func TestProgressFallsBackWithAFollowerThatLostEntries(t *testing.T) {
	var p progress
	p.accepted(memberB, 9)
	p.accepted(Member{"b", "1", false}, 5)
	same(t, "after a late answer", p.get(memberB).acked, 9)
	p.refused(memberB, 7)
	same(t, "after a refusal", p.get(memberB).match, 7)
	same(t, "another incarnation", p.get(Member{"b", "2", true}).match, 0)
}

// proposals is a proposer over a log that ends at index 2, and a record of what it does.
type proposals struct {
	proposer
	mu   sync.Mutex
	done []string
}

func newProposals() *proposals {
	p := new(proposals)
	p.self, p.state = "a", NewLogState(memberA, 2, 1)
	p.startSync, p.wakeRaft = func(uint64) {}, func() { p.note("wake") }
	p.attach(p, 2)
	return p
}

func (p *proposals) note(what string) raftcore.Proposal {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done = append(p.done, what)
	return raftcore.Proposal{}
}

func (p *proposals) Propose([]byte) raftcore.Proposal              { return p.note("entry") }
func (p *proposals) SetServer(s raftcore.Server) raftcore.Proposal { return p.note("set:" + s.ID) }
func (p *proposals) RemoveServer(id string) raftcore.Proposal      { return p.note("remove:" + id) }

func (p *proposals) log(kind segment.Kind, payload []byte) {
	p.state.Observe(&segment.Record{Kind: kind, Index: p.state.LastIndex() + 1, Term: 1, Payload: payload})
}

func (p *proposals) take() string {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	done := strings.Join(p.done, " ")
	p.done = nil
	return done
}

func TestProposerLingersUnlessSomeoneWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProposals()
		p.log(segment.KindCommand, nil)
		p.appended(false)
		same(t, "at once", p.take(), "")
		time.Sleep(minLinger)
		same(t, "a moment later", p.take(), "entry")
		p.log(segment.KindCommand, nil)
		p.appended(true)
		same(t, "for a waiter", p.take(), "entry")
	})
}

func TestProposerOffersNoMoreThanRaftBuffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProposals()
		for range maxBatchEntries + 3 {
			p.log(segment.KindCommand, nil)
		}
		p.appended(true)
		same(t, "at first", strings.Count(p.take(), "entry"), maxBatchEntries)
		p.onStored(raftcore.Entry{Index: 4})
		same(t, "once two are stored", p.take(), "entry entry")
	})
}

func TestProposerKeepsAChangeOfMembersInItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProposals()
		p.log(segment.KindCommand, nil)
		for _, members := range [][]Member{{memberA, memberB}, {memberA, memberB}, {memberA}} {
			p.log(segment.KindMembership, Membership{Members: members}.encode())
		}
		p.log(segment.KindCommand, nil)
		p.appended(true)
		same(t, "at first", p.take(), "entry")
		for i, want := range []string{"set:b/1", "set:a/1", "remove:b/1", "entry"} {
			stored := raftcore.Entry{Index: uint64(3 + i)}
			if i > 0 {
				stored.Type = raftcore.EntryConfiguration
			}
			p.onStored(stored)
			same(t, fmt.Sprint("after entry ", stored.Index), p.take(), want)
		}
	})
}

func TestProposerSleepsOnlyWhenAllIsCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newProposals()
		p.log(segment.KindCommand, nil)
		p.appended(true)
		p.onStored(raftcore.Entry{Index: 3})
		time.Sleep(time.Second)
		same(t, "asleep before the commit", p.sleepIfIdle(time.Second), false)
		p.state.commit(3)
		same(t, "asleep too soon", p.sleepIfIdle(2*time.Second), false)
		same(t, "asleep", p.sleepIfIdle(time.Second), true)
		p.take()
		for range 2 {
			p.log(segment.KindCommand, nil)
			p.appended(true)
		}
		same(t, "for two more entries", p.take(), "wake")
		p.attach(p, 4)
		same(t, "once Raft's first entry has taken the place of one", p.take(), "entry")
	})
}

func TestCommitWaitsForAMajorityTheLeadersSyncAndTheGroupToForm(t *testing.T) {
	state := NewLogState(memberA, 2, 1)
	state.Observe(&segment.Record{Kind: segment.KindNoop, Index: 3, Term: 1})
	state.Observe(&segment.Record{Kind: segment.KindMembership, Index: 4, Term: 1, Payload: Membership{[]Member{memberA}, true}.encode()})
	state.Observe(&segment.Record{Kind: segment.KindNoop, Index: 5, Term: 1})
	tracker := commitTracker{env: new(env), state: state}
	for _, step := range []struct{ counted, synced, committed, visible uint64 }{{4, 0, 2, 0}, {0, 3, 3, 0}, {0, 5, 4, 4}, {5, 0, 5, 5}} {
		tracker.advance(step.counted, step.synced)
		same(t, fmt.Sprintf("%+v", step), [2]uint64{state.position().committed, state.VisibleIndex()}, [2]uint64{step.committed, step.visible})
	}
}

func TestWorkerRunsOnlyWhileThereIsWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tasks := newTasks()
		w, steps := newWorker(tasks.ctx, tasks), 0
		w.step = func() (bool, time.Duration) {
			steps++
			return steps >= 4, stepInterval
		}
		began := time.Now()
		w.wake()
		tasks.running.Wait()
		same(t, "steps", steps, 4)
		same(t, "it paused between them", time.Since(began) >= 2*stepInterval, true)

		full, ran := make(slots), true
		w.step = func() (bool, time.Duration) {
			steps++
			if steps == 5 {
				ran = w.inSlot(full, func() {})
			}
			return true, stepInterval
		}
		w.wake()
		time.Sleep(time.Second)
		w.wake()
		tasks.running.Wait()
		same(t, "work ran with no slot", ran, false)
		same(t, "the wake that ended the wait got its own step", steps >= 6, true)
	})
}

func TestAVoteThatCannotBeReadStopsItsLog(t *testing.T) {
	good := appendVote(nil, segment.LogID{1}, vote{incarnation: "first"})
	for want, command := range map[string][]byte{
		"unknown sync mode 99":     appendVote(nil, segment.LogID{1}, vote{incarnation: "first", syncMode: 99}),
		field.ErrMalformed.Error(): slices.Concat(good, good[:len(good)-1]),
	} {
		store, err := segment.OpenStore(simfs.New(1), "/data", segment.Options{})
		same(t, "opening the store", err, nil)
		votes, err := openVoteLog(store)
		same(t, "opening the log", err, nil)
		votes.Lock()
		votes.Append(command)
		votes.Unlock()
		stopped := votes.Close()
		_, reopened := openVoteLog(store)
		for _, err := range []error{stopped, reopened} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		same(t, "closing the store", store.Close(), nil)
	}
}
