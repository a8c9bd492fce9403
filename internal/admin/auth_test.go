package admin

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
)

// access lists who besides an administrator may use a route: in their own vhost, and in another.
// Apart from Warren's own routes, it is what RabbitMQ 4.2 allows.
var access = func() map[string][2]string {
	const tagged = "management policymaker monitoring"
	all := map[string][2]string{}
	for who, lines := range map[[2]string]string{
		{tagged, tagged}: `GET whoami, GET health/checks/alarms, GET health/checks/storage, GET inactive, GET vhosts, GET vhost-limits,
			GET user-limits, GET user-limits/{user}, GET policies, GET operator-policies, GET replicas`,
		{tagged, "monitoring"}:       `GET vhost-limits/{vhost}, GET replicas/{vhost}/{name}`,
		{"monitoring", "monitoring"}: `GET cluster, GET nodes, GET nodes/{name}`,
		{tagged, ""}:                 `GET policies/{vhost}, GET operator-policies/{vhost}`,
		{"policymaker", "policymaker"}: `GET parameters, GET parameters/{component}, GET global-parameters,
			GET global-parameters/{name}, PUT global-parameters/{name}, DELETE global-parameters/{name}`,
		{"policymaker", ""}: `GET policies/{vhost}/{name}, PUT policies/{vhost}/{name}, DELETE policies/{vhost}/{name},
			GET parameters/{component}/{vhost}, GET parameters/{component}/{vhost}/{name},
			PUT parameters/{component}/{vhost}/{name}, DELETE parameters/{component}/{vhost}/{name}`,
	} {
		for line := range strings.SplitSeq(lines, ",") {
			all[strings.TrimSpace(line)] = who
		}
	}
	return all
}()

const anyBody = `{"type": "ram", "tags": "", "configure": "", "write": "", "read": "", "exchange": "x", "value": 1, "users": [], "pattern": "", "definition": {"expires": 1},
	"vhost_pattern": "", "queue_pattern": "", "strategy": "all"}`

func TestEveryRouteAsEachKindOfUser(t *testing.T) {
	for _, route := range routes {
		line := route.method + " " + route.path
		t.Run(line, func(t *testing.T) {
			a := newAPI(t, broker.Options{})
			for i, vhost := range []string{"other", "%2F"} {
				filled := strings.NewReplacer("{vhost}", vhost, "{user}", "untagged", "{component}", "shovel", "{name}", "max-connections").Replace(line)
				for _, user := range []string{"", "unknown", "untagged", "management", "policymaker", "monitoring", "administrator"} {
					allowed := user == "administrator" || slices.Contains(strings.Fields(access[line][1-i]), user)
					before := a.state()
					w := a.send(request(user, filled, anyBody))
					if allowed != (w.Code != http.StatusUnauthorized) || allowed && w.Code >= 300 && w.Code != http.StatusNotFound {
						t.Errorf("%s as %q: got %d %s, but allowed is %v", filled, user, w.Code, w.Body, allowed)
					}
					if !allowed && a.state() != before {
						t.Errorf("%s as %q changed the definitions", filled, user)
					}
				}
			}
		})
	}
}

func TestListsShowOnlyPermittedVHosts(t *testing.T) {
	a := newAPI(t, broker.Options{})
	for path, observers := range map[string]bool{
		"vhosts": true, "vhost-limits": true, "inactive": true, "policies": false, "operator-policies": false, "parameters": false, "parameters/shovel": false,
	} {
		for user, want := range map[string]bool{"management": false, "policymaker": false, "monitoring": observers, "administrator": true} {
			if body := a.send(request(user, "GET "+path, "")).Body.String(); strings.Contains(body, `"other"`) != want {
				t.Errorf("%s as %s: %s", path, user, body)
			}
		}
	}
}

func TestAPolicymakerCannotLiftLimitsAsParameters(t *testing.T) {
	a := newAPI(t, broker.Options{})
	for _, path := range []string{"parameters/operator_policy/%2F/cap", "parameters/vhost-limits/%2F/limits"} {
		a.expect(request("policymaker", "PUT "+path, `{"value": {}}`), 401, "Not administrator user")
		a.expect(request("policymaker", "DELETE "+path, ""), 401, "Not administrator user")
	}
}

func TestGuestLogsInOnlyFromThisMachine(t *testing.T) {
	a := newAPI(t, broker.Options{})
	a.expect(request("guest", "GET whoami", ""), 200, `"name":"guest"`)
	for _, change := range []func(*http.Request){
		func(r *http.Request) { r.RemoteAddr = "192.0.2.1:40000" },
		func(r *http.Request) { r.Header.Set("Forwarded", "for=127.0.0.1") },
		func(r *http.Request) { r.Header.Set("X-Forwarded-For", "127.0.0.1") },
		func(r *http.Request) { r.Host = "page.example"; r.Header.Set("Origin", "http://page.example") },
	} {
		for user, status := range map[string]int{"guest": 401, "administrator": 200} {
			r := request(user, "GET whoami", "")
			change(r)
			a.expect(r, status, "")
		}
	}
}

func TestCrossSiteRequestsChangeNothing(t *testing.T) {
	a := newAPI(t, broker.Options{})
	before := a.state()
	for name, value := range map[string]string{"Sec-Fetch-Site": "cross-site", "Origin": "http://localhost:8080"} {
		for _, line := range []string{"POST definitions", "PUT vhosts/new", "DELETE vhosts/other"} {
			r := request("guest", line, `{"vhosts": [{"name": "new"}]}`)
			r.Header.Set(name, value)
			a.expect(r, 403, "Cross-site")
		}
	}
	if a.state() != before {
		t.Error("the definitions changed")
	}
	own := request("guest", "PUT vhosts/new", "")
	own.Header.Set("Origin", "http://localhost:15672")
	a.expect(own, 201, "")
}
