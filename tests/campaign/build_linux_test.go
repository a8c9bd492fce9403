//go:build external

package campaign

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/warrenmq/warren/tests/internal/node"
)

// patch replaces text that a source file has once. The compiler sees the result, and the file is not touched.
type patch struct{ file, old, new string }

var (
	faultyDisk   = patch{"internal/broker/broker.go", "options.FS = vfs.OS{}", "options.FS = faulty.Disk()"}
	faultyBinary = sync.OnceValues(func() (string, error) { return buildWith(faultyDisk) })

	clockCall     = regexp.MustCompile(`\btime\.(Now|Since|Until)\(`)
	packageClause = regexp.MustCompile(`(?m)^package \w+$`)
	// ownClock are the directories that keep the real one: the faulty package is built from some, and no node runs the rest.
	ownClock = []string{"internal/faulty", "internal/vfs", "internal/rabbitmq", "bench", "tests"}
)

// buildWith builds warren with the faulty clock, and patches.
func buildWith(patches ...patch) (string, error) {
	return node.Build(func(root, dir string) ([]string, error) {
		sources, err := readSources(root)
		if err != nil {
			return nil, err
		}
		for _, p := range patches {
			if count := strings.Count(sources[p.file], p.old); count != 1 {
				return nil, fmt.Errorf("%s has %q %d times, and a patch needs it once", p.file, p.old, count)
			}
			sources[p.file] = strings.Replace(sources[p.file], p.old, p.new, 1)
		}
		return writeOverlay(root, dir, sources)
	})
}

func readSources(root string) (map[string]string, error) {
	sources, tree := map[string]string{}, os.DirFS(root)
	return sources, fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() && (slices.Contains(ownClock, path) || len(path) > 1 && path[0] == '.') {
			return fs.SkipDir
		} else if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		text, err := fs.ReadFile(tree, path)
		if sources[path] = string(text); clockCall.Match(text) {
			sources[path] = clockCall.ReplaceAllString(sources[path], "faulty.$1(") + "\nvar _ time.Duration\n"
		}
		return err
	})
}

// writeOverlay returns the flags that have the compiler take the sources which use the faulty package.
func writeOverlay(root, dir string, sources map[string]string) ([]string, error) {
	var overlay struct{ Replace map[string]string }
	overlay.Replace = map[string]string{}
	for path, text := range sources {
		if !strings.Contains(text, "faulty.") {
			continue
		}
		// The import shares a line, so that a stack trace has the file's own line numbers.
		text = packageClause.ReplaceAllString(text, `$0; import "github.com/warrenmq/warren/internal/faulty"`)
		patched := filepath.Join(dir, strconv.Itoa(len(overlay.Replace))+".go")
		overlay.Replace[filepath.Join(root, path)] = patched
		if err := os.WriteFile(patched, []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	listing, err := json.Marshal(overlay)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "overlay.json")
	return []string{"-overlay", path}, os.WriteFile(path, listing, 0o600)
}
