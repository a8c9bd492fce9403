package links

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/warrenmq/warren/tests/internal/client"
)

func TestAShovelFollowsAStreamAcrossRestarts(t *testing.T) {
	eachWay(t, func(t *testing.T, r route) {
		bodies := numbered(3000)
		r.source.Declare("out", amqp.Table{"x-queue-type": "stream"})
		r.destination.Declare("in", nil)
		r.source.flood("out", bodies[:2000])
		owner := r.shovel(keys{"src-consumer-args": keys{"x-stream-offset": 500}, "src-prefetch-count": 100})
		r.destination.Holds("in", bodies[500:2000]...)
		client.Await(t, "a stored position", func() (string, bool) {
			stream := string(r.source.api.Expect(http.StatusOK, "GET", "/api/queues/%2F/out", nil))
			return stream, strings.Contains(stream, `"offset":2000,"lag":0,"stored":true`)
		})
		owner.restart()
		r.source.flood("out", bodies[2000:])
		r.destination.Holds("in", bodies[2000:]...)
		client.Equal(t, "messages in the stream", r.source.Inspect("out").Messages, len(bodies))
	})
}
