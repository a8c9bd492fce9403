package admin

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// Each user has the password "p". Those named after a tag may use the vhost "/", and nobody may use "other".
const fixture = `{
"vhosts": [{"name": "/"}, {"name": "other"}],
"users": [
	{"name": "untagged", "password": "p"}, {"name": "management", "password": "p", "tags": "management"},
	{"name": "policymaker", "password": "p", "tags": "policymaker"}, {"name": "monitoring", "password": "p", "tags": "monitoring"},
	{"name": "administrator", "password": "p", "tags": "administrator"}, {"name": "guest", "password": "p", "tags": "administrator"}],
"permissions": [
	{"vhost": "/", "user": "untagged", "configure": "", "write": "", "read": ""},
	{"vhost": "/", "user": "management", "configure": "", "write": "", "read": ""},
	{"vhost": "/", "user": "policymaker", "configure": "", "write": "", "read": ""},
	{"vhost": "/", "user": "monitoring", "configure": "", "write": "", "read": ""}],
"policies": [{"vhost": "other", "name": "mirror", "pattern": "", "definition": {"ha-mode": "all", "federation-upstream": "u"}}],
"parameters": [
	{"vhost": "other", "component": "shovel", "name": "s", "value": {"src-uri": "amqp://u:hunter2@/", "src-queue": "a", "dest-uri": "amqp://", "dest-queue": "b"}},
	{"vhost": "other", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 1}},
	{"vhost": "other", "component": "operator_policy", "name": "cap", "value": {"pattern": "", "definition": {"max-length": 1}}}]
}`

type api struct {
	t       *testing.T
	broker  *broker.Broker
	handler http.Handler
}

func newAPI(t *testing.T, options broker.Options) *api {
	t.Helper()
	if options.FS == nil {
		options.FS = simfs.New(1)
	}
	options.Dir, options.Logins.LoopbackUsers = "data", []string{"guest"}
	b, err := broker.Open(options)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	must(t, definitions.Import(b, []byte(fixture), "", slog.New(slog.DiscardHandler)))
	return &api{t, b, NewHandler(b, Options{Version: "test"})}
}

// request comes from this machine. The line is a method and what follows /api/, or a whole path.
func request(user, line, body string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/" + path
	}
	r := httptest.NewRequest(method, "http://localhost:15672"+path, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:40000"
	if user != "" {
		r.SetBasicAuth(user, "p")
	}
	return r
}

func (a *api) send(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	a.handler.ServeHTTP(w, r)
	return w
}

func (a *api) expect(r *http.Request, status int, part string) {
	a.t.Helper()
	if w := a.send(r); w.Code != status || !strings.Contains(w.Body.String(), part) {
		a.t.Errorf("%s %s: got %d %s, want %d with %s", r.Method, r.URL, w.Code, w.Body, status, part)
	}
}

func (a *api) state() string { return a.send(request("guest", "GET definitions", "")).Body.String() }

// step is a request, and the status and a part of the body that it is to get.
type step struct {
	line, body string
	status     int
	part       string
}

func (a *api) play(user string, steps ...step) {
	a.t.Helper()
	for _, s := range steps {
		a.expect(request(user, s.line, s.body), s.status, s.part)
	}
}

// clients reports one connection, with a channel and a consumer, and notes the requests to close it.
type clients struct {
	name, user string
	closed     []string
}

func newClients(name, user string) *clients { return &clients{name: name, user: user} }

func (c *clients) Report(query stats.Query, report *stats.Report) {
	if query.Parts.Has(stats.Nodes) {
		report.Node.Sockets = 1
	}
	if query.Covers("/") {
		report.Connections = append(report.Connections, stats.Connection{Name: c.name, VHost: "/", User: c.user})
		report.Channels = append(report.Channels, stats.Channel{Name: c.name, Connection: c.name, VHost: "/", User: c.user})
		report.Consumers = append(report.Consumers, stats.Consumer{Tag: "t", Channel: c.name, VHost: "/", Queue: "q", User: c.user})
	}
}

func (c *clients) CloseConnection(name, reason string) bool {
	c.closed = append(c.closed, name+": "+reason)
	return true
}

func (a *api) serveWith(c *clients, options Options, listeners ...stats.Listener) {
	options.NodeName = "w@h"
	options.Stats = stats.NewCollector(stats.Options{Name: "w@h", Listeners: listeners, Local: []stats.Reporter{a.broker.Reporter, c}})
	a.handler = NewHandler(a.broker, options)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
