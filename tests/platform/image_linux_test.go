//go:build external

package platform

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.yaml.in/yaml/v3"

	"github.com/warrenmq/warren/tests/internal/client"
)

func (c *container) url(login string) string { return "amqp://" + login + "@" + c.ip }

func (c *container) awaitLog(text string) {
	c.t.Helper()
	client.Eventually(c.t, "the log has "+text, func() bool { return strings.Contains(c.output(), text) })
}

func (c *container) succeed(args ...string) string {
	c.t.Helper()
	output, code := c.exec(args...)
	client.Equal(c.t, "the exit code of "+strings.Join(args, " "), code, 0)
	return output
}

func TestTheImageStandsInForRabbitMQs(t *testing.T) {
	e := isolate(t)
	if e == nil {
		return
	}
	c := e.create(0, "mq")
	c.variables = []string{"RABBITMQ_DEFAULT_USER=guest", "RABBITMQ_DEFAULT_PASS_FILE=/run/secrets/password"}
	c.mountFiles("/run/secrets", "password", "s3cret\n")
	c.mountFiles("/etc/rabbitmq", "conf.d/10.conf", "cluster_name = shop", "enabled_plugins", "% Ours.\r\n[rabbitmq_event_exchange,\r\n rabbitmq_mqtt].\r\n")
	c.mountFiles("/var/lib/rabbitmq", "mnesia/rabbit@mq/schema.DAT", "")
	c.start()
	c.awaitLog("warren migrate")
	client.Equal(t, "it stops at RabbitMQ's data", c.process.Wait() != nil, true)

	c.mountFiles("/var/lib/rabbitmq")
	c.start()
	c.awaitLog("Server startup complete")
	c.awaitLog("nothing like the plugin rabbitmq_mqtt")
	c.succeed(e.healthCheck...)
	c.succeed("rabbitmq-diagnostics", "-q", "check_port_connectivity")
	app := client.Dial(t, c.url("guest:s3cret"))
	app.Declare("kept", nil)
	app.Bind("kept", "amq.rabbitmq.event", "never")
	app.Fill("kept", "message")
	if _, metrics := fetch("http://" + c.ip + ":15692/metrics"); !strings.Contains(metrics, `rabbitmq_cluster="shop"`) {
		t.Errorf("the metrics are:\n%.500s", metrics)
	}
	c.stop()

	c.volumes["/var/lib/warren"], c.log = t.TempDir(), c.log+"2"
	c.entrypoint = []string{e.entrypoint[0], "rabbitmq-server"}
	c.start()
	c.awaitLog("Server startup complete")
	client.Equal(t, "the queues in a new container", c.succeed("rabbitmqctl", "-s", "list_queues"), "kept\t1\n")
}

func TestTheComposeFileFormsACluster(t *testing.T) {
	e := isolate(t)
	if e == nil {
		return
	}
	var file struct {
		Services map[string]struct {
			Hostname    string
			Environment map[string]string
		}
	}
	raw, err := os.ReadFile("../../packaging/compose/compose.yaml")
	must(t, err)
	must(t, yaml.Unmarshal(raw, &file))
	var all []*container
	for _, service := range file.Services {
		c := e.create(len(all), service.Hostname)
		for name, value := range service.Environment {
			c.variables = append(c.variables, name+"="+os.Expand(value, func(string) string { return "a-long-enough-secret" }))
		}
		c.start()
		all = append(all, c)
	}
	for _, c := range all {
		c.awaitLog("Server startup complete")
		c.succeed("rabbitmqctl", "-t", "60", "await_online_nodes", "3")
		client.Dial(t, c.url("admin:a-long-enough-secret"))
	}
}

type probe struct {
	HTTPGet struct {
		Path string
		Port int
	} `yaml:"httpGet"`
}

func (p probe) passes(c *container) bool {
	return statusOf(fmt.Sprintf("http://%s:%d%s", c.ip, p.HTTPGet.Port, p.HTTPGet.Path)) == http.StatusOK
}

