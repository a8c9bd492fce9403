package migrate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

var rabbitAnswers = map[string]string{
	"overview": `{"product_name": "RabbitMQ", "rabbitmq_version": "3.10.8", "listeners": [{"protocol": "amqp"}, {"protocol": "mqtt"}]}`,
	"nodes":    `[{"name": "rabbit@a", "enabled_plugins": ["rabbitmq_management", "rabbitmq_mqtt"]}, {"enabled_plugins": ["rabbitmq_mqtt"]}]`,
	"queues":   `[{"vhost": "v", "name": "q", "messages": 12}, {"vhost": "v", "name": "quorum", "messages": 0}]`,
	"definitions": `{
		"vhosts": [{"name": "v"}, {"name": "logs", "metadata": {"default_queue_type": "stream"}}],
		"users": [{"name": "guest", "password_hash": "c2FsdPA0nDLasW2U/CTWq/Te0kc0gzSh2n3w3rnA47UY3Gz3", "tags": "administrator", "limits": {"max-connections": 9}}, {"name": "app", "password_hash": "", "limits": {"max-channels": 4}}],
		"global_parameters": [{"name": "cluster_name", "value": "rabbit@a"}],
		"permissions": [{"user": "app", "vhost": "v", "configure": "", "write": ".*", "read": ".*"}],
		"parameters": [
			{"vhost": "v", "component": "shovel", "name": "away", "value": {"src-uri": "amqp://u:secret@127.0.0.1:1", "src-queue": "q", "dest-uri": "amqp://", "dest-queue": "q"}},
			{"vhost": "v", "component": "federation-upstream", "name": "up", "value": {"uri": "amqp://u:secret@127.0.0.1:1"}},
			{"vhost": "v", "component": "odd-plugin", "name": "odd", "value": {}},
			{"vhost": "v", "component": "operator_policy", "name": "cap", "value": {"pattern": "^z", "definition": {"ha-mode": "exactly", "ha-params": 2}}}],
		"policies": [
			{"vhost": "v", "name": "named", "pattern": "^n", "definition": {"ha-mode": "nodes", "ha-params": ["solo", "rabbit@a"], "ha-promote-on-failure": "always"}},
			{"vhost": "v", "name": "shards", "pattern": "^s", "definition": {"shards-per-node": 2}},
			{"vhost": "v", "name": "fed", "pattern": "^f", "definition": {"federation-upstream-set": "all"}}],
		"queues": [
			{"vhost": "v", "name": "q", "durable": true, "arguments": {"x-max-length": 5}},
			{"vhost": "v", "name": "quorum", "durable": true, "arguments": {"x-queue-type": "quorum"}},
			{"vhost": "v", "name": "stream", "durable": true, "arguments": {"x-queue-type": "stream"}},
			{"vhost": "v", "name": "federation: x -> far", "arguments": {"x-internal-purpose": "federation"}},
			{"vhost": "v", "name": "amq.gen-1"}],
		"exchanges": [{"vhost": "v", "name": "dice", "type": "x-random"}, {"vhost": "v", "name": "hash", "type": "x-consistent-hash", "durable": true}],
		"bindings": [
			{"vhost": "v", "source": "dice", "destination": "q", "destination_type": "queue"},
			{"vhost": "v", "source": "hash", "destination": "stream", "destination_type": "queue", "routing_key": "1"},
			{"vhost": "v", "source": "hash", "destination": "q", "destination_type": "queue", "routing_key": "1"}]}`,
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func clientOf(t *testing.T, handler http.Handler) *admin.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := admin.NewClient(server.URL, "", "")
	must(t, err)
	return client
}

func mockRabbit(t *testing.T, answers map[string]string) *admin.Client {
	return clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("RabbitMQ got %s %s", r.Method, r.URL)
		}
		_, _ = io.WriteString(w, answers[strings.TrimPrefix(r.URL.Path, "/api/")])
	}))
}

func startWarren(t *testing.T, present ...meta.Entity) (*broker.Broker, *admin.Client) {
	hash, err := auth.HashPassword("", "guest")
	must(t, err)
	present = append(present, &meta.User{Name: "guest", PasswordHash: hash, Tags: []string{"administrator"}})
	b, err := broker.Open(broker.Options{FS: simfs.New(1), Dir: "data", FirstBoot: present})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b, clientOf(t, admin.NewHandler(b, admin.Options{NodeName: "solo"}))
}

