package admin

import (
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
)

func TestListsShowOnlyPermittedVHosts(t *testing.T) {
	a := newAPI(t, broker.Options{})
	for path, observers := range map[string]bool{
		"vhosts": true, "vhost-limits": true, "link-definitions/shovel": true, "policies": false, "operator-policies": false, "parameters": false, "parameters/shovel": false,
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
