// Package suite holds the repeatable scenarios behind BENCHMARKS.md. Each starts
// its own Warren, on loopback and in a fresh directory, and removes it afterwards.
package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/bench"
)

// Options say what to run, and how large. Start from [DefaultOptions].
type Options struct {
	Executable  string   `json:"-"` // The warren binary.
	Dir         string   `json:"-"` // Where data directories go: the disk under test.
	PeerURL     string   `json:"-"` // A RabbitMQ to compare with, if any.
	PeerCluster []string `json:"-"` // The nodes of a RabbitMQ cluster, if any.
	// PeerMirrored is the nodes of a RabbitMQ 3 cluster that mirrors the suite's queues by policy, if any.
	PeerMirrored []string `json:"-"`
	// PeerAPI is the management URL of PeerURL's broker, and PeerFarURL a second RabbitMQ for its shovel to reach, if any.
	PeerAPI    string   `json:"-"`
	PeerFarURL string   `json:"-"`
	Scenarios  []string `json:"-"` // Empty means all.

	Seed   uint64  `json:"seed"`
	Scale  float64 `json:"scale"`  // Multiplies message counts and run times.
	Rounds int     `json:"rounds"` // How often a repeated measurement is taken.
	// Settle is how long disk use must hold still to count as final.
	Settle time.Duration `json:"settle_ns"`

	Progress io.Writer `json:"-"` // May be nil.
}

// DefaultOptions returns the options that BENCHMARKS.md is measured with.
func DefaultOptions() Options {
	return Options{Dir: ".", Seed: 1, Scale: 1, Rounds: 5, Settle: 15 * time.Second}
}

type scenario struct {
	name    string
	measure func(*session, context.Context) error
}

var scenarios = []scenario{
	{"throughput", (*session).throughput},
	{"cluster", (*session).cluster},
	{"backlog", (*session).backlog},
	{"paging", (*session).paging},
	{"compression", (*session).compression},
	{"pinned", (*session).pinned},
	{"features", (*session).features},
	{"topics", (*session).topics},
	{"idle", (*session).idle},
	{"rebuild", (*session).rebuild},
	{"polling", (*session).polling},
	{"replicated", (*session).replicated},
	{"catchup", (*session).catchUp},
	{"syncbatch", (*session).syncBatch},
	{"failover", (*session).failover},
	{"busy", (*session).busy},
	{"idlegroups", (*session).idleGroups},
	{"pinnedreplicas", (*session).pinnedReplicas},
	{"shovel", (*session).shovel},
}

// Names lists the scenarios in the order in which they run.
func Names() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

// Run runs the scenarios. If one fails, the report has those before it.
func Run(ctx context.Context, options Options) (*Report, error) {
	report := &Report{Options: options, Platform: runtime.GOOS + "/" + runtime.GOARCH, Cores: runtime.NumCPU()}
	if err := options.validate(); err != nil {
		return report, err
	}
	for _, scenario := range scenarios {
		if len(options.Scenarios) > 0 && !slices.Contains(options.Scenarios, scenario.name) {
			continue
		}
		s := &session{Options: options, table: &Table{Scenario: scenario.name}}
		if err := scenario.measure(s, ctx); err != nil {
			return report, fmt.Errorf("%s: %w", scenario.name, err)
		}
		report.Tables = append(report.Tables, s.table)
	}
	return report, nil
}

func (o *Options) validate() error {
	for _, name := range o.Scenarios {
		if !slices.Contains(Names(), name) {
			return fmt.Errorf("unknown scenario %q: choose from %s", name, strings.Join(Names(), ", "))
		}
	}
	if (o.PeerAPI != "" || o.PeerFarURL != "") && (o.PeerURL == "" || o.PeerAPI == "" || o.PeerFarURL == "") {
		return errors.New("a peer's shovel needs all of the peer's URL, its API and the far broker's URL")
	}
	if o.Scale > 0 && o.Rounds > 0 && o.Settle > 0 {
		return nil
	}
	return errors.New("the scale, the rounds and the time to settle must be positive")
}

// session is one scenario under way.
type session struct {
	Options
	table *Table
}

func (s *session) scaled(n uint64) uint64 { return max(uint64(float64(n)*s.Scale), 1) }

func (s *session) announce(step string) {
	if s.Progress != nil {
		_, _ = fmt.Fprintf(s.Progress, "%s: %s\n", s.table.Scenario, step)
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
