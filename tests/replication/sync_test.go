//go:build external

package replication

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// At crawlRate a sync of slowBacklog outlasts a test, which ends it by consuming what is missing.
const slowBacklog, slowRate, crawlRate = 2000, 600 * kib, 100 * kib

func syncRate(bytesPerSecond int) option {
	return configured(fmt.Sprint("mirroring_sync_max_throughput = ", bytesPerSecond))
}

func inSmallBatches(mode string) object {
	return object{"ha-mode": "all", "ha-sync-mode": mode, "ha-sync-batch-size": 20}
}

func (q queue) awaitUnsynchronised(missing uint64, mirrors ...*node.Member) {
	q.t.Helper()
	for _, m := range mirrors {
		q.awaitCopy(m, fmt.Sprint("lacks ", missing), func(r cluster.Replica) bool {
			return r.Votes && !r.Synchronised && !r.Syncing && r.Missing == missing
		})
	}
}

// awaitPartway waits until a mirror is seen to have fetched a share of slowBacklog, and not all.
func (q queue) awaitPartway(m *node.Member, fetched uint64) cluster.Replica {
	q.t.Helper()
	return q.awaitCopy(m, "is partway", func(r cluster.Replica) bool { return r.Syncing && r.Fetched >= fetched && r.Missing > 0 })
}

// withManualMirrors returns a queue on a, whose first hundred messages b and c lack, and whose next ten they have.
func withManualMirrors(f *fleet, definition object) queue {
	f.t.Helper()
	a := f.members[0]
	q := f.declare(a, "q", nil)
	q.fill(a, 0, 100)
	f.policy(definition)
	q.awaitUnsynchronised(100, f.members[1:]...)
	q.fill(a, 100, 110)
	for _, m := range f.members[1:] {
		q.awaitCopy(m, "has the new messages", func(r cluster.Replica) bool { return r.Lag == 0 && stores(m, body(109, kib)) })
		client.Equal(f.t, m.Name+" stores an old message", stores(m, body(0, kib)), false)
	}
	client.Equal(f.t, "failures survived", q.status().Survives, 0)
	return q
}

func TestManualMirrorsSyncOnRequest(t *testing.T) {
	f, a, b, c := three(t)
	q := withManualMirrors(f, manualMirrors)
	q.isRefused("POST", q.path("leader"), object{"node": "b"})
	q.act("sync")
	status := q.awaitCopies(3)
	client.Equal(t, "fetched", copyOn(status, b).Fetched, 100)
	client.Equal(t, "failures survived", status.Survives, 1)
	a.Kill()
	q.holds(c, 0, 110)
}

func TestManualMirrorsAreSynchronisedOnceTheBacklogIsConsumed(t *testing.T) {
	f, a, b, c := three(t)
	q := withManualMirrors(f, manualMirrors)
	q.consume(b, 0, 60)
	q.awaitUnsynchronised(40, b, c)
	q.consume(b, 60, 100)
	client.Equal(t, "fetched", copyOn(q.awaitCopies(3), b).Fetched, 0)
	a.Kill()
	q.holds(c, 100, 110)
}

func TestManualMirrorsSyncWhenThePolicyTurnsAutomatic(t *testing.T) {
	f, _, b, _ := three(t)
	q := withManualMirrors(f, manualMirrors)
	f.policy(automaticMirrors)
	q.awaitCopies(3)
	q.servesFrom(b, 0, 110)
}

func TestUnsynchronisedMirrorIsNotPromoted(t *testing.T) {
	eager := object{"ha-mode": "all", "ha-promote-on-failure": "always", "ha-promote-on-shutdown": "always"}
	each(t, map[string]outage{"kill": killed, "stop": stopped}, func(t *testing.T, o outage) {
		f, a, b, _ := three(t, shortTick)
		q := withManualMirrors(f, eager)
		end := o.begin(f, a)
		q.hasNoLeader(b)
		end()
		q.consume(b, 0, 110)
	})
}

func TestRecoverPromotesAnUnsynchronisedMirror(t *testing.T) {
	f, a, b, c := three(t)
	q := withManualMirrors(f, manualMirrors)
	a.Kill()
	f.settle()
	f.api().Succeed("POST", q.path("recover"), object{"node": "c"})
	q.fill(b, 110, 120)
	client.Equal(t, "leader", q.status().Leader, c.Name)
	q.holds(b, 100, 120)

	f.restart(a)
	q.awaitCopy(a, "votes", func(r cluster.Replica) bool { return r.Votes })
	q.act("sync")
	q.awaitCopies(3)
	q.servesFrom(a, 100, 120)
}

