package conformance

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

func (v *tenant) policy(name, pattern string, priority int, definition object) {
	v.t.Helper()
	v.api.Put(v.path("policies", name), object{"pattern": pattern, "priority": priority, "definition": definition})
}

// eachTypeTenant is eachType in a vhost of its own.
func eachTypeTenant(t *testing.T, test func(t *testing.T, v *tenant)) {
	t.Parallel()
	for _, queueType := range []string{classic, quorum} {
		t.Run(queueType, func(t *testing.T) {
			v := beginTenant(t)
			v.queueType = queueType
			test(t, v)
		})
	}
}

// awaitCapacity waits until an empty queue keeps that many of five messages.
func (s *session) awaitCapacity(queue string, want int) {
	s.t.Helper()
	client.Eventually(s.t, fmt.Sprintf("queue %s to keep %d of 5", queue, want), func() bool {
		s.Fill(queue, numbered(5)...)
		return len(s.Drain(queue)) == want
	})
}

func TestPolicyAppliesLive(t *testing.T) {
	eachTypeTenant(t, func(_ *testing.T, v *tenant) {
		queue, dead := v.queue(nil, "a", "b", "c"), v.queue(nil)
		v.policy("p", queue, 0, object{"max-length": 1, "dead-letter-exchange": "", "dead-letter-routing-key": dead})
		v.Holds(dead, "a", "b")
		v.Holds(queue, "c")
		v.policy("p", queue, 0, object{"max-length-bytes": 3})
		v.awaitCapacity(queue, 3)
		v.api.Delete(v.path("policies", "p"))
		v.awaitCapacity(queue, 5)
	})
}

func TestOnlyTheHighestPriorityPolicyApplies(t *testing.T) {
	v := beginTenant(t)
	v.policy("low", ".*", -1, object{"max-length": 1})
	v.policy("high", "^orders", 5, object{"max-length-bytes": 3})
	v.policy("middle", "new", 2, object{"max-length": 2})
	for queue, capacity := range map[string]int{"orders.new": 3, "renewed.orders": 2, "other": 1} {
		v.declare(queue, nil)
		v.awaitCapacity(queue, capacity)
	}
	v.api.Delete(v.path("policies", "high"))
	v.awaitCapacity("orders.new", 2)
}

func TestPolicyApplyTo(t *testing.T) {
	v := beginTenant(t)
	queues := []string{v.queue(nil), v.queue(amqp.Table{"x-queue-type": quorum})}
	for applyTo, capacities := range map[string][]int{
		"all": {1, 1}, "queues": {1, 1}, "exchanges": {5, 5}, "classic_queues": {1, 5}, "quorum_queues": {5, 1},
	} {
		v.api.Put(v.path("policies", "p"), object{"pattern": "", "apply-to": applyTo, "definition": object{"max-length": 1}})
		for i, queue := range queues {
			v.awaitCapacity(queue, capacities[i])
		}
	}
}

func TestTheLowestOfArgumentAndPoliciesWins(t *testing.T) {
	eachTypeTenant(t, func(_ *testing.T, v *tenant) {
		v.policy("p", "", 0, object{"max-length": 3})
		low, high := v.queue(amqp.Table{"x-max-length": 1}), v.queue(amqp.Table{"x-max-length": 4})
		for _, limit := range []int{2, 4} {
			v.api.Put(v.path("operator-policies", "o"), object{"pattern": "", "apply-to": "queues", "definition": v.keepingMirrors(object{"max-length": limit})})
			v.awaitCapacity(low, 1)
			v.awaitCapacity(high, min(limit, 3))
		}
		v.api.Delete(v.path("policies", "p"))
		v.awaitCapacity(v.queue(nil), 4)
	})
}

