package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
)

const everything = `{"configure": ".*", "write": ".*", "read": ".*"}`

// newOpenAPI gives guest every permission in "/".
func newOpenAPI(t *testing.T) *api {
	a := newAPI(t, broker.Options{})
	a.play("guest", step{"PUT permissions/%2F/guest", everything, 201, ""})
	return a
}

func (a *api) enqueue(queue string, count int) {
	session, err := a.broker.Operate(a.broker.Users.Principal("guest"), "/")
	must(a.t, err)
	publisher := session.NewPublisher()
	for range count {
		_, err = publisher.Publish(&message.Message{RoutingKey: []byte(queue), Properties: new(message.Properties).Append(nil), Body: []byte("body")})
		must(a.t, err)
	}
	publisher.Flush()
}

func TestQueues(t *testing.T) {
	a := newOpenAPI(t)
	a.play("guest",
		step{"PUT queues/%2F/q", `{"durable": "true", "arguments": {"x-max-length": 9}, "node": null}`, 201, ""},
		step{"PUT queues/%2F/q", `{"durable": true, "arguments": {"x-max-length": 9}}`, 204, ""},
		step{"PUT queues/%2F/q", `{}`, 400, `"reason":"inequivalent arg 'durable' for queue 'q' in vhost '/'`},
		step{"PUT queues/%2F/r", `{"durable": "yes"}`, 400, "not_boolean"},
		step{"PUT queues/%2F/r", `{"node": "no@where"}`, 400, "Node no@where could not be contacted"},
		step{"PUT queues/%2F/r", `{"arguments": {"x-message-ttl": -1}}`, 400, "invalid arg 'x-message-ttl'"},
		step{"PUT queues/%2F/amq.r", ``, 401, "Access refused."},
		step{"PUT queues/%2F/amq.rabbitmq.reply-to", ``, 401, "Access refused."},
		step{"PUT queues/%2F/%0A", ``, 400, "line break"},
		step{"PUT queues/%2F/" + strings.Repeat("n", 256), ``, 400, "255 bytes"},
		step{"PUT queues/nowhere/r", ``, 404, `{"error":"not_found","reason":"vhost_not_found"}`},
		step{"PUT queues/other/r", ``, 401, "Access refused."},
		step{"GET queues/nowhere", ``, 404, "Object Not Found"},
		step{"GET queues/%2F/r", ``, 404, "Object Not Found"},
		step{"GET queues/%2F/q", ``, 200, `"policy":null,"operator_policy":null,"effective_policy_definition":{}`},
		step{"PUT policies/%2F/p", `{"pattern": "q", "definition": {"max-length": 8, "expires": 99999}}`, 201, ""},
		step{"PUT operator-policies/%2F/o", `{"pattern": "q", "definition": {"max-length": 7}}`, 201, ""},
		step{"GET queues/%2F/q", ``, 200, `"policy":"p","operator_policy":"o","effective_policy_definition":{"expires":99999,"max-length":7}`},
		step{"PUT queues/%2F/quorum", `{"durable": true, "arguments": {"x-queue-type": "quorum"}}`, 201, ""},
		step{"GET queues/%2F/quorum?columns=type,members,online", ``, 200, `{"members":[""],"online":[""],"type":"quorum"}`},
	)
	a.enqueue("q", 3)
	a.play("guest",
		step{"GET queues/%2F/q?columns=messages,message_bytes,message_stats.publish", ``, 200, `{"message_bytes":12,"message_stats":{"publish":3},"messages":3}`},
		step{"GET overview?columns=queue_totals.messages,object_totals.queues", ``, 200, `{"object_totals":{"queues":2},"queue_totals":{"messages":3}}`},
		step{"GET vhosts/%2F?columns=messages", ``, 200, `{"messages":3}`},
		step{"DELETE queues/%2F/q?if-empty=true", ``, 400, "queue 'q' in vhost '/' not empty"},
		step{"DELETE queues/%2F/q?if-empty=1", ``, 400, "true or false"},
		step{"DELETE queues/%2F/q/contents", ``, 204, ""},
		step{"DELETE queues/%2F/q?if-empty=true&if-unused=true", ``, 204, ""},
		step{"DELETE queues/%2F/q", ``, 404, "Object Not Found"},
		step{"DELETE queues/%2F/q/contents", ``, 404, "Object Not Found"},
	)
}

func TestAnOperatorWorksInAVHostThatAdmitsNoClients(t *testing.T) {
	newOpenAPI(t).play("guest", step{"PUT vhost-limits/%2F/max-connections", `{"value": 0}`, 204, ""}, step{"PUT queues/%2F/q", ``, 201, ""})
}

