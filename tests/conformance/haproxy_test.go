//go:build external

package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestSuiteThroughHAProxy(t *testing.T) {
	members := startCluster(t, "proxy_protocol = true\ntrusted_proxies.1 = 127.0.0.1\nloopback_users = none\n")
	url := startHAProxy(t, members)
	runSuite(t, members[0].HTTPURL(), url)

	members[2].Kill()
	for range 2 * len(members) {
		client.Dial(t, url)
	}
}

func startHAProxy(t *testing.T, members []*node.Member) (url string) {
	t.Helper()
	documented, err := os.ReadFile("../../docs/haproxy.cfg")
	if err != nil {
		t.Fatal(err)
	}
	front, path := node.ReserveAddress(t), filepath.Join(t.TempDir(), "haproxy.cfg")
	config := strings.NewReplacer("10.0.0.10:5672", front, "10.0.0.1:5672", members[0].Address("amqp"),
		"10.0.0.2:5672", members[1].Address("amqp"), "10.0.0.3:5672", members[2].Address("amqp")).Replace(string(documented))
	if strings.Contains(config, "10.0.0.") {
		t.Fatalf("an address was not substituted:\n%s", config)
	} else if err = os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	haproxy := exec.CommandContext(t.Context(), "haproxy", "-db", "-f", path)
	haproxy.Stderr = t.Output()
	if err = haproxy.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = haproxy.Wait() })
	url = "amqp://guest:guest@" + front + "/"
	client.Eventually(t, "HAProxy to serve", func() bool {
		conn, err := amqp.Dial(url)
		return err == nil && conn.Close() == nil
	})
	return url
}
