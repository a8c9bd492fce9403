package protocols

import (
	"net/http"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/internal/streamproto/wire"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func targetOf(t *testing.T, n *node.Node) *target {
	return newTarget(t, endpointsOf(n), endpointsOf(n))
}

// produceNamed sends some numbers, each as its own ID and body, and returns whether all were confirmed.
func (b *target) produceNamed(name string, first, last int) bool {
	s := b.rawStream()
	if s.Declare(name, "producer") != nil {
		return false
	}
	for n := first; n <= last; n++ {
		s.Publish(uint64(n), data(strconv.Itoa(n)))
	}
	s.Flush()
	for n := first; n <= last; n++ {
		if client.Receive(b, s.codes) != wire.OK {
			return false
		}
	}
	return true
}

func (b *target) expectOnce(name string, count int) {
	b.Helper()
	for i, encoded := range b.readRaw(name, count) {
		if want := data(strconv.Itoa(i + 1)); string(encoded) != string(want) {
			b.Fatalf("offset %d has %q, want %q", i, encoded, want)
		}
	}
}

func TestDeduplicationSurvivesAFailover(t *testing.T) {
	t.Parallel()
	members := startCluster(t)
	leader, follower := targetOf(t, members[0].Node), targetOf(t, members[1].Node)
	name := leader.declare("stream", nil)
	client.Equal(t, "confirmed", leader.produceNamed(name, 1, 100), true)
	members[0].Kill()
	client.Eventually(t, "the rest to be confirmed", func() bool { return follower.produceNamed(name, 50, 200) })
	follower.expectOnce(name, 200)
}

func TestAWaitingConsumerTakesOverFromADeadNode(t *testing.T) {
	t.Parallel()
	members := startCluster(t)
	doomed, survivor := targetOf(t, members[0].Node), targetOf(t, members[1].Node)
	name := doomed.declare("stream", nil)
	client.Equal(t, "confirmed", doomed.produceNamed(name, 1, 1), true)
	join := func(b *target) rawStream {
		s := b.rawStream()
		ok(s.Call(wire.Subscribe, wire.Fields{}.U8(0).Text(name).U16(wire.AtFirst).U16(1).Pairs("single-active-consumer", "true", "name", "group")))(b)
		return s
	}
	client.Receive(t, join(doomed).messages)
	second := join(survivor)
	client.Eventually(t, "the second to wait", func() bool {
		return slices.ContainsFunc(survivor.api().List("/api/stream/consumers"), func(c client.Object) bool { return c["active"] == false })
	})
	client.Equal(t, "messages out of turn", len(second.messages), 0)
	members[0].Kill()
	client.Receive(t, second.messages)
}

func TestEveryFormatOutlastsARestartAndABackup(t *testing.T) {
	t.Parallel()
	original := node.Start(t, withStreams)
	b := targetOf(t, original)
	queue, produced, opaque := b.declare("quorum", nil), b.declare("stream", nil), b.declare("stream", nil)
	b.fill(b.session(nil), queue, particular())
	client.Equal(t, "confirmed", b.produceNamed(produced, 1, 3), true)
	b.produceRaw(opaque, []byte("no AMQP at all"))
	r := b.receiver(b.session(nil), queue, &amqp.ReceiverOptions{Credit: -1})
	b.must(r.IssueCredit(1))
	b.must(r.ModifyMessage(b.ctx, b.expect(r, "one")[0], &amqp.ModifyMessageOptions{Annotations: amqp.Annotations{"x-opt-note": "kept"}}))
	b.must(r.Close(b.ctx))
	original.Stop()
	original.Restart()

	b = targetOf(t, original)
	client.Equal(t, "confirmed again", b.produceNamed(produced, 2, 4), true)
	r = b.receiver(b.session(nil), queue, nil)
	client.Equal(t, "the annotation", b.expect(r, "one")[0].Annotations["x-opt-note"], any("kept"))
	b.must(r.Close(b.ctx))
	restored := targetOf(t, node.Start(t, withStreams))
	restored.api().Succeed(http.MethodPost, "/api/backup", string(b.api().Succeed(http.MethodGet, "/api/backup", nil)))
	for _, on := range []*target{b, restored} {
		on.expectOnce(produced, 4)
		client.Equal(t, "the opaque message", string(on.readRaw(opaque, 1)[0]), "no AMQP at all")
		on.expectParticular(queue, nil)
	}
}
