//go:build external && linux

package migrating

import (
	"fmt"
	"os/exec"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

func TestADrainLosesNothingToRabbitMQsLimits(t *testing.T) {
	t.Parallel()
	for _, release := range []rabbit.Release{rabbit.V3, rabbit.V4} {
		t.Run(string(release), func(t *testing.T) {
			peer := rabbit.Start(t, release, rabbit.Options{})
			drain := func(t *testing.T, warren *node.Node, flags ...string) *command {
				return start(t, exec.Command(node.Binary(t), append([]string{"migrate", peer.HTTPURL(), "--url", warren.HTTPURL(), "--drain"}, flags...)...))
			}
			t.Run("back into new queues", func(t *testing.T) {
				warren := node.Start(t, node.Options{})
				drainIntoLimits(t, client.Dial(t, warren.URL()), client.Dial(t, peer.URL()), peer.API(), func() *command { return drain(t, warren, "--back") })
			})
			t.Run("alarm", func(t *testing.T) { waitOutAlarm(t, client.Dial(t, peer.URL()), peer.HTTPURL()) })
			t.Run("held at the delivery limit", func(t *testing.T) {
				warren := node.Start(t, node.Options{})
				from, to, bodies := client.Dial(t, peer.URL()), client.Dial(t, warren.URL()), tenBytesEach(5)
				from.Declare("held", fragile)
				from.Fill("held", bodies...)
				to.Declare("held", amqp.Table{"x-max-length-bytes": 15})
				running := drain(t, warren, "--queues=^held$", "--settle=1s")
				running.awaitProgress("its delivery limit would drop")
				to.Expect(to.Subscribe("held", "", nil), bodies...)
			})
			t.Run("more queues than places", func(t *testing.T) {
				warren := node.Start(t, node.Options{})
				from, to := client.Dial(t, peer.URL()), client.Dial(t, warren.URL())
				const count = 205
				for i := range count {
					name := fmt.Sprintf("many.%03d", i)
					from.Declare(name, map[bool]amqp.Table{true: fragile}[i < 3])
					from.Fill(name, "too large")
					to.Declare(name, amqp.Table{"x-max-length-bytes": map[bool]int{true: 5, false: 100}[i < 200]})
				}
				drain(t, warren, "--queues=^many", "--follow")
				to.AwaitReady(fmt.Sprint("many.", count-1), 1)
				_, err := to.QueueDelete("many.000", false, false, false)
				to.Must(err)
				to.Declare("many.000", nil)
				to.Holds("many.000", "too large")
			})
		})
	}
}
