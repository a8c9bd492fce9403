//go:build external && linux

package protocols

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
)

// runScripts runs the clients that are not Go's. Each prints its checks as they pass, since an asynchronous script can exit with status 0 halfway through.
func runScripts(t *testing.T, on endpoints) {
	for name, script := range map[string]struct{ command, checks string }{
		"Proton": {"/usr/bin/python3 -Bu proton_checks.py", "types outcomes small_window request_reply transactions heartbeats"},
		"rhea":   {"node rhea.mjs", "types many drain anonymous"},
		"stream": {"node stream.mjs", "confirms sub_entries deduplication offsets filter super_stream"},
	} {
		t.Run(name, func(t *testing.T) {
			b, words := newTarget(t, on, on), strings.Fields(script.command)
			var stderr bytes.Buffer
			cmd := exec.CommandContext(b.ctx, words[0], words[1:]...)
			cmd.Dir, cmd.Stderr = "testdata", &stderr
			cmd.Env = append(cmd.Environ(), "AMQP_ADDRESS="+on.amqp, "STREAM_ADDRESS="+on.stream, "QUEUE="+b.declare("quorum", nil))
			out, err := cmd.Output()
			if passed := strings.Join(strings.Fields(string(out)), " "); err != nil || passed != script.checks {
				t.Errorf("passed %q, want %q: %v\n%s", passed, script.checks, err, &stderr)
			}
		})
	}
}
