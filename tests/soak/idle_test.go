//go:build external

package soak

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/warrenmq/warren/tests/internal/node"
)

const (
	// idlePatience covers a queue's 30 s before it sleeps, and the Go runtime's slow return of memory.
	idlePatience = 3 * time.Minute
	// quietTime is longer than a replicated queue's Raft runs on after its last entry.
	quietTime     = 3 * time.Second
	probeInterval = 500 * time.Millisecond
)

// limits names each figure, and says how far above its idle level it may end.
var limits = [figureCount]struct {
	name      string
	tolerance int
	details   func(reading) tally
}{
	goroutines:   {"goroutines", 0, func(r reading) tally { return r.stacks }},
	descriptors:  {"descriptors", 0, func(r reading) tally { return r.targets }},
	dataMappings: {"mappings of data files", 0, nil},
	// The Go runtime keeps its threads, each with a stack and a guard, and the address space of its largest heap.
	allMappings: {"mappings in all", 64, nil},
	// The metadata's Raft log is in memory, and is cut to 4,096 entries when it has twice that.
	heapKiB: {"live heap, KiB", 3 << 10, func(r reading) tally { return r.heap }},
	// The runtime keeps the room for the heap to double, and its records of the largest one.
	anonymousKiB: {"anonymous memory, KiB", 16 << 10, nil},
	queueFiles:   {"queues' files and directories", 0, func(r reading) tally { return r.files }},
	queueKiB:     {"queues' files, KiB", 64, func(r reading) tally { return r.files }},
	// Each of the three logs and its mirror fills a segment before it starts the next, and one's checkpoints hold that Raft log twice.
	stateKiB: {"metadata and Raft state, KiB", 2 * (3*segmentBytes>>10 + 3<<10), func(r reading) tally { return r.files }},
}

// gauge follows one node.
type gauge struct {
	member        *node.Member
	before, after reading
	peak          [figureCount]int
}

type gauges struct {
	t     *testing.T
	nodes []*gauge
}

func newGauges(t *testing.T, members []*node.Member) *gauges {
	gs := &gauges{t: t}
	for _, m := range members {
		gs.nodes = append(gs.nodes, &gauge{member: m})
	}
	return gs
}

// takeIdleLevel waits until no node holds a queue's file, and no count has fallen for quietTime.
func (gs *gauges) takeIdleLevel() {
	began := time.Now()
	for changed := began; time.Since(changed) < quietTime; time.Sleep(probeInterval) {
		for _, g := range gs.nodes {
			now := probe(gs.t, g.member, false)
			if now.holdsQueues || g.before.stacks == nil || g.before.countsMoreThan(now) {
				g.before, changed = now, time.Now()
			}
			if time.Since(began) > idlePatience && now.holdsQueues {
				gs.t.Fatalf("%s did not go idle after the warm-up, and has %d data mappings and these descriptors:\n%s",
					g.member.Name, now.figures[dataMappings], now.targets.growthSince(nil))
			}
		}
	}
	gs.t.Logf("idle %v after the warm-up", time.Since(began).Round(time.Second))
	for _, g := range gs.nodes {
		collected := probe(gs.t, g.member, true)
		g.before.heap, g.before.figures[heapKiB], g.before.figures[anonymousKiB] = collected.heap, collected.figures[heapKiB], collected.figures[anonymousKiB]
	}
}

func (r reading) countsMoreThan(other reading) bool {
	return r.holdsQueues || slices.ContainsFunc([]figure{goroutines, descriptors, queueFiles, queueKiB}, func(f figure) bool { return r.figures[f] > other.figures[f] })
}

// watchPeaks samples the nodes until stop is called.
func (gs *gauges) watchPeaks() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-time.After(min(*duration/4, 5*time.Second) + probeInterval):
			}
			for _, g := range gs.nodes {
				for f, value := range probe(gs.t, g.member, false).figures {
					g.peak[f] = max(g.peak[f], value)
				}
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

// awaitIdleLevel waits for each node to be within every limit at once, and explains any that is not.
func (gs *gauges) awaitIdleLevel() {
	began := time.Now()
	for _, g := range gs.nodes {
		for g.after = probe(gs.t, g.member, true); len(g.excesses()) > 0 && time.Since(began) < idlePatience; g.after = probe(gs.t, g.member, true) {
			time.Sleep(2 * probeInterval)
		}
	}
	gs.t.Logf("before / peak / after, %v after the last client left:\n%s", time.Since(began).Round(time.Second), gs.table())
	for _, g := range gs.nodes {
		for _, f := range g.excesses() {
			limit, details := limits[f], ""
			if limit.details != nil {
				details = limit.details(g.after).growthSince(limit.details(g.before))
			}
			gs.t.Errorf("%s: %s went from %d to %d\n%s", g.member.Name, limit.name, g.before.figures[f], g.after.figures[f], details)
		}
		if *duration >= longSoak {
			gs.t.Logf("%s: where the heap grew, in KiB by sampling:\n%s", g.member.Name, g.after.heap.growthSince(g.before.heap))
		}
	}
}

func (g *gauge) excesses() (over []figure) {
	for f := range figureCount {
		if g.after.figures[f] > g.before.figures[f]+limits[f].tolerance {
			over = append(over, f)
		}
	}
	return over
}

func (gs *gauges) table() string {
	var text strings.Builder
	text.WriteString("node")
	for _, g := range gs.nodes {
		text.WriteString("\t" + g.member.Name)
	}
	text.WriteString("\tmay rise by\n")
	for f, limit := range limits {
		text.WriteString(limit.name)
		for _, g := range gs.nodes {
			fmt.Fprintf(&text, "\t%d / %d / %d", g.before.figures[f], g.peak[f], g.after.figures[f])
		}
		fmt.Fprintf(&text, "\t%d\n", limit.tolerance)
	}
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	_, _ = columns.Write([]byte(text.String())) // A strings.Builder does not fail.
	_ = columns.Flush()
	return aligned.String()
}