func TestSurveyReportsEachDifference(t *testing.T) {
	b, warren := startWarren(t, &meta.VHost{Name: "v"}, &meta.Queue{VHost: "v", Name: "q", Durable: true})
	plan, err := Survey(t.Context(), mockRabbit(t, rabbitAnswers), warren, Options{})
	must(t, err)
	want := map[string]string{
		"copies a stream":        "[queue 'stream' in vhost 'v']",
		"that the broker named":  "[queue 'amq.gen-1' in vhost 'v']",
		"own identity":           "[global_parameter 'cluster_name']",
		"for themselves":         "[queue 'federation: x -> far' in vhost 'v']",
		"type x-random":          "[exchange 'dice' in vhost 'v']",
		"end of the binding":     "[binding from 'dice' to queue 'q' in vhost 'v']",
		`"odd-plugin" not found`: "[odd-plugin 'odd' in vhost 'v']",
		"shards-per-node":        "[policy 'shards' in vhost 'v']",
		"no plugins":             "[rabbitmq_mqtt]",
		"these protocols":        "[mqtt]",
		"Messages stay":          "[queue 'q' in vhost 'v' has 12]",
		"Shovels":                "[shovel 'away' in vhost 'v' federation-upstream 'up' in vhost 'v']",
		"ha-promote":             "[policy 'named' in vhost 'v']",
		"no password":            "[user 'app']",
		"this user already":      "[user 'guest']",
		"needs a majority":       "[operator_policy 'cap' in vhost 'v' policy 'named' in vhost 'v']",
		"has one node":           "[operator_policy 'cap' in vhost 'v' policy 'named' in vhost 'v' queue 'quorum' in vhost 'v']",
		"ha-params 2":            "[operator_policy 'cap' in vhost 'v']",
		"names a node":           "[policy 'named' in vhost 'v': rabbit@a]",
		"returns to its place":   "[queue 'quorum' in vhost 'v']",
		"20 redeliveries":        "[queue 'quorum' in vhost 'v']",
		"Hashing differs":        "[exchange 'hash' in vhost 'v']",
		"with other settings":    "[queue 'q' in vhost 'v']",
	}
	for part, subjects := range want {
		if !slices.ContainsFunc(plan.Findings, func(f Finding) bool { return strings.Contains(f.Text, part) && fmt.Sprint(f.Subjects) == subjects }) {
			t.Errorf("no finding says %q of %s", part, subjects)
		}
	}
	if len(plan.Findings) != len(want) || t.Failed() || strings.Contains(fmt.Sprint(plan.Report), "secret") {
		t.Errorf("got %+v", plan.Report)
	}
	if fmt.Sprint(plan.Backlog) != "[{v q 12}]" || len(b.Definitions.List(meta.KindQueue)) != 1 {
		t.Errorf("got the backlog %v, and the queues %v", plan.Backlog, b.Definitions.List(meta.KindQueue))
	}
}

func TestApplyCopiesThePlanAndCanBeRepeated(t *testing.T) {
	b, warren := startWarren(t)
	rabbit := mockRabbit(t, rabbitAnswers)
	plan, err := Survey(t.Context(), rabbit, warren, Options{})
	must(t, err)
	must(t, plan.Apply(t.Context(), warren))
	if queues, bindings := len(b.Definitions.List(meta.KindQueue)), len(b.Definitions.List(meta.KindBinding)); !plan.Applied || queues != 3 || bindings != 2 {
		t.Errorf("got %d queues and %d bindings", queues, bindings)
	}
	warren, err = admin.NewClient(warren.Address(), "guest", "changed")
	must(t, err)
	if limits, err := admin.Get[[]admin.Limits](t.Context(), warren, "user-limits"); err != nil || len(limits) != 2 {
		t.Errorf("got the limits %v and %v", limits, err)
	}
	plan, err = Survey(t.Context(), rabbit, warren, Options{})
	must(t, err)
	must(t, plan.Apply(t.Context(), warren))
	if strings.Contains(fmt.Sprint(plan.Findings), "other settings") {
		t.Errorf("a second run takes its own work for a conflict: %v", plan.Findings)
	}
}

func TestLinksAreCopiedOnlyWhenAskedFor(t *testing.T) {
	for links, want := range map[bool]int{false: 0, true: 2} {
		b, warren := startWarren(t)
		plan, err := Survey(t.Context(), mockRabbit(t, rabbitAnswers), warren, Options{Links: links})
		must(t, err)
		must(t, plan.Apply(t.Context(), warren))
		copied := slices.DeleteFunc(b.Definitions.List(meta.KindParameter), func(e meta.Entity) bool {
			return !(&entry{Component: e.(*meta.Parameter).Component}).isLink()
		})
		report := fmt.Sprint(plan.Report)
		if len(copied) != want || strings.Contains(report, "as well as on RabbitMQ") != links || strings.Contains(report, "secret") {
			t.Errorf("with links %t, got %d of them and %s", links, len(copied), report)
		}
	}
}

func TestSurveyRefusesTheWrongBrokers(t *testing.T) {
	_, warren := startWarren(t)
	for export, want := range map[string]string{
		"<html>":                    "does not answer as a management API",
		"{}":                        "not an export",
		`{"vhosts": 1}`:             "vhosts are not a list",
		`{"vhosts": [{"name": 1}]}`: "vhosts[0]",
	} {
		if _, err := Survey(t.Context(), mockRabbit(t, map[string]string{"definitions": export}), warren, Options{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", export, err, want)
		}
	}
	if _, err := Survey(t.Context(), mockRabbit(t, rabbitAnswers), mockRabbit(t, rabbitAnswers), Options{}); !strings.Contains(fmt.Sprint(err), "is not Warren") {
		t.Errorf("got %v", err)
	}
}
