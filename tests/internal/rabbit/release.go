//go:build external && linux

package rabbit

import (
	"os"
	"testing"

	"github.com/warrenmq/warren/internal/rabbitmq"
)

// Release is a series of RabbitMQ.
type Release rabbitmq.Release

// The releases that tests can start.
const (
	V3 = Release(rabbitmq.V3)
	V4 = Release(rabbitmq.V4)
)

const prefixVariable = "WARREN_TEST_RABBITMQ4"

func (r Release) installation(t testing.TB) rabbitmq.Installation {
	t.Helper()
	prefix := rabbitmq.SystemPrefix
	if r == V4 {
		prefix = os.Getenv(prefixVariable)
	}
	if prefix == "" {
		t.Fatalf("%s must name where RabbitMQ %s is installed; `.ci/run install` prints the setting", prefixVariable, r)
	}
	return rabbitmq.Installation{Release: rabbitmq.Release(r), Prefix: prefix}
}

// AdminScript returns the path of the release's rabbitmqadmin, a Python script.
func (r Release) AdminScript(t testing.TB) string {
	t.Helper()
	script, err := r.installation(t).Find("plugins/rabbitmq_management-" + string(r) + ".*/priv/www/cli/rabbitmqadmin")
	if err != nil {
		t.Fatal(err)
	}
	return script
}
