//go:build external

package platform

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const monitoring = "../../packaging/monitoring/"

// startPrometheus returns a function that gives the values of a query, or nil if that fails.
func startPrometheus(t *testing.T, targets []string) func(query string) []string {
	dir, address := t.TempDir(), node.ReserveAddress(t)
	rules, err := filepath.Abs(monitoring + "alerts.yaml")
	must(t, err)
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\n"+
		"scrape_configs: [{job_name: warren, static_configs: [{targets: [%s]}]}]", rules, strings.Join(targets, ", "))
	must(t, os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600))
	server := exec.CommandContext(t.Context(), "prometheus", "--config.file", dir+"/config", "--storage.tsdb.path", dir+"/data", "--web.listen-address", address)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // It is killed.
	return func(query string) (values []string) {
		var answer struct {
			Data struct {
				Result []struct{ Value [2]json.RawMessage }
			}
		}
		_, body := fetch("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
		_ = json.Unmarshal([]byte(body), &answer)
		for _, series := range answer.Data.Result {
			values = append(values, strings.Trim(string(series.Value[1]), `"`))
		}
		return values
	}
}

func TestPrometheusScrapesThreeNodes(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	for _, m := range members {
		m.Options.Config += "prometheus.tcp.listener = 127.0.0.1:0\n"
	}
	node.Form(members...)
	var targets []string
	for _, m := range members {
		targets = append(targets, `"`+m.Address(metricsProtocol)+`"`)
	}
	values := startPrometheus(t, targets)
	expect := func(query, want string) {
		t.Helper()
		client.Eventually(t, query+" is "+want, func() bool { return strings.Join(values(query), " ") == want })
	}
	members[0].Dial().Declare("q", nil)
	c := members[1].Dial()
	c.Fill("q", "1", "2", "3")
	must(t, c.Take("q").Reject(false))
	expect("sum(up)", "3")
	if _, body := fetch("http://" + members[1].Address(metricsProtocol) + "/metrics/per-object"); !strings.Contains(body, `rabbitmq_queue_get_ack_total{queue="q",vhost="/"} 1`) {
		t.Error("the client's node does not count its use of a queue on another")
	}
	expect("sum(rabbitmq_queue_messages)", "2")
	expect("sum(rabbitmq_global_messages_confirmed_total)", "3")
	expect("sum(rabbitmq_global_publishers)", "1")
	expect("sum(rabbitmq_global_messages_dead_lettered_rejected_total)", "1")

	for _, name := range []string{"alerts.yaml", "dashboard.json"} {
		content, err := os.ReadFile(monitoring + name)
		must(t, err)
		for _, found := range regexp.MustCompile(`(?:warren|rabbitmq)_\w+`).FindAllString(string(content), -1) {
			client.Equal(t, name+" has a metric that exists: "+found, len(values(found)) > 0, true)
		}
	}
	members[2].Kill()
	expect(`count(ALERTS{alertname="WarrenNodeUnreachable"})`, "2")
}
