//go:build external

package replication

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// queue is an operator's view of a queue in the default vhost, or of a delaying exchange.
type queue struct {
	*fleet
	name       string
	isExchange bool
}

func (q queue) path(more ...string) string {
	path := client.Path(append([]string{"replicas", "/", q.name}, more...)...)
	if q.isExchange {
		path += "?kind=exchange"
	}
	return path
}

func (q queue) status() (status cluster.Replicas) {
	q.t.Helper()
	must(q.t, json.Unmarshal(q.api().Expect(200, "GET", q.path(), nil), &status))
	return status
}

func (q queue) await(what string, holds func(cluster.Replicas) bool) cluster.Replicas {
	q.t.Helper()
	return client.Await(q.t, q.name+" to have "+what, func() (cluster.Replicas, bool) {
		status := q.status()
		return status, holds(status)
	})
}

func isWhole(r cluster.Replica) bool { return r.Running && r.Votes && r.Synchronised && r.Missing == 0 }

func allWhole(status cluster.Replicas) bool {
	return status.Leader != "" && !slices.ContainsFunc(status.Members, func(r cluster.Replica) bool { return !isWhole(r) })
}

func nodesOf(status cluster.Replicas) (names []string) {
	for _, r := range status.Members {
		names = append(names, r.Node)
	}
	slices.Sort(names)
	return names
}

func copyOn(status cluster.Replicas, m *node.Member) cluster.Replica {
	for _, r := range status.Members {
		if r.Node == m.Name {
			return r
		}
	}
	return cluster.Replica{}
}

// awaitCopies waits for a leader, and for exactly that many members, all whole.
func (q queue) awaitCopies(count int) cluster.Replicas {
	q.t.Helper()
	return q.await(fmt.Sprint(count, " whole copies"), func(s cluster.Replicas) bool { return len(s.Members) == count && allWhole(s) })
}

// awaitNodes is awaitCopies for certain nodes, named in order.
func (q queue) awaitNodes(names ...string) cluster.Replicas {
	q.t.Helper()
	return q.await(fmt.Sprint("whole copies on ", names), func(s cluster.Replicas) bool { return slices.Equal(nodesOf(s), names) && allWhole(s) })
}

func (q queue) awaitCopy(on *node.Member, what string, holds func(cluster.Replica) bool) cluster.Replica {
	q.t.Helper()
	return copyOn(q.await("a copy on "+on.Name+" that "+what, func(s cluster.Replicas) bool {
		r := copyOn(s, on)
		return r.Running && holds(r)
	}), on)
}

// awaitLevel waits until no member lacks an entry.
func (q queue) awaitLevel() {
	q.t.Helper()
	q.await("no lag", func(s cluster.Replicas) bool {
		return allWhole(s) && !slices.ContainsFunc(s.Members, func(r cluster.Replica) bool { return r.Lag > 0 })
	})
}

func (q queue) awaitLeaderOtherThan(old *node.Member) *node.Member {
	q.t.Helper()
	return q.named(q.await("a leader other than "+old.Name, func(s cluster.Replicas) bool { return s.Leader != "" && s.Leader != old.Name }).Leader)
}

func (q queue) moveLeader(to *node.Member) {
	q.t.Helper()
	// It is refused until the leader, too, has heard that the follower is whole.
	client.Await(q.t, "the move to "+to.Name+" to be accepted", func() (string, bool) {
		status, answer := q.api().Do("POST", q.path("leader"), object{"node": to.Name})
		return string(answer), status/100 == 2
	})
	q.await(to.Name+" as its leader", func(s cluster.Replicas) bool { return s.Leader == to.Name })
}

func (q queue) act(action string) {
	q.t.Helper()
	q.api().Succeed("POST", client.Path("queues", "/", q.name, "actions"), object{"action": action})
}

func (q queue) memberPath(verb string) string {
	return client.Path("queues", "quorum", "/", q.name, "replicas", verb)
}

// isRefused checks that a request is answered as the caller's mistake.
func (q queue) isRefused(method, path string, body object) {
	q.t.Helper()
	if status, answer := q.api().Do(method, path, body); status/100 != 4 {
		q.t.Errorf("%s %s %v: status %d, want a refusal: %s", method, path, body, status, answer)
	}
}

// hasNoLeader checks that a publish waits for a leader in vain. Its message may still be delivered.
func (q queue) hasNoLeader(through *node.Member) {
	q.t.Helper()
	if through.Dial().Offer("", q.name, false, client.Text("nacked")) {
		q.t.Fatalf("a publish was acked: %+v", q.status())
	}
	status := q.status()
	client.Equal(q.t, "leader", status.Leader, "")
	client.Equal(q.t, "failures survived", status.Survives, 0)
}
