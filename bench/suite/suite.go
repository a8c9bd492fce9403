// Package suite holds the repeatable scenarios behind BENCHMARKS.md. Each starts
// its own brokers, on loopback and in fresh directories, and removes them afterwards.
package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/bench"
)

// Options say what to run, and how large. Start from [DefaultOptions].
type Options struct {
	Executable string   // The warren binary.
	Dir        string   // Where data directories go: the disk under test.
	Scenarios  []string // Empty means all.
	// Workloads is a regular expression that picks among the workloads of the scenarios that have several.
	Workloads string
	// Peers is the brokers to compare with: any of [PeerNames], or the URL of one that is running.
	Peers []string

	Seed   uint64
	Scale  float64 // Multiplies message counts and run times.
	Rounds int     // How often a repeated measurement is taken.
	// Settle is how long disk use must hold still to count as final.
	Settle time.Duration

	// Document, if set, is a Markdown file whose marked tables are rewritten as each
	// scenario ends. The samples go to docs/benchmarks beside it.
	Document string
	// ProfileDir, if set, receives a CPU profile of Warren for each run of a workload.
	ProfileDir string
	Progress   io.Writer // May be nil.
}

// DefaultOptions returns the options that BENCHMARKS.md is measured with.
func DefaultOptions() Options {
	return Options{Dir: ".", Seed: 1, Scale: 1, Rounds: 3, Settle: 15 * time.Second}
}

type scenario struct {
	name, title string
	measure     func(context.Context, *session) error
}

var scenarios = []scenario{
	{"limits", "The machine's limits", limitsScenario},
	{"throughput", "One queue", throughputScenario},
	{"queues", "Many busy queues", busyQueuesScenario},
	{"shapes", "Other shapes of load", shapesScenario},
	{"replicated", "Three replicas", replicatedScenario},
	{"streams", "Streams on three nodes", streamsScenario},
	{"protocols", "AMQP 1.0 and the stream protocol", protocolsScenario},
	{"deepstream", "A deep stream", deepStreamScenario},
	{"history", "History and replay", historyScenario},
	{"work", "Order by key and deduplication", workScenario},
	{"deepwork", "Deep work queues", deepWorkScenario},
	{"latency", "Latency at equal loads", latencyScenario},
	{"scaling", "CPU as the cluster grows", scalingScenario},
	{"backlog", "A deep backlog", backlogScenario},
	{"holes", "A backlog with holes, or requeued whole", holesScenario},
	{"large", "Large bodies", largeScenario},
	{"memorycap", "A backlog ten times the memory", memoryCapScenario},
	{"cluster", "A cluster", clusterScenario},
	{"catchup", "Catch-up", catchUpScenario},
	{"syncbatch", "The size of a sync batch", syncBatchScenario},
	{"failover", "Failover", failoverScenario},
	{"busy", "A busy cluster", busyScenario},
	{"pinnedreplicas", "One unacked message, replicated", pinnedReplicasScenario},
	{"idlegroups", "Idle replicated queues", idleGroupsScenario},
	{"compression", "Compressing a cold backlog", compressionScenario},
	{"pinned", "One unacked message", pinnedScenario},
	{"features", "Time to live, priorities and delays", featuresScenario},
	{"idle", "Idle queues and connections", idleScenario},
	{"rebuild", "Rebuilding the index", rebuildScenario},
	{"polling", "Polling and browsing", pollingScenario},
	{"shovel", "Shovels", shovelScenario},
}

// Names lists the scenarios in the order in which they run.
func Names() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

// Run runs the scenarios. One that fails is left out of the report, and the rest still run.
func Run(ctx context.Context, options Options) (*Report, error) {
	report := &Report{}
	picked, err := options.validate()
	if err != nil {
		return report, err
	}
	peers, err := findPeers(ctx, options.Peers, options.Progress)
	if err != nil {
		return report, err
	}
	for _, scenario := range scenarios {
		if ctx.Err() != nil || len(options.Scenarios) > 0 && !slices.Contains(options.Scenarios, scenario.name) {
			continue
		}
		s := &session{Options: options, picked: picked}
		s.testbed = &testbed{executable: options.Executable, dir: options.Dir, peers: peers, announce: s.announce}
		if failure := s.run(ctx, scenario, report); failure != nil {
			s.announce("failed: " + failure.Error())
			err = errors.Join(err, fmt.Errorf("%s: %w", scenario.name, failure))
		}
	}
	return report, err
}

func (o *Options) validate() (picked *regexp.Regexp, err error) {
	for _, name := range o.Scenarios {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("unknown scenario %q: choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	if !(o.Scale > 0) || o.Rounds <= 0 || o.Settle <= 0 {
		return nil, errors.New("the scale, the rounds and the time to settle must be positive")
	}
	if o.Document != "" && o.Workloads+o.ProfileDir != "" {
		return nil, errors.New("a document takes whole scenarios that are not profiled")
	}
	if picked, err = regexp.Compile(o.Workloads); err != nil {
		return nil, fmt.Errorf("the pattern of workloads: %w", err)
	}
	if o.Document != "" {
		_, err = os.Stat(o.Document)
	} else if o.ProfileDir != "" {
		err = os.MkdirAll(o.ProfileDir, 0o755)
	}
	return picked, err
}

// session is what a scenario works with: the options, the brokers that it may start, and the section that it fills.
type session struct {
	Options
	picked  *regexp.Regexp
	testbed *testbed
	section *Section
	table   *Table // The section's first, which has no caption.
	placed  int    // How many sets of queues have been given a name.
}

func (s *session) run(ctx context.Context, scenario scenario, report *Report) error {
	s.section = &Section{
		Scenario: scenario.name, Title: scenario.title, Platform: runtime.GOOS + "/" + runtime.GOARCH, Cores: runtime.NumCPU(),
		Seed: s.Seed, Scale: s.Scale, Rounds: s.Rounds,
	}
	s.table = s.section.table("")
	started := time.Now()
	if err := scenario.measure(ctx, s); err != nil {
		return err
	}
	s.announce(fmt.Sprint("took ", time.Since(started).Round(time.Second)))
	s.section.Tables = slices.DeleteFunc(s.section.Tables, func(t *Table) bool { return len(t.Measurements) == 0 })
	if len(s.section.Tables) == 0 {
		return fmt.Errorf("no workload matches %q", s.Workloads)
	}
	report.Sections = append(report.Sections, s.section)
	if s.Document == "" {
		return nil
	}
	return writeSection(s.Document, s.section)
}

func (s *session) scaled(n uint64) uint64 { return max(uint64(float64(n)*s.Scale), 1) }

func (s *session) announce(step string) {
	if s.Progress != nil {
		_, _ = fmt.Fprintf(s.Progress, "%s: %s\n", s.section.Scenario, step)
	}
}

// config returns the settings that every scenario starts from.
func (s *session) config(bodyBytes int) bench.Config {
	c := bench.DefaultConfig()
	c.Seed, c.BodyBytes, c.Progress = s.Seed, bodyBytes, s.Progress
	return c
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
