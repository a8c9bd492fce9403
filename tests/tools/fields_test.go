//go:build external && linux

package tools

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// scene is a broker that holds the objects of the comparison.
type scene struct {
	api client.API
	// names puts the broker's own names into a route.
	names *strings.Replacer
}

// compareFields asks RabbitMQ and Warren the same questions about the same objects.
func compareFields(t *testing.T, peer broker) {
	want, got := setScene(t, peer), setScene(t, node.Start(t, node.Options{}))
	// Both brokers gather statistics in the background. One deadline serves all the waits for them.
	deadline := time.Now().Add(client.Patience)
	for _, c := range comparisons {
		t.Run(c.request, func(t *testing.T) {
			for {
				found := got.ask(t, c).differences(want.ask(t, c))
				if len(found) == 0 {
					return
				} else if time.Now().After(deadline) {
					t.Fatal(strings.Join(found, "\n"))
				}
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
}

func setScene(t *testing.T, b broker) scene {
	a := api(t, b)
	a.Put("/api/vhosts/v", `{"description": "compared", "tags": "one", "default_queue_type": "classic"}`)
	a.Put("/api/users/erin", `{"password": "secret", "tags": "management"}`)
	a.Put("/api/users/idle", `{"password": "secret", "tags": ""}`)
	a.Put("/api/permissions/v/erin", `{"configure": ".*", "write": ".*", "read": ".*"}`)
	a.Put("/api/topic-permissions/v/erin", `{"exchange": "x", "write": ".*", "read": ".*"}`)
	a.Put("/api/policies/v/p", `{"pattern": "^(q|x)$", "definition": {"max-length": 99, "alternate-exchange": "amq.fanout"}}`)
	a.Put("/api/operator-policies/v/o", `{"pattern": "^q$", "apply-to": "queues", "definition": {"message-ttl": 600000}}`)
	a.Put("/api/vhost-limits/v/max-queues", `{"value": 9}`)
	a.Put("/api/user-limits/erin/max-channels", `{"value": 9}`)
	a.Put("/api/global-parameters/g", `{"value": {"a": 1}}`)
	passTraffic(client.Dial(t, amqpURL(b, "erin", "secret", "v")))

	first := func(path string) string {
		objects := client.Await(t, path, func() ([]client.Object, bool) {
			objects := a.List(path)
			return objects, len(objects) > 0
		})
		return url.PathEscape(fmt.Sprint(objects[0]["name"]))
	}
	address, err := url.Parse(b.URL())
	must(t, err)
	return scene{a, strings.NewReplacer("NODE", first("/api/nodes"), "PORT", address.Port(),
		"CONNECTION", first("/api/vhosts/v/connections"), "CHANNEL", first("/api/vhosts/v/channels"))}
}

// passTraffic leaves an acked, an unacked and a ready message behind, and a consumer.
func passTraffic(c *client.Client) {
	c.Must(c.ExchangeDeclare("x", "topic", true, false, false, false, nil))
	c.Declare("q", nil)
	c.Declare("r", amqp.Table{"x-queue-type": "quorum"})
	c.Bind("q", "x", "k")
	c.Must(c.ExchangeBind("x", "k", "amq.direct", false, nil))
	c.Must(c.Qos(1, 0, false))
	deliveries := c.Subscribe("q", "worker", nil)
	for _, body := range []string{"acked", "unacked", "ready"} {
		c.Send("x", "k", amqp.Publishing{Body: []byte(body), ContentType: "text/plain", Timestamp: time.Unix(1e9, 0), Headers: amqp.Table{"n": 1}})
	}
	c.Must(c.Expect(deliveries, "acked")[0].Ack(false))
	c.Expect(deliveries, "unacked")
}

const absent = "absent"

// answer is a status, and the JSON type of each compared field.
type answer struct {
	status int
	kinds  map[string]string
}

func (s scene) ask(t *testing.T, c comparison) answer {
	parts := append(strings.SplitN(s.names.Replace(c.request), " ", 3), "")
	status, body := client.API{T: t, URL: s.api.URL}.Do(parts[0], "/api/"+parts[1], parts[2])
	var value any
	if status != http.StatusNoContent && json.Unmarshal(body, &value) != nil {
		t.Fatalf("status %d, and no JSON: %s", status, body)
	}
	a := answer{status, map[string]string{"the body": kindAt(value, nil)}}
	for _, field := range strings.Fields(c.fields) {
		a.kinds[field] = kindAt(value, strings.Split(field, "."))
	}
	return a
}

func (a answer) differences(want answer) (found []string) {
	if a.status != want.status {
		return []string{fmt.Sprintf("the status is %d in Warren, and %d in RabbitMQ", a.status, want.status)}
	}
	for field, kind := range want.kinds {
		expected := kind
		if slices.Contains(knownGaps, field) {
			expected = absent
		}
		if a.kinds[field] != expected || kind == absent {
			found = append(found, fmt.Sprintf("%s is %s in Warren, where %s is expected; in RabbitMQ it is %s", field, a.kinds[field], expected, kind))
		}
	}
	return found
}

// kindAt follows a path. In an array it takes the first item that has a value there.
func kindAt(value any, path []string) string {
	if len(path) == 0 {
		return fmt.Sprintf("%T", value)
	}
	kind := absent
	switch value := value.(type) {
	case client.Object:
		if inner, ok := value[path[0]]; ok {
			kind = kindAt(inner, path[1:])
		}
	case []any:
		for _, item := range value {
			if found := kindAt(item, path); found != absent && (kind == absent || kind == kindAt(nil, nil)) {
				kind = found
			}
		}
	}
	return kind
}
