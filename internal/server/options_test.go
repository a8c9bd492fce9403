package server

import (
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	v1 "github.com/warrenmq/warren/amqp/v1"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/streamproto"
	"github.com/warrenmq/warren/pager"
)

func TestConfigImportsNoComponent(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../config").Output()
	must(t, err)
	for path := range strings.FieldsSeq(string(out)) {
		own, isOwn := strings.CutPrefix(path, "github.com/warrenmq/warren/")
		shared := []string{
			"internal/amqptype", "internal/body", "internal/certname", "internal/config", "internal/field", "internal/message", "internal/pcre", "internal/textfile", "internal/vfs", "parity",
		}
		if isOwn && !slices.Contains(shared, own) {
			t.Errorf("config imports %s", own)
		}
	}
}

// Package config cannot import the components, so it repeats these values.
func TestConfigAgreesWithTheComponents(t *testing.T) {
	c, err := config.Load(config.Sources{})
	must(t, err)
	protocol := socket.DefaultOptions()
	protocol.CertificateLogin = c.AMQP.CertificateLogin
	for what, pair := range map[string][2]any{
		"AMQP's limits":         {amqpOptions(&c.AMQP), amqp.DefaultOptions()},
		"AMQP 1.0's limits":     {amqp1Options(c), v1.DefaultOptions()},
		"the stream protocol's": {streamOptions(&c.Stream), streamproto.DefaultOptions()},
		"clients' limits":       {clientOptions(&c.AMQP), protocol},
		"the least frame":       {config.MinFrameMax, wire.MinFrameMax},
		"the largest frame":     {config.MaxFrameMax, amqp.MaxFrameMax},
		"the tick":              {c.Cluster.TickTime, cluster.DefaultTickTime},
		"the least tick":        {config.MinTickTime, cluster.MinTickTime},
		"the pager":             {c.Broker.PagerBudget, int64(pager.DefaultBudget)},
		"the locators":          {slices.Sorted(slices.Values(config.QueueLocators)), slices.Sorted(slices.Values(policy.Locators))},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s: config has %v, and the component %v", what, pair[0], pair[1])
		}
	}
}

func TestRabbitMQsCookieVariable(t *testing.T) {
	const settings = "cluster_listen = 127.0.0.1:0\n"
	_, err := checked(t, settings, "RABBITMQ_ERLANG_COOKIE=short")
	wantError(t, err, "RABBITMQ_ERLANG_COOKIE: a cookie has at least 20 characters")
	_, err = checked(t, settings+"cookie_file = absent", "RABBITMQ_ERLANG_COOKIE=short")
	must(t, err)
}

func TestTheProbeFindsANodeByAnyListener(t *testing.T) {
	n, _ := newTLSNode(t)
	n.start(tlsSettings)
	probed := []config.Listeners{
		{HTTP: []string{n.address("http")}}, {HTTPS: []string{n.address("https")}},
		{AMQP: []string{n.address("amqp")}}, {AMQPS: []string{n.address("amqps")}},
	}
	for _, listeners := range probed {
		must(t, Probe(&config.Config{Listen: listeners}))
	}
	n.stop()
	if Probe(&config.Config{Listen: probed[0]}) == nil {
		t.Error("a node that has stopped passes")
	}
}
