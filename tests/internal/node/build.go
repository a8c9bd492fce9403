package node

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	building  sync.Mutex
	buildDirs []string

	buildOnce = sync.OnceValues(build)
)

// Main runs a package's tests and then removes the binary built for them. Call
// it from TestMain, and exit with what it returns.
func Main(m *testing.M) int {
	code := m.Run()
	for _, dir := range buildDirs {
		_ = os.RemoveAll(dir)
	}
	return code
}

// Binary returns the path of the warren program, built once per test binary.
// WARREN_TEST_BINARY names one to use instead.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func build() (string, error) {
	if path := os.Getenv("WARREN_TEST_BINARY"); path != "" {
		return path, nil
	}
	return Build(func(string, string) ([]string, error) { return nil, nil })
}

// Build compiles the program, with the race detector if the tests have it, and returns its path.
// Prepare is given the module's root and a directory for its own files, and returns more flags.
func Build(prepare func(root, dir string) ([]string, error)) (string, error) {
	building.Lock()
	defer building.Unlock()
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	dependOnSources(root)
	dir, err := os.MkdirTemp("", "warren-build-")
	if err != nil {
		return "", err
	}
	buildDirs = append(buildDirs, dir)
	flags, err := prepare(root, dir)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "warren")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	cmd := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-w", fmt.Sprintf("-race=%t", raceEnabled()), "-o", path}, flags, []string{"./cmd/warren"})...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build warren: %w\n%s", err, out)
	}
	return path, nil
}

// dependOnSources lists every source directory. The tests do not import the
// broker, so go test would otherwise replay a cached pass after it changed.
func dependOnSources(root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil
	})
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
