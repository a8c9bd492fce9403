package admin

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
)

// grant says who besides an administrator may use a route: in their own vhost, and in another.
type grant struct {
	own, other string
	// resource says that it also needs a permission on the queue or the exchange.
	resource bool
}

const tagged = "management policymaker monitoring"

// grants has every route. Apart from Warren's own, those of one link, and another user's limits, it is what RabbitMQ 4.2 allows.
var grants = map[grant]string{
	{own: tagged, other: tagged}: `GET whoami, GET overview, GET attention, GET version, GET cluster-name, GET extensions, GET feature-flags,
		GET deprecated-features, GET deprecated-features/used, GET auth, GET healthchecks/node,
		GET health/checks/alarms, GET health/checks/local-alarms, GET health/checks/storage, GET health/checks/queues, GET health/checks/patterns, GET health/checks/certificate-expiration/{key}/{name},
		GET health/checks/port-listener/{name}, GET health/checks/protocol-listener/{name}, GET health/checks/virtual-hosts,
		GET health/checks/is-in-service, GET health/checks/ready-to-serve-clients, GET health/checks/below-node-connection-limit,
		GET health/checks/metadata-store/initialized, GET health/checks/metadata-store/initialized/with-data,
		GET health/checks/node-is-quorum-critical, GET health/checks/node-is-mirror-sync-critical,
		GET stream/connections, GET stream/publishers, GET stream/consumers,
		GET connections, GET channels, GET consumers, GET exchanges, GET queues, GET queues/detailed, GET bindings,
		GET vhosts, GET vhost-limits, GET user-limits, GET policies, GET operator-policies, GET replicas`,
	{own: tagged, other: "monitoring"}: `GET vhost-limits/{vhost}, GET replicas/{vhost}/{name}, GET consumers/{vhost},
		GET stream/connections/{vhost}, GET stream/connections/{vhost}/{key}, GET stream/connections/{vhost}/{key}/publishers, GET stream/connections/{vhost}/{key}/consumers,
		GET stream/publishers/{vhost}, GET stream/publishers/{vhost}/{name}, GET stream/consumers/{vhost}`,
	{own: "monitoring", other: "monitoring"}: `GET shovels, GET shovels/{vhost},
		GET federation-links, GET federation-links/{vhost}, GET federation-links/state/down, GET federation-links/{vhost}/state/down,
		GET user-limits/{user}, GET cluster, GET nodes, GET nodes/{name}, GET /metrics,
		GET connections/username/{user}, GET connections/{name}, GET connections/{name}/channels, GET connections/{name}/sessions, GET channels/{name}`,
	{own: tagged}: `GET policies/{vhost}, GET operator-policies/{vhost}, GET aliveness-test/{vhost},
		GET vhosts/{vhost}/connections, GET vhosts/{vhost}/channels,
		GET exchanges/{vhost}, GET exchanges/{vhost}/{name}, GET exchanges/{vhost}/{name}/route, GET exchanges/{vhost}/{name}/bindings/source, GET exchanges/{vhost}/{name}/bindings/destination,
		GET queues/{vhost}, GET queues/{vhost}/{name}, GET queues/{vhost}/{name}/bindings, GET bindings/{vhost},
		GET bindings/{vhost}/e/{source}/q/{name}, GET bindings/{vhost}/e/{source}/q/{name}/{key},
		GET bindings/{vhost}/e/{source}/e/{name}, GET bindings/{vhost}/e/{source}/e/{name}/{key}`,
	{own: tagged, resource: true}: `PUT exchanges/{vhost}/{name}, DELETE exchanges/{vhost}/{name},
		PUT queues/{vhost}/{name}, DELETE queues/{vhost}/{name}, DELETE queues/{vhost}/{name}/contents,
		POST bindings/{vhost}/e/{source}/q/{name}, DELETE bindings/{vhost}/e/{source}/q/{name}/{key},
		POST bindings/{vhost}/e/{source}/e/{name}, DELETE bindings/{vhost}/e/{source}/e/{name}/{key},
		POST exchanges/{vhost}/{name}/publish, POST queues/{vhost}/{name}/get, GET messages/{vhost}/{name}, POST messages/{vhost}/{name}/delete,
		POST messages/{vhost}/{name}/move, POST messages/{vhost}/{name}/return, POST messages/{vhost}/{name}/republish,
		POST messages/{vhost}/{name}/release, POST messages/{vhost}/{name}/replay, POST messages/{vhost}/{name}/erase, GET messages/{vhost}/{name}/groups,
		POST streams/{vhost}/{name}/start, DELETE streams/{vhost}/{name}/readers/{key}`,
	{own: "policymaker", other: "policymaker"}: `GET parameters, GET parameters/{component}, GET global-parameters,
		GET global-parameters/{name}, PUT global-parameters/{name}, DELETE global-parameters/{name}`,
	{own: "policymaker monitoring", other: "monitoring"}: `GET shovels/vhost/{vhost}/{name}, DELETE shovels/vhost/{vhost}/{name}/restart,
		DELETE federation-links/vhost/{vhost}/{key}/{name}/restart, GET link-definitions/{component}/{vhost}`,
	{own: "policymaker monitoring", other: "policymaker monitoring"}: `GET link-definitions/{component}`,
	{own: "policymaker"}: `DELETE shovels/vhost/{vhost}/{name}, GET policies/{vhost}/{name}, GET policies/{vhost}/{name}/preview, PUT policies/{vhost}/{name}, DELETE policies/{vhost}/{name},
		GET parameters/{component}/{vhost}, GET parameters/{component}/{vhost}/{name},
		PUT parameters/{component}/{vhost}/{name}, DELETE parameters/{component}/{vhost}/{name}`,
	{}: `GET audit, GET operator-policies/{vhost}/{name}/preview, POST maintenance/drain, POST maintenance/revive, POST replicas/{vhost}/{name}/move, GET /debug/pprof, GET backup, POST backup, PUT cluster-name, PUT feature-flags/{name}/enable, GET auth/hash_password/{name},
		DELETE connections/username/{user}, DELETE connections/{name},
		DELETE cluster/nodes/{name}, POST cluster/nodes/{name}/forget, PUT cluster/nodes/{name}/type,
		POST replicas/{vhost}/{name}/leader, POST replicas/{vhost}/{name}/recover, POST queues/{vhost}/{name}/actions,
		POST queues/quorum/{vhost}/{name}/replicas/add, DELETE queues/quorum/{vhost}/{name}/replicas/delete,
		POST queues/quorum/replicas/on/{name}/grow, DELETE queues/quorum/replicas/on/{name}/shrink, POST rebalance/queues,
		GET definitions, POST definitions, GET definitions/{vhost}, POST definitions/{vhost},
		GET vhosts/{vhost}, PUT vhosts/{vhost}, DELETE vhosts/{vhost}, POST vhosts/{vhost}/start/{name},
		POST vhosts/{vhost}/deletion/protection, DELETE vhosts/{vhost}/deletion/protection,
		GET vhosts/{vhost}/permissions, GET vhosts/{vhost}/topic-permissions,
		GET users, GET users/without-permissions, POST users/bulk-delete, GET users/{user}, PUT users/{user}, DELETE users/{user},
		GET users/{user}/permissions, GET users/{user}/topic-permissions,
		GET permissions, GET permissions/{vhost}/{user}, PUT permissions/{vhost}/{user}, DELETE permissions/{vhost}/{user},
		GET topic-permissions, GET topic-permissions/{vhost}/{user}, PUT topic-permissions/{vhost}/{user}, DELETE topic-permissions/{vhost}/{user},
		GET topic-permissions/{vhost}/{user}/{name}, DELETE topic-permissions/{vhost}/{user}/{name},
		PUT vhost-limits/{vhost}/{name}, DELETE vhost-limits/{vhost}/{name}, PUT user-limits/{user}/{name}, DELETE user-limits/{user}/{name},
		GET operator-policies/{vhost}/{name}, PUT operator-policies/{vhost}/{name}, DELETE operator-policies/{vhost}/{name}`,
}