// podSpec is what the test runs of the chart's container.
type podSpec struct {
	Env []struct {
		Name, Value string
		From        struct {
			Field struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
			Secret struct{ Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Lifecycle struct {
		PreStop struct{ Exec struct{ Command []string } } `yaml:"preStop"`
	}
}

func renderChart(t *testing.T) (pod podSpec, config string) {
	helm := filepath.Join(os.Getenv("WARREN_TEST_HELM"), "bin", "helm")
	rendered, code := outcome(t, exec.Command(helm, "template", "mq", "../../packaging/helm/warren", "--namespace", "shop", "--set", "image=warren,secret=mq"))
	client.Equal(t, "helm's exit code", code, 0)
	for documents := yaml.NewDecoder(bytes.NewBufferString(rendered)); pod.Env == nil || config == ""; {
		var manifest struct {
			Kind string
			Data map[string]string
			Spec struct {
				Template struct {
					Spec struct{ Containers []podSpec }
				}
			}
		}
		must(t, documents.Decode(&manifest))
		if manifest.Kind == "StatefulSet" {
			pod = manifest.Spec.Template.Spec.Containers[0]
		}
		config += manifest.Data["warren.conf"]
	}
	return pod, config
}

func (p *podSpec) create(e *engine, ordinal int, config string) *container {
	name := fmt.Sprint("mq-", ordinal)
	c := e.create(ordinal, name, name+".mq-nodes.shop.svc.cluster.local")
	c.mountFiles("/etc/warren", "warren.conf", config)
	sources := map[string]string{
		"metadata.name": name, "metadata.labels['topology.kubernetes.io/zone']": fmt.Sprint("zone-", ordinal),
		"username": "admin", "password": "s3cret", "cookie": "a-long-enough-secret",
	}
	for _, v := range p.Env {
		value := strings.ReplaceAll(v.Value, "$(POD_NAME)", name) + sources[v.From.Field.Path+v.From.Secret.Key]
		c.variables = append(c.variables, v.Name+"="+value)
	}
	return c
}

// startPods starts the chart's pods in an order, each once the last one looks for its peers, and waits until they are one cluster.
func startPods(t *testing.T, e *engine, order ...int) (spec podSpec, pods []*container) {
	spec, config := renderChart(t)
	for _, ordinal := range order {
		pods = append(pods, spec.create(e, ordinal, config))
	}
	for _, pod := range pods {
		pod.start()
		pod.awaitLog("protocol=cluster")
	}
	for _, pod := range pods {
		spec.awaitReady(t, pod)
	}
	return spec, pods
}

func (p *podSpec) awaitReady(t *testing.T, pod *container) {
	client.Eventually(t, pod.hostname+" is ready", func() bool { return p.Liveness.passes(pod) && p.Readiness.passes(pod) })
	pod.succeed("rabbitmqctl", "-t", "60", "await_online_nodes", "3")
}

func TestTheChartsPodsFormOneClusterInAnyOrder(t *testing.T) {
	for name, order := range map[string][]int{"012": {0, 1, 2}, "021": {0, 2, 1}, "102": {1, 0, 2}, "120": {1, 2, 0}, "210": {2, 1, 0}} {
		t.Run(name, func(t *testing.T) {
			if e := isolate(t); e != nil {
				startPods(t, e, order...)
			}
		})
	}
}

func TestTheChartsPodsRestartInTurnUnderLoad(t *testing.T) {
	e := isolate(t)
	if e == nil {
		return
	}
	spec, pods := startPods(t, e, 2, 0, 1)
	var urls []string
	for _, pod := range pods {
		urls = append(urls, pod.url("admin:s3cret"))
	}
	client.Equal(t, "it knows the zones", strings.Contains(pods[0].succeed("warren", "cluster"), "zone-1"), true)
	client.Dial(t, urls[0]).Declare("q", amqp.Table{"x-queue-type": "quorum"})
	traffic := startLoad(t, "q", urls...)
	for _, pod := range pods {
		traffic.awaitProgress()
		pod.succeed(spec.Lifecycle.PreStop.Exec.Command...)
		client.Equal(t, "a drained pod's probes", []bool{spec.Liveness.passes(pod), spec.Readiness.passes(pod)}, []bool{true, false})
		pod.stop()
		traffic.awaitProgress()
		pod.start()
		spec.awaitReady(t, pod)
		pod.succeed("rabbitmq-upgrade", "revive")
	}
	traffic.finish()
}
