package replication_test

import (
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// The leader's calls to the lost member keep failing, several times during each commit.
func TestWipedVoterIsReplacedThoughCommitsAreSlow(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a, b, _ := c.abc()
	a.confirm("before")
	b.powerCut()
	a.confirm("meanwhile")
	c.setFilter(func(k call) bool {
		if k.to == "c" && !k.answered {
			time.Sleep(400 * time.Millisecond)
		}
		return true
	})
	c.boot("b", simfs.New(9))
	c.eventually("the wiped node to vote again", func() bool {
		a.confirm("more")
		return c.node("b").status().Member.Voter
	})
}
