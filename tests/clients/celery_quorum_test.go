//go:build external

package clients

import (
	"os"
	"path/filepath"
	"testing"
)

// celeryVariable names a prefix with Celery 5.5. Debian's is too old for quorum queues, and 5.6 strips x-death from a retry.
const celeryVariable = "WARREN_TEST_CELERY"

func TestCeleryRetriesOnQuorumQueues(t *testing.T) {
	prefix := os.Getenv(celeryVariable)
	if prefix == "" {
		t.Fatalf("%s is not set: `.ci/run install` installs Celery, and prints the value", celeryVariable)
	}
	runScript(t, []string{"retries_with_countdown"}, filepath.Join(prefix, "bin", "python"), "-Bu", "celery_quorum_checks.py")
}
