package admin

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/stats"
)

func TestAUserSeesAndClosesOnlyTheirOwnConnections(t *testing.T) {
	a, clients := newAPI(t, broker.Options{}), newClients("c", "management")
	a.serveWith(clients, Options{})
	for path := range strings.FieldsSeq("connections channels consumers vhosts/%2F/connections vhosts/%2F/channels consumers/%2F") {
		for user, part := range map[string]string{"management": `"name":"c"`, "monitoring": `"name":"c"`, "policymaker": "[]"} {
			a.play(user, step{"GET " + path, "", 200, part})
		}
	}
	a.play("management",
		step{"GET channels/c?columns=consumer_details.consumer_tag", "", 200, `{"consumer_details":[{"consumer_tag":"t"}]}`},
		step{"GET connections/c/channels", "", 200, `"connection_details":{"name":"c"`},
		step{"GET connections/d", "", 404, "Object Not Found"},
		step{"DELETE connections/d", "", 404, "Object Not Found"},
		step{"DELETE connections/c?reason=why", "", 204, ""},
		step{"DELETE connections/username/management", "", 204, ""},
	)
	a.play("guest", step{"DELETE connections/username/monitoring", "", 204, ""})
	if want := []string{"c: why", "c: Closed via management plugin"}; !slices.Equal(clients.closed, want) {
		t.Errorf("closed %q, want %q", clients.closed, want)
	}
}

func TestOtherVHostsStayOutOfListsAndSums(t *testing.T) {
	a := newAPI(t, broker.Options{})
	a.furnish("other", "")
	for path := range strings.FieldsSeq("queues queues/detailed exchanges bindings") {
		for user, want := range map[string]bool{"management": false, "monitoring": false, "administrator": true} {
			if body := a.send(request(user, "GET "+path, "")).Body.String(); strings.Contains(body, `"other"`) != want {
				t.Errorf("%s as %s: %s", path, user, body)
			}
		}
	}
	const totals = "GET overview?columns=object_totals.queues,listeners"
	a.play("management", step{totals, "", 200, `{"object_totals":{"queues":0}}`})
	a.play("monitoring", step{totals, "", 200, `{"listeners":[],"object_totals":{"queues":1}}`})
}

func TestTheClustersNameAndFeatures(t *testing.T) {
	a := newAPI(t, broker.Options{})
	a.serveWith(newClients("c", "u"), Options{})
	a.play("guest",
		step{"GET cluster-name/", "", 200, `{"name":"warren-`},
		step{"PUT cluster-name", `{"name": ""}`, 400, "from 1 to 255"},
		step{"PUT cluster-name", `{"name": "shop"}`, 204, ""},
		step{"GET overview", "", 200, `"cluster_name":"shop","node":"w@h"`},
		step{"GET global-parameters/cluster_name", "", 200, `"value":"shop"`},
		step{"PUT feature-flags/quorum_queue/enable", "", 204, ""},
		step{"PUT feature-flags/stream_queue/enable", "", 400, "unsupported"},
		step{"POST vhosts/other/start/w@h", "", 204, ""},
		step{"POST vhosts/other/start/no@where", "", 404, ""},
	)
}

func TestHealthChecksPassAndFail(t *testing.T) {
	a := newAPI(t, broker.Options{})
	certificates := func() []Certificate { return []Certificate{{"amqp/ssl", time.Now().AddDate(0, 0, 10)}} }
	a.serveWith(newClients("c", "u"), Options{Certificates: certificates, MaxConnections: 2}, stats.Listener{Protocol: "amqps", Port: 5671})
	const checks, ok, failed = "GET health/checks/", `{"status":"ok"`, `{"status":"failed"`
	a.play("management",
		step{"GET aliveness-test/%2F", "", 200, ok},
		step{"GET queues", "", 200, "[]"},
		step{"GET aliveness-test/nowhere", "", 404, ""},
		step{checks + "port-listener/5671", "", 200, `"port":5671`},
		step{checks + "port-listener/1", "", 503, `"missing":1,"ports":[5671]`},
		step{checks + "port-listener/x", "", 400, "Invalid port"},
		step{checks + "protocol-listener/amqps", "", 200, ok},
		step{checks + "protocol-listener/amqps,mqtt", "", 503, `"missing":["mqtt"],"protocols":["amqp/ssl"]`},
		step{checks + "protocol-listener/mqtt", "", 503, `"missing":"mqtt"`},
		step{checks + "certificate-expiration/1/weeks", "", 200, ok},
		step{checks + "certificate-expiration/2/weeks", "", 503, `"expired":[{"protocol":"amqp/ssl"`},
		step{checks + "certificate-expiration/2/eons", "", 400, "Time unit"},
		step{checks + "ready-to-serve-clients", "", 200, ok},
		step{checks + "local-alarms", "", 200, ok},
		step{checks + "metadata-store/initialized", "", 200, ok},
	)
	a.serveWith(newClients("c", "u"), Options{MaxConnections: 1, Cluster: new(recordedMembership)})
	a.play("management", step{checks + "below-node-connection-limit", "", 503, "limit (1)"}, step{checks + "ready-to-serve-clients", "", 503, "no AMQP listener"},
		step{checks + "metadata-store/initialized", "", 503, failed}, step{checks + "virtual-hosts", "", 200, ok})
	a.broker.BeginStop()
	a.play("management", step{checks + "virtual-hosts", "", 503, failed}, step{"GET aliveness-test/%2F", "", 503, "shutdown"})

	a = newAPI(t, broker.Options{DiskFreeLimit: math.MaxInt64})
	a.serveWith(newClients("c", "u"), Options{})
	a.play("management", step{checks + "local-alarms", "", 503, `"alarms":[{"resource":"disk","node":"w@h"}]`})
}

func TestWhenAQueueDependsOnANode(t *testing.T) {
	// The node is the first. A member is synchronised (s), behind (b), down (d), or has no vote (n).
	for members, want := range map[string]bool{"s": true, "sss": false, "ssd": true, "ssb": false, "sbb": true, "nsd": false, "ssn": true, "ssssd": false, "sssdd": true} {
		var replicas []cluster.Replica
		for i, state := range members {
			replicas = append(replicas, cluster.Replica{Node: string(rune('a' + i)), Running: state != 'd', Votes: state != 'n', Synchronised: state == 's'})
		}
		if got := dependsOn(replicas, "a"); got != want {
			t.Errorf("%s: got %v", members, got)
		}
	}
}

func TestOnlyThePagesNeedNoLogin(t *testing.T) {
	a := newAPI(t, broker.Options{})
	a.play("", step{"GET /", "", 200, "<html"}, step{"GET /metrics/detailed", "", 401, ""}, step{"POST /debug/pprof/symbol", "", 401, ""})
	for _, scripted := range []bool{false, true} {
		r := request("", "GET whoami", "")
		if scripted {
			r.Header.Set("X-Requested-With", "fetch")
		}
		if w := a.send(r); w.Code != http.StatusUnauthorized || (w.Header().Get("WWW-Authenticate") == "") != scripted {
			t.Errorf("scripted %v: got %d %v", scripted, w.Code, w.Header())
		}
	}
}
