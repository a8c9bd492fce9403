//go:build external

package platform

import (
	"testing"

	"github.com/warrenmq/warren/tests/internal/rabbit"
)

func TestRabbitMQHasTheSameEventsAndTraces(t *testing.T) {
	t.Parallel()
	r := rabbit.Start(t, rabbit.V4, rabbit.Options{Plugins: []string{"rabbitmq_event_exchange", "rabbitmq_shovel_management"}})
	checkNotices(t, r.URL(), r.URL(), r.HTTPURL())
}
