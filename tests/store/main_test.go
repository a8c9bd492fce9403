package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tool runs warren store on one directory.
type tool struct {
	t     *testing.T
	dir   string
	input string
}

type output struct {
	t              *testing.T
	stdout, stderr string
}

func (w tool) run(code int, args ...string) output {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(node.Binary(w.t), append([]string{"store", "--data-dir", w.dir}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(w.input), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		w.t.Fatalf("%q: %v, want exit code %d\n%.2000s%s", args, err, code, &stdout, &stderr)
	}
	return output{w.t, stdout.String(), stderr.String()}
}

// says looks in both streams, and counts any run of spaces as one.
func (o output) says(parts ...string) {
	o.t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(o.stdout+o.stderr), " "), part) {
			o.t.Errorf("%q is not in:\n%.3000s%s", part, o.stdout, o.stderr)
		}
	}
}

func decoded[T any](o output) (value T) {
	o.t.Helper()
	must(o.t, json.Unmarshal([]byte(o.stdout), &value))
	return value
}

// files maps the paths under dir to their contents.
func files(t testing.TB, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var raw []byte
			raw, err = os.ReadFile(path)
			found[path] = string(raw)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // A running broker has just deleted it.
		}
		return err
	}))
	return found
}

// locate returns the queue's segment that holds a text, and its offset there.
func locate(t testing.TB, dir, text string) (string, int64) {
	t.Helper()
	for path, content := range files(t, filepath.Join(dir, "queues")) {
		if at := strings.Index(content, text); at >= 0 && filepath.Ext(path) == ".seg" {
			return path, int64(at)
		}
	}
	t.Fatalf("no segment holds %.40q", text)
	return "", 0
}

func overwrite(t testing.TB, path string, offset int64, raw []byte) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt(raw, offset)
	must(t, errors.Join(err, file.Close()))
}

// spoil flips the first byte of a stored text.
func spoil(t testing.TB, dir, text string) {
	t.Helper()
	path, at := locate(t, dir, text)
	overwrite(t, path, at, []byte{^text[0]})
}

func numbered(count, padding int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprintf("message %04d%s", i, strings.Repeat(".", padding)))
	}
	return bodies
}