// subject names every object that the routes are tried on, as it is also a limit's name.
const subject = "max-connections"

const anyBody = `{"type": "ram", "tags": "", "configure": "", "write": "", "read": "", "exchange": "x", "value": 1, "users": [], "pattern": "", "definition": {"max-length": 1},
	"vhost_pattern": "", "queue_pattern": "", "strategy": "all", "name": "n", "action": "sync"}`

// bodies has those of the routes that anyBody would not get as far as a permission.
var bodies = map[string]string{
	"PUT exchanges/{vhost}/{name}":           `{"durable": true}`,
	"POST exchanges/{vhost}/{name}/publish":  `{"routing_key": "", "properties": {}, "payload": "", "payload_encoding": "string"}`,
	"POST queues/{vhost}/{name}/get":         `{"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}`,
	"POST messages/{vhost}/{name}/delete":    `{"all": true}`,
	"POST messages/{vhost}/{name}/release":   `{"all": true}`,
	"POST messages/{vhost}/{name}/replay":    `{"all": true}`,
	"POST messages/{vhost}/{name}/erase":     `{"all": true}`,
	"POST streams/{vhost}/{name}/start":      `{"offset": 1}`,
	"POST messages/{vhost}/{name}/return":    `{"all": true}`,
	"POST messages/{vhost}/{name}/move":      `{"all": true, "exchange": "amq.direct"}`,
	"POST messages/{vhost}/{name}/republish": `{"ids": ["0:1"], "exchange": "amq.direct"}`,
	"PUT queues/{vhost}/{name}":              `{"durable": true}`,
}