func TestDeadLetterArgumentsBeatThePolicy(t *testing.T) {
	v := beginTenant(t)
	byPolicy := v.queue(nil)
	v.policy("p", "^work", 0, object{"message-ttl": 10, "dead-letter-exchange": "", "dead-letter-routing-key": byPolicy})
	byArgument := v.queue(nil)
	v.declare("work.plain", nil)
	v.declare("work.own", deadLetterTo(byArgument, amqp.Table{"x-message-ttl": 600000}))
	v.Fill("work.plain", "a")
	v.Fill("work.own", "b")
	v.Holds(byPolicy, "a")
	v.Holds(byArgument, "b")
}

func TestPolicyKeys(t *testing.T) {
	v := beginTenant(t)
	v.policy("overflow", "^overflow", 0, object{"max-length": 1, "overflow": "reject-publish"})
	v.declare("overflow", nil)
	client.Equal(t, "accepted", v.accepted("overflow", "a", "b"), []string{"a"})

	dead := v.queue(nil)
	v.policy("limit", "^limit", 0, object{"delivery-limit": 1})
	v.declare("limit", deadLetterTo(dead, amqp.Table{"x-queue-type": quorum}))
	v.Fill("limit", "a")
	v.requeue("limit", 2)
	v.Holds(dead, "a")

	unused := v.queue(nil)
	v.policy("expires", unused, 0, object{"expires": 50})
	v.awaitUnroutable(unused)
}

func TestQueueModeChangesLive(t *testing.T) {
	v := beginTenant(t)
	queue := v.queue(nil, "first")
	for _, mode := range []string{"lazy", "default"} {
		v.policy("p", "", 0, object{"queue-mode": mode})
		v.Fill(queue, mode)
	}
	v.Holds(queue, "first", "lazy", "default")
}

func TestAlternateExchangePolicy(t *testing.T) {
	v := beginTenant(t)
	byPolicy, byArgument := v.boundQueue("amq.fanout", ""), v.boundQueue("amq.topic", "#")
	plain, own := v.exchange("direct", nil), v.exchange("direct", amqp.Table{"alternate-exchange": "amq.topic"})
	v.policy("p", "^t", 0, object{"alternate-exchange": "amq.fanout"})
	v.sendKeys(plain, "a")
	v.sendKeys(own, "b")
	v.api.Delete(v.path("policies", "p"))
	v.sendKeys(plain, "c")
	v.Holds(byPolicy, "a")
	v.Holds(byArgument, "b")
}

func TestInvalidPolicies(t *testing.T) {
	v := beginTenant(t)
	path, badRequest := v.path("policies", "p"), object{"error": "bad_request"}
	reason := expectError(t, v.api, 400, "PUT", path, object{"pattern": "", "definition": object{"colour": "red"}}, badRequest)
	if !strings.HasPrefix(reason, "Validation failed\n\n[") || !strings.HasSuffix(reason, "] are not recognised policy settings\n") ||
		!strings.Contains(reason, "colour") {
		t.Errorf("an unknown key's reason is %q", reason)
	}
	valid := object{"max-length": 1}
	for _, body := range []object{
		{"pattern": "(", "definition": valid}, {"definition": valid}, {"pattern": ""}, {"pattern": "", "definition": object{}},
		{"pattern": "", "apply-to": "nothing", "definition": valid}, {"pattern": "", "definition": object{"max-length": -1}},
		{"pattern": "", "definition": object{"message-ttl": "soon"}}, {"pattern": "", "definition": object{"overflow": "spill"}},
	} {
		expectError(t, v.api, 400, "PUT", path, body, badRequest)
	}
	expectError(t, v.api, 400, "PUT", v.path("operator-policies", "o"),
		object{"pattern": "", "definition": object{"dead-letter-exchange": "x"}}, badRequest)
	client.Equal(t, "policies stored", len(v.api.List(v.path("policies"))), 0)
}

func TestMirroringPolicy(t *testing.T) {
	v := beginTenant(t)
	status := 400
	if differs(t, "mirroring-policies") {
		status = 201
	}
	v.api.Expect(status, "PUT", v.path("policies", "ha"),
		object{"pattern": "", "definition": object{"ha-mode": "exactly", "ha-params": 2, "ha-sync-mode": "automatic"}})
	v.Holds(v.queue(nil, "a"), "a")
}
