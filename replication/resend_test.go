package replication_test

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/replication"
)

// failOverAfter has node a take batches whose answers nobody hears, and die once b has so many of their entries and no more.
func failOverAfter(c *cluster, entries int, publish func(a *node)) *node {
	c.t.Helper()
	a, b, _ := c.abc()
	c.converge()
	base := a.status().Last
	c.setFilter(func(k call) bool { return k.kind != replication.CallAppend })
	publish(a)
	if last := a.status().Last; last < base+uint64(entries) {
		c.t.Fatalf("the batches took only %d entries", last-base)
	}
	check(c.t, a.host.SendEntries(logID, "b", base, base+uint64(entries), b.handle))
	equal(c.t, "the follower's last entry", b.status().Last, base+uint64(entries))
	a.powerCut()
	c.heal()
	c.leader()
	a.reboot()
	c.converge()
	return c.leader()
}

func TestResendsAreDropped(t *testing.T) {
	t.Parallel()
	batches := []string{"a b", "c d! e!! f g!", "h"}
	// The second batch is three entries, one for each priority.
	for survived := range 6 {
		t.Run(fmt.Sprint(survived, " entries survive"), func(t *testing.T) {
			t.Parallel()
			c := start(t, setup{config: fsm.Config{MaxPriority: 2}})
			leader := failOverAfter(c, survived, func(a *node) {
				for i, words := range batches {
					a.send(numbered(i+1, batchOf(words, 0)))
				}
			})
			for range 2 {
				for i, words := range batches {
					check(t, leader.send(numbered(i+1, batchOf(words, 0))).await())
				}
			}
			c.expect("a b c f h d! g! e!!")
		})
	}
}

// Which messages were refused is not logged, so a batch that was partly stored cannot be confirmed again.
func TestResendOfAPartlyRefusedBatchConfirmsNothingThatIsMissing(t *testing.T) {
	t.Parallel()
	// The entries are the refusal, and then one for each priority.
	for survived, want := range []struct {
		confirmed bool
		words     string
	}{{true, "a c b!"}, {true, "a c b!"}, {false, "a c"}, {false, "a c b!"}} {
		t.Run(fmt.Sprint(survived, " entries survive"), func(t *testing.T) {
			t.Parallel()
			c := start(t, setup{config: fsm.Config{MaxPriority: 1, MaxLength: fsm.Limit{Value: 3, Set: true}, Overflow: fsm.RejectPublish}})
			leader := failOverAfter(c, survived, func(a *node) {
				equal(t, "refused at first", fmt.Sprint(a.send(numbered(1, batchOf("a b! c d e!", 0))).refused), "[3 4]")
			})
			r := leader.send(numbered(1, batchOf("a b! c d e!", 0)))
			if equal(t, "confirmed", r.await() == nil, want.confirmed); want.confirmed {
				equal(t, "refused again", fmt.Sprint(r.refused), "[3 4]")
			}
			c.expect(want.words)
		})
	}
}

func TestResendIsKnownToAReplicaThatJoinedAtACheckpoint(t *testing.T) {
	t.Parallel()
	c := start(t, setup{segmentBytes: 8 << 10})
	a, _, third := c.abc()
	third.powerCut()
	check(t, a.send(numbered(1, batchOf("once", 0))).await())
	last := a.status().Last
	words := a.fill("m", 30)
	a.awaitFloorAbove(last + 1)
	third = third.reboot()
	c.converge()
	c.handOverTo(third)
	check(t, third.send(numbered(1, batchOf("once", 0))).await())
	c.expect("once " + words)
}
