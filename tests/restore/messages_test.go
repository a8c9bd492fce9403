//go:build external

package restore

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func isRedelivered(d amqp.Delivery) bool { return d.Redelivered }

// Whichever side has had more elections leads once they meet, and the other's messages rejoin the queue.
func TestMessagesRejoinAfterARestoreThatNobodyNoticed(t *testing.T) {
	for name, elections := range map[string][2]int{"the restored side leads": {0, 6}, "the other side leads": {6, 0}} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			shared, lost, later := numbered("shared", 50), numbered("lost", 300), numbered("later", 50)
			lost = append(lost, strings.Repeat("large", 200_000))
			fill(t, c.a, "q", shared)
			c.awaitCopies("q")
			c.c.Kill()
			restore := snapshot(t, c.b)
			c.elect(elections[0], c.b, c.a)
			fill(t, c.a, "q", lost)
			node.KillAll(c.a, c.b)

			restore()
			startAll(c.b, c.c)
			c.elect(elections[1], c.b, c.c)
			fill(t, c.c, "q", later)
			c.a.Restart()
			client.Eventually(t, "both sides' messages to be queued", func() bool {
				var queue struct{ Messages int }
				_, body := c.a.API().Do("GET", client.Path("queues", "/", "q"), nil)
				return json.Unmarshal(body, &queue) == nil && queue.Messages >= len(shared)+len(lost)+len(later)
			})
			deliveries := expectAll(t, c.a, "q", shared, lost, later)
			client.Equal(t, "the last is flagged", deliveries[len(deliveries)-1].Redelivered, true)
			awaitHealth(t, c.b, "gone back in time")
			c.awaitCopies("q")
		})
	}
}

func TestARestoredNodeThatIsNoticedElectsNobody(t *testing.T) {
	c := start(t)
	restore := snapshot(t, c.b)
	node.AwaitCluster(c.all()...)
	c.c.Stop()
	bodies := numbered("confirmed", 100)
	fill(t, c.a, "q", bodies)
	node.KillAll(c.a, c.b)

	restore()
	startAll(c.b, c.c)
	awaitHealth(t, c.c, "node b")
	client.Equal(t, "the leader", replicasOf(t, c.c, "q").Leader, "")
	c.a.Restart()
	c.awaitCopies("q")
	deliveries := expectAll(t, c.b, "q", bodies)
	client.Equal(t, "the order", client.Bodies(deliveries), bodies)
}

func TestDamageToTheLastRecordElectsNoLaggard(t *testing.T) {
	for name, harm := range map[string]func(record []byte){
		"a flipped bit":     func(record []byte) { record[0] ^= 1 },
		"what looks a tear": func(record []byte) { clear(record) },
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			c.c.Kill()
			bodies := numbered("confirmed", 100)
			fill(t, c.a, "q", bodies)
			node.KillAll(c.a, c.b)
			// Without its witness, nothing proves that the record was synced.
			must(t, os.RemoveAll(filepath.Join(c.b.DataDir(), "witness")))
			files, err := filepath.Glob(filepath.Join(c.b.DataDir(), "queues", "*", "*.seg"))
			must(t, err)
			raw, err := os.ReadFile(files[len(files)-1])
			must(t, err)
			harm(raw[bytes.LastIndex(raw, []byte(bodies[99])):])
			must(t, os.WriteFile(files[len(files)-1], raw, 0o600))

			startAll(c.b, c.c)
			c.b.Dial().Declare("the metadata has a leader", nil)
			client.Equal(t, "the leader", replicasOf(t, c.c, "q").Leader, "")
			c.a.Restart()
			c.awaitCopies("q")
			client.Equal(t, "the order", client.Bodies(expectAll(t, c.b, "q", bodies)), bodies)
		})
	}
}

func TestEveryNodeIsRestoredFromAnotherMoment(t *testing.T) {
	c := start(t)
	var restores []func()
	var bodies [][]string
	for _, m := range c.all() {
		bodies = append(bodies, numbered("before "+m.Name, 20))
		fill(t, m, "q", bodies[len(bodies)-1])
		c.awaitCopies("q")
		restores = append(restores, snapshot(t, m))
		node.AwaitCluster(c.all()...)
	}
	node.KillAll(c.all()...)
	for _, restore := range restores {
		restore()
	}
	startAll(c.all()...)
	c.awaitCopies("q")
	c.a.Dial().Declare("after", nil)
	client.Equal(t, "the order", client.Bodies(expectAll(t, c.a, "q", bodies...)), slices.Concat(bodies...))
}

func TestAQueueOfTwoCopiesOutlastsTheRestoreOfOne(t *testing.T) {
	c := start(t)
	c.c.Stop()
	restore := snapshot(t, c.b)
	c.a.Dial().Declare("young", quorum)
	bodies := numbered("confirmed", 20)
	fill(t, c.a, "young", bodies)
	c.b.Kill()
	restore()
	startAll(c.b, c.c)
	c.awaitCopies("young")
	// On a busy machine the other two may go on before they hear from it, and then its messages rejoin, flagged.
	if slices.ContainsFunc(expectAll(t, c.b, "young", bodies), isRedelivered) && !strings.Contains(c.a.Log(), "they rejoin the end") {
		t.Error("a first delivery is flagged")
	}
}
