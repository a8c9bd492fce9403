package admin

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
)

// Whatever has "private" in it belongs to another user, or to another vhost.
const privateDefinitions = `{
"vhosts": [{"name": "private-vhost"}],
"users": [{"name": "private-user", "limits": {"max-channels": 1}}],
"queues": [{"vhost": "/", "name": "q"}, {"vhost": "private-vhost", "name": "q"}],
"policies": [{"vhost": "private-vhost", "name": "q", "pattern": "", "definition": {"max-length": 1}}],
"parameters": [
	{"vhost": "private-vhost", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 9}},
	{"vhost": "/", "component": "shovel", "name": "q", "user": "administrator",
		"value": {"src-uri": "amqp://u:private-password@far", "src-queue": "a", "dest-uri": "amqp://", "dest-queue": "b"}}]
}`

const privateConnection = "192.0.2.1:4000 -> private-address"

// otherClient owns the queue q, and is its only consumer.
type otherClient struct{}

func (otherClient) Report(query stats.Query, report *stats.Report) {
	if !query.Covers("/") {
		return
	}
	const user = "private-user"
	report.Connections = append(report.Connections, stats.Connection{Name: privateConnection, VHost: "/", User: user})
	report.Channels = append(report.Channels, stats.Channel{Name: privateConnection, Connection: privateConnection, VHost: "/", User: user})
	report.Consumers = append(report.Consumers, stats.Consumer{Tag: "private-tag", Channel: privateConnection, VHost: "/", Queue: "q", User: user, Exclusive: true})
	for i := range report.Queues {
		report.Queues[i].Owner = privateConnection
	}
}

func newAPIWithOtherClient(t *testing.T) *api {
	a := newAPI(t, broker.Options{})
	must(t, definitions.Import(a.broker, []byte(privateDefinitions), "", slog.New(slog.DiscardHandler)))
	a.handler = NewHandler(a.broker, Options{Stats: stats.NewCollector(stats.Options{Local: []stats.Reporter{a.broker.Reporter, otherClient{}}})})
	return a
}

func TestNoRouteShowsWhatBelongsToOthers(t *testing.T) {
	a := newAPIWithOtherClient(t)
	for _, r := range slices.Concat(allRoutes, mounts) {
		if r.method != "GET" {
			continue
		}
		for _, vhost := range []string{"%2F", "private-vhost"} {
			names := strings.NewReplacer("{vhost}", vhost, "{user}", "private-user", "{component}", "shovel", "{source}", "amq.direct", "{name}", "q", "{key}", "1")
			line := "GET " + names.Replace(r.path)
			for _, user := range []string{"management", "policymaker"} {
				if body := a.send(request(user, line, "")).Body.String(); strings.Contains(body, "private") {
					t.Errorf("%s as %s: %s", line, user, body)
				}
			}
		}
	}
}

func TestClientsAreShownToThemselvesAndToMonitors(t *testing.T) {
	a := newAPIWithOtherClient(t)
	a.play("guest",
		step{"PUT users/private-user", `{"password": "p", "tags": "management"}`, 204, ""},
		step{"PUT permissions/%2F/private-user", permitting(""), 201, ""})
	for _, user := range []string{"private-user", "monitoring"} {
		a.play(user,
			step{"GET queues/%2F/q", "", 200, `"user":"private-user"`},
			step{"GET queues", "", 200, `"exclusive_consumer_tag":"private-tag"`},
			step{"GET queues", "", 200, `"peer_host":"192.0.2.1"`},
			step{"GET user-limits/private-user", "", 200, "max-channels"})
	}
	a.play("private-user", step{"GET overview", "", 200, `"connections":1,"channels":1`})
	a.play("management", step{"GET overview", "", 200, `"connections":0,"channels":0`})
}

func TestALinksPasswordIsShownToItsOwnerAndToAdministrators(t *testing.T) {
	a := newAPIWithOtherClient(t)
	a.play("guest", step{"GET parameters/shovel/%2F/q", "", 200, "private-password"})
	a.play("policymaker",
		step{"PUT parameters/shovel/%2F/own", `{"value": {"src-uri": "amqp://u:own-password@far"}}`, 201, ""},
		step{"GET parameters", "", 200, "own-password"})
}

func TestAPolicymakerCannotChangeTheClustersIdentity(t *testing.T) {
	newAPI(t, broker.Options{}).play("policymaker",
		step{"PUT global-parameters/cluster_name", `{"value": "x"}`, 401, ""},
		step{"DELETE global-parameters/cluster_name", "", 401, ""},
		step{"PUT global-parameters/internal_cluster_id", `{"value": "x"}`, 401, ""},
		step{"DELETE global-parameters/imported_definition_hash_value", "", 401, ""})
}
