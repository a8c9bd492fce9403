//go:build external && linux

package rabbit

import (
	"os"
	"path/filepath"
	"testing"
)

// Release is a series of RabbitMQ.
type Release string

// The releases that tests can start.
const (
	V3 Release = "3.10"
	V4 Release = "4.2"
)

const prefixVariable = "WARREN_TEST_RABBITMQ4"

// prefix returns the directory that holds the release's bin and lib.
func (r Release) prefix(t testing.TB) string {
	t.Helper()
	if r == V3 {
		return "/usr"
	}
	prefix := os.Getenv(prefixVariable)
	if prefix == "" {
		t.Fatalf("%s must name where RabbitMQ %s is installed; `.ci/run install` prints the setting", prefixVariable, r)
	}
	return prefix
}

// find returns the file of the installation that matches a pattern.
func (r Release) find(t testing.TB, pattern string) string {
	t.Helper()
	home := "lib/rabbitmq"
	if r == V3 {
		home = "lib/rabbitmq/lib/rabbitmq_server-" + string(r) + ".*"
	}
	pattern = filepath.Join(r.prefix(t), home, pattern)
	found, err := filepath.Glob(pattern)
	if err != nil || len(found) == 0 {
		t.Fatalf("RabbitMQ %s is not installed: there is no %s; run `.ci/run install`", r, pattern)
	}
	return found[0]
}

// AdminScript returns the path of the release's rabbitmqadmin, a Python script.
func (r Release) AdminScript(t testing.TB) string {
	t.Helper()
	return r.find(t, "plugins/rabbitmq_management-"+string(r)+".*/priv/www/cli/rabbitmqadmin")
}
