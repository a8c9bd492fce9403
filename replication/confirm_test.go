package replication_test

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/replication"
)

// expectNoAnswer gives a wrong answer time to come. A slow machine can only make it pass.
func (r *receipt) expectNoAnswer() {
	r.from.t.Helper()
	if time.Sleep(100 * time.Millisecond); r.answered() {
		r.from.t.Fatalf("a batch was answered too soon, with %v", *r.outcome.Load())
	}
}

func (n *node) consume() *sink {
	n.t.Helper()
	s, q := &sink{from: n}, n.serving()
	consumer, err := q.Consume(queue.ConsumerOptions{}, s)
	check(n.t, err)
	q.Start(consumer, 0)
	return s
}

func TestConfirmWaitsForTheLeadersSync(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a := c.node("a")
	c.isolate("c")
	waiting, release := a.holdSyncs()
	copies := c.countCalls(func(k call) bool { return k.kind == replication.CallAppend && k.answered })
	r := a.publish("m")
	c.eventually("the follower's copy", func() bool { return waiting() && copies.Load() > 0 })
	r.expectNoAnswer()
	release()
	check(t, r.await())
}

func TestConfirmAndDeliveryWaitForAFollowersSync(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a, b, third := c.abc()
	// The first delivery raises the mark, which would hold the second back for a reason of its own.
	deliveries := a.consume()
	a.confirm("first")
	c.eventually("the first delivery", func() bool { return len(deliveries.take()) > 0 })
	c.converge()

	waitingB, releaseB := b.holdSyncs()
	waitingC, _ := third.holdSyncs()
	r := a.publish("second")
	c.eventually("both followers to sync", func() bool { return waitingB() && waitingC() })
	r.expectNoAnswer()
	equal(t, "deliveries of what one disk has", len(deliveries.take()), 0)
	releaseB()
	check(t, r.await())
	c.eventually("the second delivery", func() bool { return len(deliveries.take()) > 0 })
}

// Of the appends that carry a large body, only the last is answered after a sync.
func TestFollowerThatLosesAppendsBeforeTheirSyncIsSentThemAgain(t *testing.T) {
	t.Parallel()
	c := start(t, setup{segmentBytes: 64 << 20})
	a, b, _ := c.abc()
	c.converge()
	releaseThird := c.holdCalls(func(k call) bool { return k.to == "c" && k.kind == replication.CallAppend })
	waiting, release := b.holdSyncs()
	r := a.send(batchOf("large", 4<<20))
	c.eventually("the follower to sync", waiting)
	r.expectNoAnswer()
	b.powerCut()
	release()
	b.reboot()
	check(t, r.await())
	releaseThird()
	c.expect("large")
}

func TestMinorityDoesNotHoldConfirms(t *testing.T) {
	t.Parallel()
	for name, hinder := range map[string]func(*node) (undo func()){
		"slow disk":    func(n *node) func() { _, release := n.holdSyncs(); return release },
		"slow network": func(n *node) func() { return n.holdCalls(func(k call) bool { return k.to == n.name }) },
		"cut off":      func(n *node) func() { n.isolate(n.name); return n.heal },
		"dead":         func(n *node) func() { n.powerCut(); return func() { n.reboot() } },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t, setup{segmentBytes: 8 << 10})
			undo := hinder(c.node("c"))
			words := c.node("a").fill("m", 100)
			undo()
			c.expect(words)
		})
	}
}

func TestLeaderWhoseDiskHangsStepsDown(t *testing.T) {
	t.Parallel()
	c := start(t, setup{stallTime: time.Second})
	a := c.node("a")
	a.confirm("first")
	_, release := a.holdSyncs()
	a.send(numbered(1, batchOf("second", 0))).expectMoved()
	c.confirmAnywhere("second", a)
	c.confirmAnywhere("third", a)
	release()
	c.expect("first second third")
}

func TestSleepingLeaderResumesItsTerm(t *testing.T) {
	t.Parallel()
	c := start(t, setup{sleepAfter: time.Millisecond})
	a := c.node("a")
	before := a.status()
	votes := c.countCalls(func(k call) bool { return k.kind == replication.CallVote })
	for _, word := range []string{"first", "second", "third"} {
		a.awaitSleep()
		a.confirm(word)
	}
	c.expect("first second third")
	equal(t, "the term", a.status().Term, before.Term)
	equal(t, "the leader epoch", a.status().LeaderEpoch, before.LeaderEpoch)
	equal(t, "votes", votes.Load(), 0)
}

func TestSleepingLeaderDoesNotResumeOnceAnotherIsElected(t *testing.T) {
	t.Parallel()
	c := start(t, setup{sleepAfter: time.Millisecond})
	a := c.node("a")
	a.confirm("first")
	c.converge()
	a.awaitSleep()
	c.isolateUnawares("a")
	c.confirmAnywhere("second", a)

	// Only its own appends can tell it.
	c.setFilter(func(k call) bool { return k.to != "a" && (k.from != "a" || k.kind == replication.CallAppend) })
	c.reconnect()
	equal(t, "it believes that it serves", a.serving() != nil, true)
	a.publish("stale").expectMoved()
	c.heal()
	c.expect("first second")
}

// A follower that has voted in a later term must not count for the earlier one, whatever it forgets.
func TestFollowerRemembersTheTermAcrossAPowerCut(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a, b, third := c.abc()
	c.isolateUnawares("a")
	c.confirmAnywhere("new", a)
	b.powerCut()
	third.powerCut()
	third.reboot()
	c.reconnect()
	a.publish("stale").expectMoved()
	b.reboot()
	c.heal()
	c.expect("new")
}
