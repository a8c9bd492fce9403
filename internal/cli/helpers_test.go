package cli

import (
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/server"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freeAddresses(t *testing.T) (string, string) {
	var addresses [2]string
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer func() { must(t, listener.Close()) }()
		addresses[i] = listener.Addr().String()
	}
	return addresses[0], addresses[1]
}

// startNode runs a whole node, points the commands at it, and returns its AMQP URL.
func startNode(t *testing.T) string {
	amqpAddress, httpAddress := freeAddresses(t)
	settings, err := config.Load(config.Sources{Flags: map[string]string{
		"data-dir": t.TempDir(), "amqp-listen": amqpAddress, "http-listen": httpAddress, "node-name": "solo",
	}})
	must(t, err)
	node, err := server.Start(t.Context(), settings, "1.2.3", slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { must(t, node.Stop()) })
	t.Setenv("WARREN_URL", "http://"+httpAddress)
	t.Setenv("WARREN_USER", "")
	t.Setenv("WARREN_PASSWORD", "")
	return "amqp://" + amqpAddress
}

type step struct {
	line string
	code int
	part string
}

func runSteps(t *testing.T, steps ...step) {
	t.Helper()
	for _, s := range steps {
		expectAdmin(t, "", strings.Fields(s.line), s.code, s.part)
	}
}

// awaitAdmin is for figures that the broker samples.
func awaitAdmin(t *testing.T, line, part string) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if _, got := runAdmin("", strings.Fields(line)); strings.Contains(got, part) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%s: got %q, want %q", line, got, part)
		}
	}
}
