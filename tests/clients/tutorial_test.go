//go:build external

package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// The tutorial's commands run as they are written. Only the ports are others, by variables.
func TestTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/tutorial.md")
	if err != nil {
		t.Fatal(err)
	}
	dir, programs, amqpAddress := t.TempDir(), t.TempDir(), node.ReserveAddress(t)
	for name, program := range map[string]string{"warren": node.Binary(t), "python3": python} {
		if err := os.Symlink(program, filepath.Join(programs, name)); err != nil {
			t.Fatal(err)
		}
	}
	variables := append(os.Environ(), "PATH="+programs+":"+os.Getenv("PATH"), "AMQP_URL=amqp://guest:guest@"+amqpAddress+"/%2F",
		"WARREN_AMQP_LISTEN="+amqpAddress, "WARREN_HTTP_LISTEN="+node.ReserveAddress(t))
	shell := func(script string) *exec.Cmd {
		command := exec.CommandContext(t.Context(), "sh", "-ec", script)
		command.Dir, command.Env = dir, variables
		return command
	}
	var printed []byte
	blocks := regexp.MustCompile("(?s)(?:Save this as `(.*?)`.*?)?```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	for _, block := range blocks {
		switch file, language, text := block[1], block[2], block[3]; {
		case language == "python":
			err = os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600)
		case language == "text" && !strings.HasSuffix(string(printed), text):
			t.Fatalf("the tutorial shows\n%sand its commands print\n%s", text, printed)
		case text == "warren serve\n":
			server := shell("exec " + text)
			err = server.Start()
			t.Cleanup(func() { _ = server.Wait() })
			client.Eventually(t, "the broker to serve", func() bool { return shell("warren serve --probe").Run() == nil })
		case language == "sh":
			printed, err = shell(text).CombinedOutput()
		}
		if err != nil {
			t.Fatalf("%s: %v\n%s", block[3], err, printed)
		}
	}
	client.Equal(t, "the last lines", string(printed[max(0, len(printed)-len("easy is done\n")):]), "easy is done\n")
}
