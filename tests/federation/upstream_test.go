package federation

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// This does by hand what a downstream's link does.
func TestAGateStopsWhatTheDownstreamWouldDrop(t *testing.T) {
	t.Parallel()
	up := start(t)
	declare := func(arguments amqp.Table) error {
		return up.Sibling().ExchangeDeclare("gate", "x-federation-upstream", true, true, true, false, arguments)
	}
	client.Equal(t, "the code without x-max-hops", client.Code(declare(nil)), amqp.PreconditionFailed)
	up.Must(declare(amqp.Table{"x-max-hops": int64(2), "x-downstream-name": "down", "x-downstream-vhost": "/"}))
	up.Declare("buffer", nil)
	up.Bind("buffer", "gate", "")
	up.Must(up.ExchangeBind("gate", "", "amq.headers", false, amqp.Table{"x-match": "all-with-x", "x-bound-from": []any{amqp.Table{"hops": 1}}}))
	step := func(cluster, vhost string) any { return amqp.Table{"cluster-name": cluster, "vhost": vhost} }
	for _, m := range []struct {
		body  string
		trail any
	}{
		{"new", nil}, {"from there", []any{step("down", "/")}}, {"from another vhost", []any{step("down", "v")}},
		{"too far", []any{step("a", "/"), step("b", "/")}}, {"malformed", "text"},
	} {
		up.Send("amq.headers", "", amqp.Publishing{Body: []byte(m.body), Headers: amqp.Table{"x-received-from": m.trail}})
	}
	up.Holds("buffer", "new", "from another vhost", "malformed")
}
