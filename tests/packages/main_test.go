//go:build external && linux

package packages

import (
	"bytes"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const checkout = "../.."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns the output of a command that must succeed.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func contains(t *testing.T, what, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%s lacks %q:\n%s", what, want, text)
	}
}

// installed is a broker that runs from an installed binary.
type installed struct {
	t          *testing.T
	binary     string
	amqp, http string
	stop       func()
}

// serve runs a command line unchanged, but on ports of the test's.
func serve(t *testing.T, dir string, user *syscall.Credential, command ...string) installed {
	t.Helper()
	b := installed{t: t, binary: command[0], amqp: node.ReserveAddress(t), http: node.ReserveAddress(t)}
	var log bytes.Buffer
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = dir, &log
	cmd.Env = []string{"WARREN_AMQP_LISTEN=" + b.amqp, "WARREN_HTTP_LISTEN=" + b.http}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user, Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	b.stop = sync.OnceFunc(func() {
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
			t.Errorf("stopping warren: %v\n%s", err, &log)
		}
	})
	t.Cleanup(b.stop)
	client.Eventually(t, "the listeners", func() bool { return accepts(b.amqp) && accepts(b.http) })
	return b
}

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

func (b installed) dial() *client.Client { return client.Dial(b.t, "amqp://guest:guest@"+b.amqp+"/") }

// checkService uses AMQP, the command line and the UI, and leaves a message in the queue "kept".
func (b installed) checkService() {
	b.t.Helper()
	c := b.dial()
	c.Declare("kept", nil)
	c.Fill("kept", "first")
	c.Holds("kept", "first")
	c.Fill("kept", "second")
	contains(b.t, "warren queues", run(b.t, b.binary, "queues", "--url", "http://"+b.http), "kept")

	anonymous := client.API{T: b.t, URL: "http://" + b.http}
	page := string(anonymous.Expect(http.StatusOK, http.MethodGet, "/", nil))
	contains(b.t, "the UI's page", page, "Warren")
	assets := regexp.MustCompile(`(?:src|href)="(?:\./|/)?([^"]+\.(?:js|css))"`).FindAllStringSubmatch(page, -1)
	if len(assets) == 0 {
		b.t.Errorf("the UI's page names no script:\n%s", page)
	}
	for _, asset := range assets {
		if body := anonymous.Expect(http.StatusOK, http.MethodGet, "/"+asset[1], nil); len(body) == 0 || string(body) == page {
			b.t.Errorf("%s is not in the binary", asset[1])
		}
	}
}

func TestGoInstallFromAFreshClone(t *testing.T) {
	clone, bin := filepath.Join(t.TempDir(), "warren"), t.TempDir()
	run(t, "git", "clone", "--quiet", checkout, clone)
	t.Setenv("GOBIN", bin)
	// With the package's settings, the two builds share a cache.
	t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -trimpath")
	t.Setenv("CGO_ENABLED", "0")
	run(t, "go", "install", "-C", clone, "./cmd/warren")
	must(t, os.RemoveAll(clone))
	serve(t, t.TempDir(), nil, filepath.Join(bin, "warren"), "serve").checkService()
}
