package replication_test

import (
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication"
)

// A hand-over may wait for its successor for so long that the node has lost an election and won another.
func TestLateHandOverLeavesALaterLeadershipServing(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a, b, _ := c.abc()
	first, err := a.slot.Load().Open()
	check(t, err)
	check(t, a.host.Command(t.Context(), logID, "a", replication.HandOver, "b"))
	c.converge()
	check(t, b.host.Command(t.Context(), logID, "b", replication.HandOver, "a"))
	c.converge()

	a.slot.Load().StopServing(first)
	a.confirm("still served")
}

func TestBurstOfDiskErrorsCostsNoReplicaItsVote(t *testing.T) {
	t.Parallel()
	c := start(t, setup{})
	a, b, other := c.abc()
	a.confirm("before")
	voters, failures := map[*node]replication.Member{}, map[*node]*atomic.Int64{}
	for _, n := range []*node{b, other} {
		failed := new(atomic.Int64)
		voters[n], failures[n] = n.status().Member, failed
		n.disk.SetHook(func(op simfs.Op) error {
			if op.Kind != simfs.OpSync {
				return nil
			}
			failed.Add(1)
			return syscall.EIO
		})
	}
	a.publish("during")
	c.eventually("many syncs to fail", func() bool { return min(failures[b].Load(), failures[other].Load()) > 20 })
	b.disk.SetHook(nil)
	other.disk.SetHook(nil)

	c.confirmAnywhere("after")
	c.converge()
	for n, voter := range voters {
		equal(t, n.name+" as a member", n.status().Member, voter)
	}
}
