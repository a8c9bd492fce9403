package raftcore

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// Each test here pins a behaviour of hashicorp/raft that the package comment lists.

func TestTimersAreOff(t *testing.T) {
	inBubble(t, func(m *member) {
		m.onAppend = func(ctx context.Context, _ string, _ AppendRequest) (AppendResponse, error) { return silent(ctx) }
		m.start()
		time.Sleep(24 * time.Hour)
		expect(m, "what a follower with no leader does", m.takeEvents(""), nil)
		m.check(m.Campaign())
		time.Sleep(24 * time.Hour)
		expect(m, "the role of a leader with no follower", m.Role(), Leader)
	})
}

func TestCampaignStartsAnElectionAtOnce(t *testing.T) {
	inBubble(t, func(m *member) {
		began := time.Now()
		m.lead()
		expect(m, "the requests", slices.Sorted(slices.Values(m.takeEvents("ask"))), []string{"ask b in 6", "ask c in 6"})
		expect(m, "the time taken", time.Since(began), 0)
		expect(m, "the notice", <-m.LeadershipChanges(), true)
	})
}

func TestLosingCandidateStaysOne(t *testing.T) {
	inBubble(t, func(m *member) {
		m.onVote = func(string) bool { return false }
		m.start()
		for range 2 {
			m.check(m.Campaign())
			synctest.Wait()
		}
		expect(m, "the role", m.Role(), Candidate)
		expect(m, "the votes", m.takeEvents("vote"), []string{"vote for a in 6"})
	})
}

func TestVoterConsidersAnyCandidate(t *testing.T) {
	inBubble(t, func(m *member) {
		m.start()
		_, err := m.HandleAppend("b", AppendRequest{Term: startTerm, PrevIndex: startIndex, PrevTerm: startTerm})
		m.check(err)
		for _, c := range []struct {
			name    string
			request VoteRequest
			granted bool
		}{
			{"short", VoteRequest{Term: 6, LastIndex: startIndex - 1, LastTerm: startTerm}, false},
			{"unlisted", VoteRequest{Term: 6, LastIndex: startIndex, LastTerm: startTerm}, true},
			{"late", VoteRequest{Term: 6, LastIndex: startIndex, LastTerm: startTerm}, false},
		} {
			response, err := m.HandleVote(c.name, c.request)
			m.check(err)
			expect(m, "the answer to "+c.name, response, VoteResponse{Term: 6, Granted: c.granted})
		}
	})
}

func TestVoteIsStoredInOneCall(t *testing.T) {
	inBubble(t, func(m *member) {
		m.hard = HardState{Term: 7, VoteTerm: 7, Candidate: "b"}
		m.start()
		for _, term := range []uint64{7, 9} {
			_, err := m.HandleVote("c", VoteRequest{Term: term, LastIndex: startIndex, LastTerm: startTerm})
			m.check(err)
		}
		expect(m, "the writes", m.takeEvents(""), []string{"vote for c in 9"})
		expect(m, "the state", m.HardState(), HardState{Term: 9, VoteTerm: 9, Candidate: "c"})
	})
}

func TestLeaderResumesItsTerm(t *testing.T) {
	inBubble(t, func(m *member) {
		m.options.ResumeTerm = startTerm
		m.lead()
		events := slices.Sorted(slices.Values(m.takeEvents("")))
		expect(m, "what it does", events, []string{
			"send b 101 to 101", "send c 101 to 101", `store 101 term 5 type 1 "" leading true`, "vote for a in 5",
		})
		expect(m, "the term", m.HardState().Term, startTerm)
	})
}

func TestFirstEntryIsAnUnreportedNoop(t *testing.T) {
	inBubble(t, func(m *member) {
		m.lead()
		expect(m, "the entries", m.takeEvents("store"), []string{`store 101 term 6 type 1 "" leading true`})
		expect(m, "the commits", m.commits(), nil)
		index, err := m.Propose(nil).Wait()
		m.check(err)
		expect(m, "the commits after a command", m.commits(), []uint64{index})
		expect(m, "its index", index, 102)
	})
}

func TestLeaderCountsItselfOnceStored(t *testing.T) {
	inBubble(t, func(m *member) {
		var stuck atomic.Bool
		release := make(chan struct{})
		m.onStore = func() {
			if stuck.Load() {
				<-release
			}
		}
		m.onAppend = func(ctx context.Context, to string, request AppendRequest) (AppendResponse, error) {
			if to == "c" {
				return silent(ctx)
			}
			return accept(ctx, to, request)
		}
		m.lead()
		m.takeEvents("")
		stuck.Store(true)
		m.Propose(nil)
		expect(m, "what is sent before the store returns", m.takeEvents("send"), nil)
		close(release)
		expect(m, "the commits with one follower's answer", m.commits(), []uint64{102})
	})
}

