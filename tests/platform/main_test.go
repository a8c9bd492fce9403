package platform

import (
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) { os.Exit(node.Main(m)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// outcome runs a command, and returns its standard output and its exit code.
func outcome(t *testing.T, cmd *exec.Cmd) (string, int) {
	t.Helper()
	output, err := cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		t.Logf("%v: %s", cmd.Args, exit.Stderr)
		return string(output), exit.ExitCode()
	}
	must(t, err)
	return string(output), 0
}

// beside runs the binary under a name, as an operator on the node does: with no address and no password.
func beside(t *testing.T, n *node.Node, name string, args ...string) (string, int) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the control socket")
	}
	return outcome(t, &exec.Cmd{Path: node.Binary(t), Args: append([]string{name}, args...), Env: []string{"WARREN_DATA_DIR=" + n.DataDir()}})
}

// fetch returns 0 if nothing answers.
func fetch(address string) (status int, body string) {
	response, err := (&http.Client{Timeout: client.Patience}).Get(address)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	content, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(content)
}

func statusOf(address string) int {
	status, _ := fetch(address)
	return status
}
