//go:build external

package replication

import (
	"fmt"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
)

func TestOneUnackedMessagePinsNoDiskOnAnyReplica(t *testing.T) {
	const count, mostBytes = 2000, 512 * kib
	f, a, b, c := three(t, smallSegments)
	q := f.quorum(a, "q", nil)
	q.fill(b, 0, count)
	q.awaitLevel()
	for _, m := range f.members {
		if size := segmentBytes(m); size < count*kib {
			t.Fatalf("%s stores only %d bytes", m.Name, size)
		}
	}
	c.Dial().Take("q")
	q.consume(b, 1, count)
	for _, m := range f.members {
		client.Await(t, fmt.Sprintf("%s to store at most %d bytes", m.Name, mostBytes), func() (int64, bool) {
			size := segmentBytes(m)
			return size, size <= mostBytes
		})
	}
	a.Kill()
	q.holds(b, 0, 1)
}

func TestDeadFollowerPinsNoDisk(t *testing.T) {
	const count, mostBytes = 2000, 512 * kib
	f, a, b, c := three(t, smallSegments)
	q := f.quorum(a, "q", nil)
	c.Kill()
	q.fill(b, 0, count)
	q.consume(b, 0, count-10)
	client.Await(t, "the leader's segments to go", func() (int64, bool) {
		size := segmentBytes(a)
		return size, size <= mostBytes
	})
	f.restart(c)
	q.awaitLevel()
	q.servesFrom(c, count-10, count)
}

func TestDeletingAQueueRemovesEveryReplicasFiles(t *testing.T) {
	f, a, b, c := three(t)
	q := f.quorum(a, "q", nil)
	q.fill(a, 0, 20)
	q.awaitLevel()
	for _, m := range f.members {
		client.Equal(t, m.Name+" stores a message", stores(m, body(0, kib)), true)
	}
	c.Kill()
	f.settle()
	deleted, err := b.Dial().QueueDelete("q", false, false, false)
	must(t, err)
	client.Equal(t, "messages deleted", deleted, 20)
	awaitNoQueueFiles(t, a, b)
	f.restart(c)
	awaitNoQueueFiles(t, c)
	client.Equal(t, "replicated queues", len(f.replicated()), 0)

	f.quorum(c, "q", nil).fill(a, 20, 30)
	q.holds(b, 20, 30)
}

func TestStoreVerifiesEveryReplica(t *testing.T) {
	f, a, b, _ := three(t, smallSegments)
	q := f.declare(a, "q", nil)
	q.fill(a, 0, 200)
	f.policy(automaticMirrors)
	q.awaitCopies(3)
	q.moveLeader(b)
	q.fill(a, 200, 400)
	q.awaitLevel()
	for _, m := range f.members {
		m.Stop()
		f.run("store", "verify", "--data-dir", m.DataDir())
	}
	f.restart(f.members...)
	q.holds(a, 0, 400)
}