func TestProposalsAreBuffered(t *testing.T) {
	inBubble(t, func(m *member) {
		release := make(chan struct{})
		m.onStore = func() { <-release }
		m.lead()
		want := []string{`store 101 term 6 type 1 "" leading true`}
		for i := range m.options.MaxBatch {
			m.Propose(fmt.Append(nil, i)) // If this blocked, the bubble would report a deadlock.
			want = append(want, fmt.Sprintf(`store %d term 6 type 0 "%d" leading true`, 102+i, i))
		}
		close(release)
		expect(m, "the entries", m.takeEvents("store"), want)
	})
}

func TestBacklogIsSentWithoutATimer(t *testing.T) {
	inBubble(t, func(m *member) {
		release := make(chan struct{})
		m.onAppend = func(ctx context.Context, to string, request AppendRequest) (AppendResponse, error) {
			if to == "c" {
				<-release
			}
			return accept(ctx, to, request)
		}
		m.lead()
		for range 12 {
			m.Propose(nil)
		}
		m.takeEvents("")
		close(release)
		expect(m, "what the slow follower is sent", m.takeEvents("send c"), []string{"send c 102 to 105", "send c 106 to 109", "send c 110 to 113"})
	})
}

func TestRefusalSkipsBackAtOnce(t *testing.T) {
	for _, backOff := range []bool{false, true} {
		inBubble(t, func(m *member) {
			m.fill(commands(101, 5, 5, 5))
			m.onAppend = func(ctx context.Context, to string, request AppendRequest) (AppendResponse, error) {
				if to == "c" && request.PrevIndex > startIndex && request.LastIndex() == 104 && len(request.Entries) > 0 {
					return AppendResponse{Term: request.Term, LastIndex: startIndex, BackOff: backOff}, nil
				}
				return accept(ctx, to, request)
			}
			m.lead()
			want := []string{"send c 104 to 104", "send c 101 to 104"}
			if backOff {
				want = want[:1]
			}
			expect(m, "what is sent with no time passing", m.takeEvents("send c"), want)
		})
	}
}

func TestHeartbeatUsesTheMainLoop(t *testing.T) {
	inBubble(t, func(m *member) {
		release := make(chan struct{})
		m.onStore = func() { <-release }
		m.lead()
		go func() { _, _ = m.HandleAppend("b", AppendRequest{Term: 9}) }()
		synctest.Wait()
		expect(m, "the term while the main loop is busy", m.HardState().Term, 6)
		close(release)
		synctest.Wait()
		expect(m, "the term after that", m.HardState().Term, 9)
		if _, err := m.Propose(nil).Wait(); err == nil {
			t.Fatal("the deposed leader took a proposal")
		}
	})
}

func TestStaleTailIsNotCommitted(t *testing.T) {
	inBubble(t, func(m *member) {
		m.fill(commands(101, 5, 5, 5))
		m.start()
		_, err := m.HandleAppend("b", AppendRequest{Term: 6, PrevIndex: startIndex, PrevTerm: startTerm, Entries: commands(101, 5), Commit: 103})
		m.check(err)
		expect(m, "the commits", m.commits(), []uint64{101})
	})
}

func TestEachChangeOfMembersIsOneEntry(t *testing.T) {
	inBubble(t, func(m *member) {
		release := make(chan struct{})
		m.onAppend = func(ctx context.Context, to string, request AppendRequest) (AppendResponse, error) {
			<-release
			return accept(ctx, to, request)
		}
		m.lead()
		m.takeEvents("")
		go m.SetServer(Server{"a", true})
		expect(m, "what is stored before the first commit", m.takeEvents("store"), nil)
		close(release)
		expect(m, "the commits after a change that changes nothing", m.commits(), []uint64{102})
		for i, change := range []func() Proposal{
			func() Proposal { return m.SetServer(Server{"d", false}) },
			func() Proposal { return m.SetServer(Server{"d", true}) },
			func() Proposal { return m.SetServer(Server{"c", false}) },
			func() Proposal { return m.RemoveServer("b") },
		} {
			index, err := change().Wait()
			m.check(err)
			expect(m, "the change's index", index, uint64(103+i))
		}
		synctest.Wait()
		expect(m, "the members", m.Configuration(), Configuration{{"a", true}, {"c", false}, {"d", true}})
	})
}

