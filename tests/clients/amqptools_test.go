//go:build external

package clients

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestAMQPToolsCarryALargeBody(t *testing.T) {
	b, queue := newToolsQueue(t)
	var body strings.Builder
	for i := range 500_000 {
		fmt.Fprintln(&body, i)
	}
	b.tool(body.String(), "amqp-publish", "-r", queue, "--persistent")
	if got := b.tool("", "amqp-consume", "-q", queue, "--count=1", "cat"); got != body.String() {
		t.Fatalf("the %d bytes consumed differ from the %d published", len(got), body.Len())
	}
}

func TestAMQPToolsConsumeInOrderAndAck(t *testing.T) {
	b, queue := newToolsQueue(t)
	b.tool("a\nb\nc\nd\n", "amqp-publish", "-r", queue, "--line-buffered")
	if got := b.tool("", "amqp-consume", "-q", queue, "--prefetch-count=1", "--count=3", "cat"); got != "a\nb\nc\n" {
		t.Fatalf("consumed %q, want the first three lines", got)
	}
	if got := b.tool("", "amqp-get", "-q", queue); got != "d\n" {
		t.Fatalf("got %q, want the last line", got)
	}
	const emptyQueueStatus = 2
	var exit *exec.ExitError
	if _, err := b.run("", "amqp-get", "--url", b.url, "-q", queue); !errors.As(err, &exit) || exit.ExitCode() != emptyQueueStatus {
		t.Fatalf("get from an empty queue: %v, want exit status %d", err, emptyQueueStatus)
	}
}

func TestAMQPToolsRedeliverWhatACommandFailedOn(t *testing.T) {
	b, queue := newToolsQueue(t)
	b.tool("job", "amqp-publish", "-r", queue)
	if got := b.tool("", "amqp-consume", "-q", queue, "--count=1", "--", "sh", "-c", "cat; exit 1"); got != "job" {
		t.Fatalf("consumed %q, want job", got)
	}
	if got := b.tool("", "amqp-consume", "-q", queue, "--count=1", "cat"); got != "job" {
		t.Fatalf("consumed %q, want job again", got)
	}
}

func TestAMQPToolsReportAChannelError(t *testing.T) {
	b, queue := newToolsQueue(t)
	_, err := b.run("", "amqp-get", "--url", b.url, "-q", queue+"-missing")
	if want := "channel error 404, message: NOT_FOUND - no queue"; err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want %q", err, want)
	}
}

func newToolsQueue(t *testing.T) (target, string) {
	t.Helper()
	t.Parallel()
	b := newTarget(t)
	queue := strings.TrimSpace(b.tool("", "amqp-declare-queue", "--durable", "-q", b.prefix))
	t.Cleanup(func() { b.tool("", "amqp-delete-queue", "-q", queue) })
	return b, queue
}

// tool runs one of the amqp-tools programs, which must succeed.
func (b target) tool(input, program string, args ...string) string {
	b.t.Helper()
	out, err := b.run(input, program, append([]string{"--url", b.url}, args...)...)
	if err != nil {
		b.t.Fatal(err)
	}
	return out
}
