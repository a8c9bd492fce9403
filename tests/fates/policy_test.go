package fates

import (
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// outlive waits until a message that is published now, with that time to live, has expired.
func (b *broker) outlive(milliseconds string) {
	b.t.Helper()
	b.Declare("clock", nil)
	b.Send("", "clock", amqp.Publishing{Expiration: milliseconds})
	b.AwaitReady("clock", 0)
}

func TestPolicyWithAKeyOfTheOtherTypeIsPassedOver(t *testing.T) {
	b := start(t)
	b.Declare("classic", nil)
	b.Declare("quorum", quorum)
	b.policy("for-quorum", "all", 3, object{"delivery-limit": 3})
	b.policy("for-classic", "queues", 4, object{"queue-mode": "lazy"})
	client.Equal(t, "the quorum queue's", b.describe("quorum")["policy"], any("for-quorum"))
	b.api.Delete(client.Path("policies", "/", "for-classic"))
	b.policy("next", "queues", 1, object{"max-length": 5})
	client.Equal(t, "the classic queue's", b.describe("classic")["policy"], any("next"))

	b.Fill("classic", "a")
	for range 5 {
		b.Must(b.Take("classic").Reject(true))
	}
	b.Holds("classic", "a")
}

func TestPolicyThatNamesATypeMayHaveAnyKey(t *testing.T) {
	b := start(t)
	b.Declare("classic", nil)
	b.policy("p", "classic_queues", 0, object{"delivery-limit": 0})
	b.Fill("classic", "a")
	b.Must(b.Take("classic").Reject(true))
	b.Holds("classic")
}

func TestPolicyOverflowWinsOnAQuorumQueueAlone(t *testing.T) {
	b := start(t)
	dropsHead := amqp.Table{"x-overflow": "drop-head", "x-max-length": 1}
	b.Declare("classic", dropsHead)
	b.Declare("quorum", with(quorum, dropsHead))
	b.policy("p", "queues", 0, object{"overflow": "reject-publish"})
	for queue, kept := range map[string]string{"classic": "b", "quorum": "a"} {
		b.pour("", queue, nil, []string{"a", "b"})
		b.Holds(queue, kept)
	}
}

func TestDeadlineIsFixedOnEntry(t *testing.T) {
	b := start(t)
	b.Declare("classic", nil)
	b.Declare("quorum", quorum)
	b.Fill("classic", "old")
	b.Fill("quorum", "old")
	b.outlive("300")
	b.policy("p", "queues", 0, object{"message-ttl": 200})
	backup := b.api.Succeed(http.MethodGet, "/api/backup", nil)
	b.restart()
	b.Holds("classic", "old")
	b.Holds("quorum", "old")

	b.api.Succeed(http.MethodPost, "/api/backup", string(backup))
	b.Holds("classic", "old")

	b.Fill("classic", "new")
	b.api.Delete(client.Path("policies", "/", "p"))
	b.AwaitReady("classic", 0)
}