// The cluster's log has held these bytes since storage format 1.
func TestConfigurationEncoding(t *testing.T) {
	const stored = "81a7536572766572739283a741646472657373a161a24944a161a853756666726167650083a741646472657373a162a24944a162a8537566667261676501"
	m, members := newMember(t), Configuration{{"a", true}, {"b", false}}
	expect(m, "the encoding", hex.EncodeToString(members.Encode()), stored)
	decoded, err := DecodeConfiguration(members.Encode())
	m.check(err)
	expect(m, "the decoding", decoded, members)
}

func TestStartReadsNothingBeforeTheSnapshot(t *testing.T) {
	inBubble(t, func(m *member) {
		m.fill([]Entry{{Index: 101, Term: 5, Type: EntryConfiguration, Data: threeVoters[:2].Encode()}})
		m.lead()
		time.Sleep(time.Hour)
		expect(m, "reads of the snapshot", m.takeEvents("read"), nil)
		expect(m, "the lowest entry read", m.lowestRead, startIndex)
		expect(m, "the members, from the entry after it", m.Configuration(), threeVoters[:2])
	})
}

func TestMissingEntryCallsForASnapshot(t *testing.T) {
	inBubble(t, func(m *member) {
		var refused atomic.Bool
		m.onAppend = func(ctx context.Context, to string, request AppendRequest) (AppendResponse, error) {
			if to == "c" && len(request.Entries) > 0 && !refused.Swap(true) {
				return AppendResponse{Term: request.Term, LastIndex: 50}, nil
			}
			return accept(ctx, to, request)
		}
		m.lead()
		expect(m, "what the follower is sent", m.takeEvents("send c"), []string{
			"send c 101 to 101", "send c the snapshot at 100 of [a b c] with state", "send c 101 to 101",
		})
	})
}

func TestOnlyAConflictingSuffixIsDeleted(t *testing.T) {
	inBubble(t, func(m *member) {
		m.lead()
		for range 10_000 { // The library's default threshold for a snapshot is 8,192.
			m.Propose(nil)
		}
		time.Sleep(time.Hour)
		expect(m, "what a leader deletes", m.takeEvents("truncate"), nil)
	})
	inBubble(t, func(m *member) {
		m.fill(commands(101, 5, 5, 5))
		m.start()
		_, err := m.HandleAppend("b", AppendRequest{Term: 6, PrevIndex: startIndex, PrevTerm: startTerm, Entries: commands(101, 5, 6)})
		m.check(err)
		expect(m, "what a follower does", m.takeEvents(""), []string{"truncate from 102", `store 102 term 6 type 0 "" leading false`})
	})
}

func TestMalformedEntriesAreRefused(t *testing.T) {
	inBubble(t, func(m *member) {
		m.start()
		for name, entry := range map[string]Entry{
			"a gap":             {Index: 102, Term: 6},
			"an unknown type":   {Index: 101, Term: 6, Type: 99},
			"malformed members": {Index: 101, Term: 6, Type: EntryConfiguration, Data: []byte("not members")},
		} {
			request := AppendRequest{Term: 6, PrevIndex: startIndex, PrevTerm: startTerm, Entries: []Entry{entry}, Commit: 101}
			if _, err := m.HandleAppend("b", request); err == nil {
				t.Errorf("%s is taken", name)
			}
		}
		expect(m, "what is stored", m.takeEvents(""), nil)
	})
}

// This one has no bubble, as the library leaves the proposal's waiter behind.
func TestWaitEndsWithTheNode(t *testing.T) {
	m, storing := newMember(t), make(chan struct{})
	m.onStore = sync.OnceFunc(func() {
		close(storing)
		<-m.Done()
	})
	m.onAppend = func(ctx context.Context, _ string, _ AppendRequest) (AppendResponse, error) { return silent(ctx) }
	var err error
	m.Node, err = Start(t.Context(), m.options)
	m.check(err)
	m.check(m.Campaign())
	<-storing
	proposal := m.Propose(nil)
	m.Stop()
	if _, err := proposal.Wait(); err == nil {
		t.Fatal("it is reported as committed")
	}
	if _, err := m.HandleVote("b", VoteRequest{Term: 9}); err == nil {
		t.Fatal("a stopped node answers")
	}
}
