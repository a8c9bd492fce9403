//go:build external

package soak

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
)

// figure is one thing that is measured of a node.
type figure int

const (
	goroutines figure = iota
	descriptors
	dataMappings
	allMappings
	heapKiB
	anonymousKiB
	queueFiles
	queueKiB
	stateKiB
	figureCount
)

// reading is a node's figures, and the details that explain a rise.
type reading struct {
	figures [figureCount]int
	// holdsQueues says that some queue's file is open, mapped or kept for reuse.
	holdsQueues bool
	// These count goroutines by stack, heap KiB by stack, descriptors by target, and KiB by file.
	stacks, heap, targets, files tally
}

// probe reads a node's figures. It collects garbage first if asked, and otherwise disturbs nothing.
func probe(t testing.TB, m *node.Member, collect bool) (r reading) {
	// The tests' own idle HTTP connections would count. The one that reads the profiles always does.
	http.DefaultClient.CloseIdleConnections()
	api := m.API()
	if api.T = t; collect {
		api.Succeed(http.MethodGet, "/debug/pprof/heap?gc=1", nil) // A sync.Pool empties in two collections.
		profile := string(api.Succeed(http.MethodGet, "/debug/pprof/heap?gc=1&debug=1", nil))
		r.figures[heapKiB], r.heap = numberAfter(t, profile, "# HeapAlloc =")>>10, parseProfile(profile, heapKiBOf)
	} else {
		r.figures[heapKiB] = numberAfter(t, string(api.Succeed(http.MethodGet, "/metrics", nil)), "\ngo_memstats_heap_alloc_bytes") >> 10
	}
	profile := string(api.Succeed(http.MethodGet, "/debug/pprof/goroutine?debug=1", nil))
	r.figures[goroutines], r.stacks = numberAfter(t, profile, "goroutine profile: total"), parseProfile(profile, goroutinesOf)
	process := fmt.Sprint("/proc/", m.Pid())
	r.figures[anonymousKiB] = numberAfter(t, readFile(t, process+"/status"), "RssAnon:")
	r.countDescriptors(t, process, m.DataDir())
	r.countMappings(readFile(t, process+"/maps"), m.DataDir())
	r.countFiles(m.DataDir())
	return r
}

func (r *reading) countDescriptors(t testing.TB, process, dataDir string) {
	entries, err := os.ReadDir(process + "/fd")
	if err != nil {
		t.Fatal(err)
	}
	r.figures[descriptors], r.targets = len(entries), tally{}
	for _, entry := range entries {
		target, _ := os.Readlink(filepath.Join(process, "fd", entry.Name())) // It may have closed since.
		if path, isData := strings.CutPrefix(target, dataDir+"/"); isData {
			target, r.holdsQueues = filepath.Dir(path), r.holdsQueues || isQueueData(path)
		}
		kind, _, _ := strings.Cut(target, ":")
		r.targets[kind]++
	}
}

func (r *reading) countMappings(maps, dataDir string) {
	r.figures[allMappings], r.figures[dataMappings] = strings.Count(maps, "\n"), strings.Count(maps, dataDir)
	r.holdsQueues = r.holdsQueues || r.figures[dataMappings] > 0
}

func (r *reading) countFiles(dataDir string) {
	r.files = tally{}
	_ = fs.WalkDir(os.DirFS(dataDir), ".", func(path string, entry fs.DirEntry, _ error) error { // Files go while they are listed.
		if !strings.Contains(path, "/") {
			return nil
		}
		size := 0
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			size = int(info.Size()+1023) >> 10
		}
		if r.files[path] = max(size, 1); isQueueData(path) {
			r.holdsQueues = r.holdsQueues || strings.HasPrefix(path, "pool/")
			r.figures[queueFiles]++
			r.figures[queueKiB] += size
		} else {
			r.figures[stateKiB] += size
		}
		return nil
	})
}

// isQueueData is false for the three logs of the node's own state, and for its lock and its space reserve.
func isQueueData(path string) bool {
	top, _, _ := strings.Cut(path, "/")
	return !slices.Contains([]string{"metadata", "cluster", "replicas", "peers", "witness", "lock"}, top) && !strings.Contains(path, "reserve")
}

// isEstablished reports whether the kernel has an open TCP connection from one loopback address to another.
func isEstablished(t testing.TB, from, to net.Addr) bool {
	loopback := binary.NativeEndian.Uint32([]byte{127, 0, 0, 1})
	row := fmt.Sprintf("%08X:%04X %08X:%04X 01 ", loopback, from.(*net.TCPAddr).Port, loopback, to.(*net.TCPAddr).Port)
	return strings.Contains(readFile(t, "/proc/self/net/tcp"), row)
}

func readFile(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func numberAfter(t testing.TB, text, label string) int {
	_, rest, _ := strings.Cut(text, label)
	line, _, _ := strings.Cut(rest, "\n")
	number, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(line, "kB")), 64)
	if err != nil {
		t.Fatalf("no number after %q: %v", label, err)
	}
	return int(number)
}
