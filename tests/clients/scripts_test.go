//go:build external

package clients

import (
	"slices"
	"strings"
	"testing"
)

const (
	// python is the interpreter that sees Debian's packages, whatever is on PATH.
	python    = "/usr/bin/python3"
	classPath = "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar"
)

var libraryChecks = []string{
	"confirms", "headers", "large_body", "returns", "prefetch", "redelivery", "channel_error", "rpc",
}

// streamChecks are for the libraries that are tried on streams too.
var streamChecks = append(slices.Clone(libraryChecks), "stream")

func TestPika(t *testing.T) {
	runScript(t, streamChecks, python, "-Bu", "pika_checks.py")
}

func TestAioPika(t *testing.T) {
	runScript(t, libraryChecks, python, "-Bu", "aio_pika_checks.py")
}

func TestCelery(t *testing.T) {
	checks := []string{"priorities", "results", "retry", "countdown", "ping"}
	runScript(t, checks, python, "-Bu", "celery_checks.py")
}

func TestAmqplib(t *testing.T) {
	runScript(t, streamChecks, "node", "amqplib/checks.mjs")
}

func TestBunny(t *testing.T) {
	runScript(t, libraryChecks, "/usr/bin/ruby", "bunny_checks.rb")
}

func TestPHPAmqplib(t *testing.T) {
	runScript(t, libraryChecks, "/usr/bin/php", "-d", "display_errors=stderr", "php_amqplib_checks.php")
}

func TestJava(t *testing.T) {
	runScript(t, streamChecks, "java", "-cp", classPath, "JavaChecks.java")
}

// runScript also compares the checks that passed, since an asynchronous script
// can exit with status 0 halfway through.
func runScript(t *testing.T, checks []string, program string, args ...string) {
	t.Helper()
	t.Parallel()
	out, err := newTarget(t).run("", program, args...)
	if passed := strings.Fields(out); err != nil || !slices.Equal(passed, checks) {
		t.Fatalf("passed %v, want %v\n%v", passed, checks, err)
	}
}
