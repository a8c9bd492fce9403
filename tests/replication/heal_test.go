//go:build external

package replication

import (
	"os"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// damagedBacklog fills several small segments.
const damagedBacklog = 400

type damage struct {
	end  func(*node.Node)
	harm func(t *testing.T, m *node.Member)
}

func flipping(number int) func(*testing.T, *node.Member) {
	return func(t *testing.T, m *node.Member) { flip(t, m, number) }
}

func wiping(directories ...string) func(*testing.T, *node.Member) {
	return func(t *testing.T, m *node.Member) { wipe(t, m, directories...) }
}

func deletingTheSegmentOf(number int) func(*testing.T, *node.Member) {
	return func(t *testing.T, m *node.Member) {
		path, _ := find(m, body(number, kib))
		must(t, os.Remove(path))
	}
}

var damages = map[string]damage{
	"an old segment":                  {(*node.Node).Stop, flipping(100)},
	"an old segment is deleted":       {(*node.Node).Stop, deletingTheSegmentOf(100)},
	"the newest segment":              {(*node.Node).Stop, flipping(damagedBacklog - 1)},
	"the newest segment after a kill": {(*node.Node).Kill, flipping(damagedBacklog - 1)},
	"the log is deleted":              {(*node.Node).Kill, wiping("queues")},
	"the log and votes are deleted":   {(*node.Node).Kill, wiping("queues", "replicas")},
}

// damaged returns a mirrored queue in manual mode, which must not keep the victim from healing.
func damaged(f *fleet, victim *node.Member, d damage) queue {
	f.t.Helper()
	f.policy(manualMirrors)
	q := f.declare(f.members[0], "q", nil)
	q.awaitCopies(3)
	q.fill(f.members[0], 0, damagedBacklog)
	q.awaitLevel()
	d.end(victim.Node)
	d.harm(f.t, victim)
	f.restart(victim)
	q.fill(f.members[1], damagedBacklog, damagedBacklog+10)
	return q
}

func TestDamagedFollowerHeals(t *testing.T) {
	each(t, damages, func(t *testing.T, d damage) {
		f, _, _, c := three(t, smallSegments, configured("scrub_interval = 500ms"))
		q := damaged(f, c, d)
		q.awaitCopy(c, "stores every message again", func(r cluster.Replica) bool {
			return isWhole(r) && r.Lag == 0 && (r.Fetched > 0 || stores(c, body(100, kib)) && stores(c, body(damagedBacklog-1, kib)))
		})
		f.abandon(c)
		q.holds(c, 0, damagedBacklog+10)
	})
}

// No scrub runs here, so damage to an old segment is found only as it is read.
func TestDamagedNodeThatLeadsLosesNothing(t *testing.T) {
	each(t, damages, func(t *testing.T, d damage) {
		f, a, _, _ := three(t, smallSegments)
		q := damaged(f, a, d)
		q.awaitCopies(3)
		q.servesFrom(a, 0, damagedBacklog+10)
	})
}

func TestCopiesDamagedInDifferentPlacesMakeAWholeOne(t *testing.T) {
	f, a, b, c := three(t, smallSegments)
	q := f.quorum(a, "q", nil)
	q.fill(a, 0, damagedBacklog)
	q.awaitLevel()
	for i, m := range f.members {
		m.Stop()
		flip(t, m, 30+100*i)
	}
	f.restart(a, b, c)
	q.holds(b, 0, damagedBacklog)
}

func TestGetAndBrowseWaitForADamagedHead(t *testing.T) {
	reads := map[string]func(*node.Member) int{
		"get": func(m *node.Member) int { return len(m.Dial().Drain("q")) },
		"browse": func(m *node.Member) int {
			return len(m.API().Get(client.Path("messages", "/", "q") + "?count=" + strconv.Itoa(damagedBacklog))["messages"].([]any))
		},
	}
	each(t, reads, func(t *testing.T, read func(*node.Member) int) {
		f, a, _, _ := three(t, smallSegments)
		q := f.quorum(a, "q", nil)
		q.fill(a, 0, damagedBacklog)
		q.awaitLevel()
		a.Stop()
		flip(t, a, 100)
		f.restart(a)
		q.awaitCopies(3)
		q.moveLeader(a)
		client.Equal(t, "messages", read(a), damagedBacklog)
	})
}
