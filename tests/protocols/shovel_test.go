package protocols

import (
	"bytes"
	"slices"
	"strconv"
	"testing"

	amqp "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestShovelsTakeAMQP10AtEitherEnd(t *testing.T) {
	t.Parallel()
	shovelBetween(newTarget(t, endpointsOf(node.Start(t, withStreams)), endpointsOf(node.Start(t, withStreams))))
}

// shovelBetween has the target send messages to its home broker, and fetch them back.
func shovelBetween(b *target) {
	const count = 3000
	far, near := b.declare("quorum", nil), newTarget(b.T, b.endpoints, b.endpoints)
	outgoing, incoming := near.declare("classic", nil), near.declare("classic", nil)
	bare := slices.Concat(amqptype.Composite(0x73, amqptype.UUID([16]byte{1}), nil, nil, amqptype.String("subject")),
		amqptype.Numbered(0x77, amqptype.Symbols("a value")))
	b.must(b.sendRaw(outgoing, bare))
	bodies := []string{string(noise(1 << 20))}
	for i := range count {
		bodies = append(bodies, strconv.Itoa(i))
	}
	b.old().Fill(outgoing, bodies...)

	define := func(name string, definition map[string]any) {
		b.api().Put("/api/parameters/shovel/%2F/"+name, map[string]any{"value": definition})
	}
	define("out", map[string]any{
		"src-uri": "amqp://", "src-queue": outgoing, "dest-protocol": "amqp10", "dest-uri": b.home.url(), "dest-address": "/queues/" + far,
		"dest-add-forward-headers": true, "dest-message-annotations": map[string]any{"x-opt-via": "shovel"},
	})
	define("some", map[string]any{
		"src-protocol": "amqp10", "src-uri": b.home.url(), "src-address": "/queues/" + far, "src-prefetch-count": 100, "src-delete-after": 1500,
		"dest-uri": "amqp://", "dest-queue": incoming,
	})
	client.Eventually(b, "the second to finish", func() bool { return len(b.api().List("/api/parameters/shovel")) == 1 })
	client.Equal(b, "how many it has moved", b.old().Inspect(incoming).Messages, 1500)
	client.Dial(b.T, b.home.url()).AwaitReady(far, count+2-1500)
	if got := b.receiveRaw(incoming, false, 1)[0]; !bytes.HasSuffix(got, bare) {
		b.Errorf("the bare message has become %x", got)
	}
	r := b.receiver(b.session(nil), incoming, &amqp.ReceiverOptions{Credit: 1500})
	notes := ok(r.Receive(b.ctx, nil))(b).Annotations
	client.Equal(b, "its annotations", []any{notes["x-opt-via"], notes["x-opt-shovel-name"]}, []any{"shovel", "out"})
	b.expect(r, bodies[:1499]...)
}
