//go:build external && linux

package tools

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

const carriedVHost = "shop/é"

var carriedPasswords = map[string]string{"alice": "pässword 1", "bob": "s3cret:/@"}

// carryDefinitions takes definitions from RabbitMQ to Warren, and back once RabbitMQ has lost them.
func carryDefinitions(t *testing.T, peer broker, release rabbit.Release) {
	rabbitAPI := api(t, peer)
	defineShop(rabbitAPI, release)
	original := rabbitAPI.Get("/api/definitions")

	warren := node.Start(t, node.Options{})
	api(t, warren).Succeed(http.MethodPost, "/api/definitions", original)
	checkShop(t, warren)
	exported := api(t, warren).Expect(http.StatusOK, http.MethodGet, "/api/definitions", nil)

	rabbitAPI.Delete(client.Path("vhosts", carriedVHost))
	rabbitAPI.Delete("/api/global-parameters/owner")
	for user := range carriedPasswords {
		rabbitAPI.Delete(client.Path("users", user))
	}
	rabbitAPI.Succeed(http.MethodPost, "/api/definitions", string(exported))
	checkShop(t, peer)
	returned := rabbitAPI.Get("/api/definitions")
	for _, section := range []string{
		"users", "vhosts", "permissions", "topic_permissions", "parameters", "global_parameters",
		"policies", "queues", "exchanges", "bindings",
	} {
		client.Equal(t, "the returned "+section, entries(t, returned, section), entries(t, original, section))
	}
}

func defineShop(a client.API, release rabbit.Release) {
	put := func(kind, name, body string) { a.Put(client.Path(kind, carriedVHost, name), body) }
	a.Put(client.Path("vhosts", carriedVHost), `{"description": "the shop", "tags": "production"}`)
	for user, password := range carriedPasswords {
		a.Put(client.Path("users", user), client.Object{"password": password, "tags": "management,policymaker"})
		put("permissions", user, `{"configure": "^orders", "write": ".*", "read": ".*"}`)
	}
	put("topic-permissions", "bob", `{"exchange": "events", "write": "^order\\.", "read": ".*"}`)
	put("exchanges", "events", `{"type": "topic", "durable": true, "arguments": {"alternate-exchange": "amq.fanout"}}`)
	put("exchanges", "sorter", `{"type": "headers", "durable": true, "internal": true}`)
	put("queues", "orders", `{"durable": true, "arguments": {"x-queue-type": "quorum", "x-delivery-limit": 5}}`)
	put("queues", "audit", `{"durable": true, "arguments": {"x-queue-type": "classic", "x-max-priority": 3, "x-message-ttl": 600000}}`)
	put("policies", "cap", `{"pattern": "^orders", "apply-to": "queues", "priority": 2, "definition": {"max-length": 1000}}`)
	put("operator-policies", "ceiling", `{"pattern": ".*", "apply-to": "queues", "definition": {"max-length-bytes": 1000000}}`)
	put("vhost-limits", "max-queues", `{"value": 50}`)
	if release == rabbit.V3 {
		put("policies", "mirror", `{"pattern": "^audit", "definition": {"ha-mode": "exactly", "ha-params": 2, "ha-sync-mode": "automatic"}}`)
	}
	a.Put("/api/global-parameters/owner", `{"value": {"team": "shop"}}`)
	bindings := client.Path("bindings", carriedVHost)
	a.Succeed(http.MethodPost, bindings+"/e/events/q/orders", `{"routing_key": "order.*"}`)
	a.Succeed(http.MethodPost, bindings+"/e/events/e/sorter", `{"routing_key": "#"}`)
	a.Succeed(http.MethodPost, bindings+"/e/sorter/q/audit", `{"arguments": {"x-match": "all", "level": 3}}`)
}

// checkShop logs each user in, over AMQP and HTTP, and follows a message along the bindings.
func checkShop(t *testing.T, b broker) {
	t.Helper()
	for user, password := range carriedPasswords {
		c := client.Dial(t, amqpURL(b, user, password, carriedVHost))
		c.Send("events", "order.new", amqp.Publishing{Body: []byte(user), Headers: amqp.Table{"level": int64(3)}})
		c.Holds("orders", user)
		c.Holds("audit", user)
		must(t, c.Conn.Close())
		me, err := newHole(t, b, user, password).Whoami()
		must(t, err)
		client.Equal(t, user+"'s tags", []string(me.Tags), []string{"management", "policymaker"})
		_, err = amqp.Dial(amqpURL(b, user, password+"x", carriedVHost))
		client.Equal(t, "the answer to a wrong password", client.Code(err), amqp.AccessRefused)
	}
}

// entries returns a section's entries as JSON, in order.
func entries(t *testing.T, definitions client.Object, section string) (texts []string) {
	t.Helper()
	list, _ := definitions[section].([]any)
	if len(list) == 0 {
		t.Errorf("the definitions have no %s", section)
	}
	for _, entry := range list {
		text, err := json.Marshal(entry)
		must(t, err)
		texts = append(texts, fmt.Sprintf("%s\n", text))
	}
	slices.Sort(texts)
	return texts
}
