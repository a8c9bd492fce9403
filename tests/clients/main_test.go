//go:build external

package clients

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/tests/internal/node"
)

const (
	// patience bounds one run of a client, so that a hang fails with its output.
	patience = 2 * time.Minute
	// cleanUpTime is how long an interrupted client has to stop its children.
	cleanUpTime = 15 * time.Second
)

func TestMain(m *testing.M) { os.Exit(node.Main(m)) }

// target is a broker, and a prefix for names that no other test uses on it.
type target struct {
	t      *testing.T
	url    string
	prefix string
}

func newTarget(t *testing.T) target {
	t.Helper()
	address, _, _ := strings.Cut(os.Getenv("WARREN_TEST_URL"), ",")
	if address == "" {
		address = node.Start(t, node.Options{}).URL()
	}
	parsed, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	// Clients disagree on whether a bare slash means the vhost "/" or "".
	if parsed.Path == "" || parsed.Path == "/" {
		parsed.Path, parsed.RawPath = "//", "/%2F"
	}
	return target{t: t, url: parsed.String(), prefix: "clients-" + rand.Text()}
}

// run returns what a program prints. Its error holds the standard error.
func (b target) run(input, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "testdata"
	cmd.Env = append(cmd.Environ(), "AMQP_URL="+b.url, "NAME_PREFIX="+b.prefix)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = cleanUpTime
	out, err := cmd.Output()
	if err != nil {
		return string(out), fmt.Errorf("%s: %w\n%s", program, errors.Join(err, ctx.Err()), &stderr)
	}
	return string(out), nil
}
