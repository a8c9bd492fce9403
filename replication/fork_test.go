package replication_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication"
)

// rescued returns the words that any node has set aside.
func (c *cluster) rescued() (words []string) {
	for _, n := range c.running() {
		files, err := n.store.Rescued()
		check(c.t, err)
		for _, file := range files {
			for m, err := range file.Messages() {
				check(c.t, err)
				words = append(words, messageOf(0, *m).word)
			}
		}
	}
	return words
}

// expectSomewhere requires each word to be in the queue on every replica, or rescued.
func (c *cluster) expectSomewhere(words ...string) {
	c.t.Helper()
	found := map[string]bool{}
	for _, m := range c.converge() {
		found[m.word] = true
	}
	for _, word := range c.rescued() {
		found[word] = true
	}
	for _, word := range strings.Fields(strings.Join(words, " ")) {
		if !found[word] {
			c.t.Fatalf("%s is lost", word)
		}
	}
}

// Nothing tells these nodes of the restore, so they have only their logs to go by.
func TestCommittedEntriesThatALeaderLacksAreRescued(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ count, handOversBefore, handOversAfter int }{
		"a short branch":             {5, 0, 4},
		"a branch past the floor":    {400, 0, 4},
		"the branch wins":            {5, 4, 0},
		"a long branch wins as well": {400, 4, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := start(t, setup{segmentBytes: 4 << 10})
			a, b, other := c.abc()
			shared := a.fill("shared", 20)
			c.converge()
			other.powerCut()
			older := b.disk.Kill()
			for i := range test.handOversBefore {
				c.handOverTo([]*node{b, a}[i%2])
			}
			lost := a.fill("lost", test.count)
			a.confirm("proof")
			a.powerCut()
			b.powerCut()

			b, other = c.boot("b", older), other.reboot()
			for i := range test.handOversAfter {
				c.handOverTo([]*node{b, other}[i%2])
			}
			later := c.leader().fill("later", test.count)
			a.reboot()
			c.expectSomewhere(shared, lost, "proof", later)
			c.confirmAnywhere("after")
		})
	}
}

func TestATailIsRescuedOnlyIfSomeNodeHasLostEntries(t *testing.T) {
	t.Parallel()
	for _, doubts := range []replication.Doubts{0, replication.MayBeAlone} {
		c := start(t, setup{})
		a, _, _ := c.abc()
		c.isolateUnawares("a")
		a.publish("unconfirmed")
		c.confirmAnywhere("later", a)
		check(t, a.host.Doubt(doubts))
		c.heal()
		c.expect("later")
		equal(t, "rescued", slices.Contains(c.rescued(), "unconfirmed"), doubts != 0)
	}
}

func TestReplicasInDoubtElectOnlyOnceAllHaveAnswered(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a, b, other := c.abc()
	other.powerCut()
	a.confirm("confirmed")
	for _, n := range []*node{a, b} {
		n.crash((*simfs.FS).Kill)
	}
	other, b = other.reboot(), c.bootInDoubt(b)
	c.eventually("both to answer", func() bool { return len(b.host.Probe(t.Context(), logID, everyone)) == 2 })
	leader, _ := other.host.FindLeader(t.Context(), logID, everyone)
	equal(t, "the leader", leader, "")

	c.bootInDoubt(a)
	c.expect("confirmed")
	c.eventually("the doubts to end", func() bool {
		return !slices.ContainsFunc(c.running(), func(n *node) bool { return n.status().Doubts != 0 })
	})
}

// bootInDoubt starts a node whose log ends in a write that may have been torn.
func (c *cluster) bootInDoubt(n *node) *node {
	files := slices.DeleteFunc(n.remains.Files(), func(path string) bool {
		return !strings.Contains(path, "/queues/") || !strings.HasSuffix(path, ".seg")
	})
	file, err := n.remains.Open(files[len(files)-1])
	check(c.t, err)
	size, err := file.Size()
	check(c.t, err)
	_, err = file.WriteAt([]byte("the start of a record"), size)
	check(c.t, err)
	check(c.t, file.Close())
	return n.reboot()
}
