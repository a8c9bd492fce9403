package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

type reportedLinks []stats.Link

func (links reportedLinks) Report(query stats.Query, report *stats.Report) {
	for _, l := range links {
		if query.Covers(l.VHost) {
			report.Links = append(report.Links, l)
		}
	}
}

var someLinks = reportedLinks{
	{
		LinkID: stats.LinkID{Kind: stats.Shovel, VHost: "other", Name: "s"}, Node: "n", State: stats.LinkRunning, Error: "cut", Since: time.Unix(86400, 0),
		URIs: []string{"amqp://", "amqp://far:5672"}, Details: map[string]string{"src_queue": "a"}, Moved: stats.Counter{Count: 9},
	},
	{LinkID: stats.LinkID{Kind: stats.StaticShovel, VHost: "/", Name: "t"}, State: stats.LinkTerminated, Error: "refused"},
	{LinkID: stats.LinkID{Kind: stats.FederatedExchange, VHost: "/", Name: "f", Upstream: "u"}, State: stats.LinkRunning, Error: "cut"},
	{LinkID: stats.LinkID{Kind: stats.FederatedQueue, VHost: "/", Name: "f", Upstream: "u"}, State: stats.LinkTerminated, Error: "refused"},
}

func TestLinkStatusAndRestart(t *testing.T) {
	a := newAPI(t, broker.Options{})
	var restarted []stats.LinkID
	a.handler = NewHandler(a.broker, Options{
		Stats:       stats.NewCollector(stats.Options{Local: []stats.Reporter{someLinks}}),
		RestartLink: func(_ context.Context, id stats.LinkID) bool { restarted = append(restarted, id); return true },
	})
	queueLink := federationID(&someLinks[3])
	a.play("administrator", []step{
		{"GET shovels?columns=name,type,state,reason,last_error", "", 200, `[{"last_error":"refused","name":"t","reason":"refused","state":"terminated","type":"static"},` +
			`{"last_error":"cut","name":"s","state":"running","type":"dynamic"}]`},
		{"GET shovels/other?columns=timestamp,forwarded,src_queue,src_uri,dest_uri", "", 200,
			`[{"dest_uri":"amqp://far:5672","forwarded":9,"src_queue":"a","src_uri":"amqp://","timestamp":"1970-01-02 00:00:00"}]`},
		{"GET shovels/vhost/other/s?columns=state,value.src-queue", "", 200, `{"state":"running","value":{"src-queue":"a"}}`},
		{"GET shovels/nowhere", "", 404, ""},
		{"GET shovels/vhost/%2F/s", "", 404, ""},
		{"DELETE shovels/vhost/%2F/s/restart", "", 404, ""},
		{"DELETE shovels/vhost/%2F/f/restart", "", 404, ""},
		{"DELETE shovels/vhost/other/s/restart", "", 204, ""},
		{"DELETE shovels/vhost/other/s", "", 204, ""},
		{"GET parameters/shovel/other/s", "", 404, ""},
		{"GET federation-links/%2F?columns=exchange,upstream_queue,status,error", "", 200,
			`[{"exchange":"f","status":"running"},{"error":"refused","status":"error","upstream_queue":"f"}]`},
		{"GET federation-links/state/down?columns=id", "", 200, `[{"id":"` + queueLink + `"}]`},
		{"GET federation-links/other", "", 200, `[]`},
		{"DELETE federation-links/vhost/other/" + queueLink + "/n/restart", "", 404, ""},
		{"DELETE federation-links/vhost/%2F/" + queueLink + "/n/restart", "", 204, ""},
		{"GET link-definitions/operator_policy", "", 404, ""},
	}...)
	if want := []stats.LinkID{someLinks[0].LinkID, someLinks[3].LinkID}; !slices.Equal(restarted, want) {
		t.Errorf("restarted %v, want %v", restarted, want)
	}
}

func TestOnlyStoredParametersShowPasswords(t *testing.T) {
	a := newAPI(t, broker.Options{})
	uris := `["amqp:\/\/u:hunter2@h", "\u0061mqps://u\u003ahunter2@h/v", "AMQP://u:p@hunter2@h", "amqp://me@example.org:hunter2@h", "amqps://h?password=hunter2"]`
	a.expect(request("policymaker", "PUT parameters/shovel/%2F/s", `{"value": {"src-uri": `+uris+`}}`), http.StatusCreated, "")
	for path, shows := range map[string]bool{"shovels/vhost/%2F/s": false, "link-definitions/shovel": false, "parameters/shovel/%2F/s": true} {
		body := a.send(request("policymaker", "GET "+path, "")).Body.String()
		if !strings.Contains(body, "src-uri") || strings.Contains(body, "hunter2") != shows {
			t.Errorf("%s: %s", path, body)
		}
	}
}

func TestALinkKeepsTheUserWhoSetIt(t *testing.T) {
	for _, component := range []string{definitions.Shovel, definitions.Upstream, definitions.UpstreamSet} {
		a := newAPI(t, broker.Options{})
		expectUser := func(when, want string) {
			t.Helper()
			if got := a.broker.Definitions.Lookup((&meta.Parameter{VHost: "/", Component: component, Name: "l"}).Key()).(*meta.Parameter).User; got != want {
				t.Errorf("%s %s: the user is %q, want %q", component, when, got, want)
			}
		}
		put := "PUT parameters/" + component + "/%2F/l"
		a.expect(request("administrator", put, `{"value": {}}`), http.StatusCreated, "")
		expectUser("when new", "administrator")
		a.expect(request("policymaker", put, `{"value": {}, "user": "administrator"}`), http.StatusNoContent, "")
		expectUser("when replaced", "policymaker")
		a.expect(request("administrator", "POST definitions", a.state()), http.StatusNoContent, "")
		expectUser("after an export and an import", "policymaker")
	}
}

func TestTheClustersIDIsNeitherImportedNorExported(t *testing.T) {
	a := newAPI(t, broker.Options{})
	a.play("guest",
		step{"POST definitions", `{"global_parameters": [{"name": "internal_cluster_id", "value": "another"}]}`, http.StatusNoContent, ""},
		step{"GET global-parameters/internal_cluster_id", "", http.StatusOK, `"value":"warren-cluster-id-`},
		step{"GET definitions", "", http.StatusOK, `"global_parameters":[]`},
	)
}
