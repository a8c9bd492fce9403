package cluster

import (
	"syscall"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestFrozenNodeDropsNothingThatItConfirmsAndCatchesUp(t *testing.T) {
	t.Parallel()
	for role, at := range map[string]int{"leader": 0, "follower": 1} {
		t.Run(role, func(t *testing.T) {
			members := byRole(three(t))
			frozen, other := members[at], members[2].Dial()
			publisher := frozen.Dial()
			publisher.Must(publisher.Confirm(false))
			publisher.Must(syscall.Kill(frozen.Pid(), syscall.SIGSTOP))
			other.Declare("q", nil)
			confirm, err := publisher.PublishWithDeferredConfirm("", "q", false, false, client.Text("m"))
			publisher.Must(err)
			publisher.Must(syscall.Kill(frozen.Pid(), syscall.SIGCONT))
			if confirm.Wait() {
				other.Holds("q", "m")
			}
			node.AwaitCluster(members...)
			publisher.Fill("q", "thawed")
		})
	}
}
