package migrating

import (
	"fmt"
	"os/exec"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const diskAlarm = "disk_free_limit.absolute = 1000000GB"

// fragile is a queue that drops a message on its first return.
var fragile = amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 0}

// tenBytesEach returns distinct bodies.
func tenBytesEach(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprintf("%010d", i))
	}
	return bodies
}

// limitedQueues gives a destination queues with room for 10 messages of 10 bytes, limited in every way, and returns their names.
func limitedQueues(to *client.Client, api client.API) (names []string) {
	for key, limit := range map[string]int{"max-length": 12, "max-length-bytes": 125} {
		for _, queueType := range []string{"classic", "quorum"} {
			for _, by := range []string{"argument", "policies", "operator-policies"} {
				name, arguments := key+"."+queueType+"."+by, amqp.Table{"x-queue-type": queueType}
				if by == "argument" {
					arguments["x-"+key] = limit
				} else {
					api.Put(client.Path(by, "/", name), client.Object{"pattern": "^" + name + "$", "apply-to": "queues", "definition": client.Object{key: limit}})
				}
				to.Declare(name, arguments)
				to.Fill(name, "its own: 1", "its own: 2")
				names = append(names, name)
			}
		}
	}
	return names
}

// drainIntoLimits checks that a drain fills limited queues, makes none drop, and says why it stops.
func drainIntoLimits(t *testing.T, from, to *client.Client, api client.API, drain func() *command) {
	names, bodies := limitedQueues(to, api), tenBytesEach(40)
	for _, name := range names {
		from.Declare(name, nil)
		from.Fill(name, bodies...)
	}
	expectParts(t, drain().expectExit(2), fmt.Sprintf("Moved %d,", 10*len(names)), "at its max-length of 12", "at its max-length-bytes of 125")
	for _, name := range names {
		to.Holds(name, append([]string{"its own: 1", "its own: 2"}, bodies[:10]...)...)
		from.Holds(name, bodies[10:]...)
	}
}

func TestADrainMakesNoQueueDrop(t *testing.T) {
	p := newPair(t)
	drainIntoLimits(t, p.from, p.to, client.API{T: t, URL: p.target.HTTPURL()}, func() *command { return p.drain("--settle=2s") })
}

func TestAFollowingDrainKeepsToALimitThatIsSetLater(t *testing.T) {
	p := newPair(t, "q", "marker")
	drain := p.drain("--follow")
	p.from.Fill("q", "first")
	p.to.AwaitReady("q", 1)
	client.API{T: t, URL: p.target.HTTPURL()}.Put("/api/policies/%2F/short", client.Object{"pattern": "^(q|marker)$", "definition": client.Object{"max-length": 1}})
	// The drain has seen the policy once it has seen a queue that was declared after it.
	p.to.Declare("later", nil)
	p.from.Declare("later", nil)
	p.from.Fill("later", "m")
	p.to.AwaitReady("later", 1)
	client.Eventually(t, "the drain to stop consuming", func() bool { return p.from.Inspect("q").Consumers == 0 })
	bodies := tenBytesEach(50)
	p.from.Fill("q", bodies...)
	drain.awaitProgress("at its max-length of 1")
	p.to.Must(p.to.Qos(1, 0, false))
	deliveries := p.to.Subscribe("q", "", nil)
	for _, body := range append([]string{"first"}, bodies...) {
		p.to.Must(p.to.Expect(deliveries, body)[0].Ack(false))
	}
}

func TestADrainWaitsOutAnAlarmAndTakesNothing(t *testing.T) {
	t.Parallel()
	source := node.Start(t, node.Options{})
	waitOutAlarm(t, client.Dial(t, source.URL()), source.HTTPURL())
}

func waitOutAlarm(t *testing.T, from *client.Client, sourceAPI string) {
	amqpAddress, httpAddress := node.ReserveAddress(t), node.ReserveAddress(t)
	target := node.Start(t, node.Options{Config: diskAlarm, Flags: []string{"--amqp-listen", amqpAddress, "--http-listen", httpAddress}})
	client.Dial(t, target.URL()).Declare("alarmed", nil)
	bodies := tenBytesEach(100)
	from.Declare("alarmed", fragile)
	from.Fill("alarmed", bodies...)
	drain := start(t, exec.Command(node.Binary(t), "migrate", sourceAPI, "--url=http://"+httpAddress, "--amqp=amqp://"+amqpAddress,
		"--drain", "--follow", "--queues=^alarmed$"))
	drain.awaitProgress("low on disk")
	client.Equal(t, "ready at the source", from.Inspect("alarmed").Messages, len(bodies))
	target.Options.Config = ""
	target.Restart()
	client.Dial(t, target.URL()).Holds("alarmed", bodies...)
	must(t, drain.Process.Kill())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