func TestExchangesAndBindings(t *testing.T) {
	newOpenAPI(t).play("guest",
		step{"PUT exchanges/%2F/x", `{"type": "topic"}`, 201, ""},
		step{"PUT exchanges/%2F/x", `{"type": "topic"}`, 204, ""},
		step{"PUT exchanges/%2F/x", `{"type": "fanout"}`, 400, "inequivalent arg 'type'"},
		step{"PUT exchanges/%2F/y", `{"type": "odd"}`, 400, "exchange type 'odd'"},
		step{"PUT exchanges/%2F/y", ``, 201, ""},
		step{"GET exchanges/%2F/y", ``, 200, `{"name":"y","vhost":"/","type":"direct","durable":false,"auto_delete":false,"internal":false,"arguments":{},"may"`},
		step{"GET exchanges/%2F/amq.default", ``, 200, `{"name":"","vhost":"/","type":"direct","durable":true`},
		step{"PUT exchanges/%2F/amq.default", ``, 401, "Access refused."},
		step{"DELETE exchanges/%2F/amq.default", ``, 401, "Access refused."},
		step{"DELETE exchanges/%2F/amq.direct", ``, 401, "Access refused."},

		step{"POST bindings/%2F/e/x/q/q", ``, 404, `"reason":"no queue 'q' in vhost '/'"`},
		step{"PUT queues/%2F/q", ``, 201, ""},
		step{"POST bindings/%2F/e/amq.default/q/q", ``, 401, "Access refused."},
		step{"POST bindings/%2F/e/x/q/q", `{"routing_key": "` + strings.Repeat("k", 256) + `"}`, 400, "255 bytes"},
		step{"POST bindings/%2F/e/x/q/q", `{"routing_key": "a.#"}`, 201, ""},
		step{"POST bindings/%2F/e/x/e/y", `{"arguments": []}`, 201, ""},
		step{"GET queues/%2F/q/bindings?columns=source,properties_key", ``, 200, `[{"properties_key":"q","source":""},{"properties_key":"a.%23","source":"x"}]`},
		step{"GET exchanges/%2F//bindings/source?columns=destination", ``, 200, `[{"destination":"q"}]`},
		step{"GET exchanges/%2F/y/bindings/destination?columns=destination_type,properties_key", ``, 200, `[{"destination_type":"exchange","properties_key":"~"}]`},
		step{"GET bindings/%2F/e/x/q/q/a.%2523", ``, 200, `"routing_key":"a.#"`},
		step{"GET bindings/%2F/e/x/q/q/a.%23", ``, 200, `"routing_key":"a.#"`},
		step{"GET bindings/%2F/e/x/q/y", ``, 200, `[]`},
		step{"DELETE bindings/%2F/e/amq.default/q/q/q", ``, 401, "Access refused."},
		step{"DELETE exchanges/%2F/x?if-unused=true", ``, 400, "in use"},
		step{"DELETE bindings/%2F/e/x/q/q/a.%2523", ``, 204, ""},
		step{"DELETE bindings/%2F/e/x/e/y/~", ``, 204, ""},
		step{"DELETE bindings/%2F/e/x/e/y/~", ``, 404, "Object Not Found"},
		step{"DELETE exchanges/%2F/x?if-unused=true", ``, 204, ""},
		step{"GET exchanges/%2F/x", ``, 404, "Object Not Found"},
	)
}

func TestALocationLeadsToItsBindingAlone(t *testing.T) {
	a := newOpenAPI(t)
	const path = "bindings/%2F/e/amq.topic/q/"
	a.play("guest", step{"PUT queues/%2F/a:%20b", ``, 201, ""})
	keys := rapid.StringOfN(rapid.SampledFrom([]rune("a~%+ /#7Eé")), 0, 3, -1)
	rapid.Check(t, func(r *rapid.T) {
		locations := map[string]string{}
		for range 4 {
			key, _ := json.Marshal(definitions.Text(keys.Draw(r, "key")))
			fields := fmt.Sprintf(`"routing_key":%s,"arguments":%s`, key, rapid.SampledFrom([]string{`{}`, `{"a":1}`, `{"a":"1"}`}).Draw(r, "arguments"))
			locations[fields] = a.send(request("guest", "POST "+path+"a:%20b", "{"+fields+"}")).Header().Get("Location")
		}
		for fields, location := range locations {
			a.play("guest", step{"GET " + path + location, "", http.StatusOK, fields}, step{"DELETE " + path + location, "", http.StatusNoContent, ""})
		}
		a.play("guest", step{"GET " + path + "a:%20b", "", http.StatusOK, "[]"})
	})
}

func TestAVHostCalledDetailedKeepsItsPath(t *testing.T) {
	a := newOpenAPI(t)
	a.play("guest", step{"PUT queues/%2F/q", ``, 201, ""}, step{"GET queues/detailed", ``, 200, `"name":"q"`},
		step{"PUT vhosts/detailed", ``, 201, ""}, step{"GET queues/detailed", ``, 200, `[]`})
	a.play("management", step{"GET queues/detailed", ``, 401, "virtual host"})
}