func TestSyncIsRateLimitedAndShowsProgressAndBlocksNobody(t *testing.T) {
	f, a, b, c := three(t, syncRate(crawlRate))
	q := f.declare(a, "q", nil)
	q.fill(a, 0, slowBacklog)
	began := time.Now()
	f.policy(inSmallBatches("automatic"))
	early := q.awaitCopy(b, "has an estimate", func(r cluster.Replica) bool { return r.Syncing && r.SecondsLeft > 0 })
	q.fill(c, slowBacklog, slowBacklog+10)
	later := q.awaitPartway(b, early.Fetched+1)
	if later.Missing+later.Fetched > slowBacklog+100 || later.Missing == slowBacklog {
		t.Errorf("of %d messages: %+v", slowBacklog, later)
	}
	// A busy machine only makes it slower. The second is for a first burst.
	fetchedAtMost(t, later, uint64((time.Since(began)+time.Second).Seconds()*crawlRate/kib))
	q.consume(c, 0, slowBacklog-10)
	q.awaitCopies(3)
	q.servesFrom(b, slowBacklog-10, slowBacklog+10)
}

func TestCancelledSyncKeepsWhatItFetched(t *testing.T) {
	f, a, b, c := three(t, syncRate(crawlRate))
	q := f.declare(a, "q", nil)
	q.fill(a, 0, slowBacklog)
	f.policy(inSmallBatches("manual"))
	q.awaitUnsynchronised(slowBacklog, b, c)
	q.act("sync")
	q.awaitPartway(b, 1)
	q.act("cancel_sync")
	q.awaitCopy(b, "has stopped", func(r cluster.Replica) bool { return !r.Syncing })
	f.outlive(a, 1000) // A batch may have been on its way.
	paused := copyOn(q.status(), b)
	f.outlive(a, 700)
	if now := copyOn(q.status(), b); now.Missing != paused.Missing || now.Missing == 0 || now.Missing == slowBacklog || now.Synchronised {
		t.Fatalf("after the cancel it went from %+v to %+v", paused, now)
	}
	q.act("sync")
	q.awaitCopy(b, "goes on from there", func(r cluster.Replica) bool {
		return r.Missing < paused.Missing && r.Missing+r.Fetched == slowBacklog
	})
}

func fetchedAtMost(t *testing.T, r cluster.Replica, most uint64) {
	t.Helper()
	if r.Fetched > most {
		t.Errorf("want at most %d fetched: %+v", most, r)
	}
}

func TestCatchUpResumesAfterAKill(t *testing.T) {
	const before, slack = 400, 100
	type kill struct {
		victim string
		// The count starts again with the follower's process.
		mostFetched uint64
	}
	kills := map[string]kill{"of the follower": {"b", slowBacklog - before + slack}, "of the leader": {"a", slowBacklog + slack}}
	each(t, kills, func(t *testing.T, k kill) {
		f, a, b, _ := three(t, syncRate(slowRate), smallSegments)
		q := f.declare(a, "q", nil)
		q.fill(a, 0, slowBacklog)
		f.policy(inSmallBatches("automatic"))
		q.awaitPartway(b, before)
		killed.begin(f, f.named(k.victim))()
		fetchedAtMost(t, copyOn(q.awaitCopies(3), b), k.mostFetched)
		q.servesFrom(b, 0, slowBacklog)
	})
}

func TestReturningFollowerIsSentOnlyWhatItMissed(t *testing.T) {
	const backlog, missed = 2000, 200
	each(t, map[string]outage{"kill": killed, "stop": stopped}, func(t *testing.T, o outage) {
		f, a, _, c := three(t, smallSegments)
		f.policy(manualMirrors) // A mirror that was synchronised needs no request.
		q := f.declare(a, "q", nil)
		q.awaitCopies(3)
		q.fill(a, 0, backlog)
		q.awaitLevel()
		end := o.begin(f, c)
		q.fill(a, backlog, backlog+missed)
		end()
		q.awaitLevel()
		if r := copyOn(q.status(), c); r.ReceivedBytes < missed*kib || r.ReceivedBytes > 2*missed*kib {
			t.Errorf("it missed %d bytes: %+v", missed*kib, r)
		}
		q.servesFrom(c, 0, backlog+missed)
	})
}

func TestCatchUpIsCompressed(t *testing.T) {
	const count = 1000
	f, a, b, _ := three(t)
	q := f.declare(a, "q", nil)
	text := bytes.Repeat([]byte("sixteen letters "), kib/16)
	q.fillWith(a, 0, count, func(int) []byte { return text })
	f.policy(automaticMirrors)
	if r := copyOn(q.awaitCopies(3), b); r.Fetched != count || r.ReceivedBytes > count*kib/4 {
		t.Errorf("for %d messages of 1 KiB of text: %+v", count, r)
	}
	q.moveLeader(b)
	client.Equal(t, "body", b.Dial().Take("q").Body, text)
}