// furnish puts back what a request may have deleted, and gives each tag's user the same pattern in "/".
func (a *api) furnish(vhost, pattern string) {
	file := strings.NewReplacer("$V", vhost, "$N", subject).Replace(`{"vhosts": [{"name": "$V"}], "users": [{"name": "untagged", "password": "p"}],
		"queues": [{"vhost": "$V", "name": "$N"}], "exchanges": [{"vhost": "$V", "name": "$N", "type": "direct"}],
		"bindings": [{"vhost": "$V", "source": "amq.direct", "destination": "$N", "destination_type": "queue", "routing_key": "1"},
			{"vhost": "$V", "source": "amq.direct", "destination": "$N", "destination_type": "exchange", "routing_key": "1"}],
		"permissions": [{"vhost": "$V", "user": "administrator", "configure": ".*", "write": ".*", "read": ".*"}`)
	for user := range strings.FieldsSeq(tagged + " untagged") {
		file += fmt.Sprintf(`, {"vhost": "/", "user": %q, "configure": %[2]q, "write": %[2]q, "read": %[2]q}`, user, pattern)
	}
	must(a.t, definitions.Import(a.broker, []byte(file+"]}"), "", slog.New(slog.DiscardHandler)))
}

func tryRoute(t *testing.T, line string, g grant) {
	a, clients := newAPI(t, broker.Options{}), newClients(subject, "untagged")
	a.serveWith(clients, Options{Metrics: http.NotFoundHandler(), Profiles: http.NotFoundHandler()})
	body, special := bodies[line]
	if !special {
		body = anyBody
	}
	try := func(user, vhost, pattern string, allowed bool) {
		a.furnish(strings.ReplaceAll(vhost, "%2F", "/"), pattern)
		filled := strings.NewReplacer("{vhost}", vhost, "{user}", "untagged", "{component}", "shovel", "{source}", "amq.direct", "{name}", subject, "{key}", "1").Replace(line)
		before := a.state() + fmt.Sprint(clients.closed)
		w := a.send(request(user, filled, body))
		if allowed != (w.Code != http.StatusUnauthorized) || w.Code == http.StatusInternalServerError || w.Code == http.StatusMethodNotAllowed {
			t.Errorf("%s as %q with %q: got %d %s, but allowed is %v", filled, user, pattern, w.Code, w.Body, allowed)
		}
		if !allowed && a.state()+fmt.Sprint(clients.closed) != before {
			t.Errorf("%s as %q changed something", filled, user)
		}
	}
	for _, place := range [][2]string{{"other", g.other}, {"%2F", g.own}} {
		for _, user := range []string{"", "unknown", "untagged", "management", "policymaker", "monitoring", "administrator"} {
			if g.resource && user != "administrator" {
				try(user, place[0], "^$", false)
			}
			try(user, place[0], ".*", user == "administrator" || slices.Contains(strings.Fields(place[1]), user))
		}
	}
}

func TestEveryRouteAsEachKindOfUser(t *testing.T) {
	untried := map[string]bool{}
	for _, r := range slices.Concat(allRoutes, mounts) {
		untried[r.method+" "+r.path] = true
	}
	for g, lines := range grants {
		for line := range strings.SplitSeq(lines, ",") {
			if line = strings.TrimSpace(line); !untried[line] {
				t.Errorf("%s is no route, or is in the table twice", line)
			}
			delete(untried, line)
			t.Run(line, func(t *testing.T) { tryRoute(t, line, g) })
		}
	}
	for line := range untried {
		t.Errorf("%s is missing from the table", line)
	}
}
