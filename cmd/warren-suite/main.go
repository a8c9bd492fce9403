// Command warren-suite runs the scenarios behind BENCHMARKS.md.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/bench/suite"
)

func main() {
	if err := newCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "warren-suite:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	options := suite.DefaultOptions()
	var asJSON, quiet bool
	cmd := &cobra.Command{
		Use:   "warren-suite [" + strings.Join(suite.Names(), "|") + "]...",
		Short: "Run the scenarios behind BENCHMARKS.md, each on brokers of its own",
		Example: `  warren-suite --scale 0.05 --rounds 1
  warren-suite --peers all --write BENCHMARKS.md
  warren-suite throughput --workloads '^1 KiB' --peers amqp://127.0.0.1:5672`,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, scenarios []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			broker, err := findBroker(options.Executable)
			if err != nil {
				return fmt.Errorf("%w: build both programs with `go build -o . ./cmd/...`, or set --warren", err)
			}
			options.Executable = broker
			options.Scenarios = scenarios
			if !quiet {
				options.Progress = cmd.ErrOrStderr()
			}
			report, err := suite.Run(ctx, options)
			if len(report.Sections) == 0 {
				return err
			}
			return errors.Join(err, printReport(cmd.OutOrStdout(), report, asJSON))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addOptionFlags(flags, &options)
	flags.BoolVar(&asJSON, "json", false, "print the results as JSON")
	flags.BoolVar(&quiet, "quiet", false, "show no progress")
	return cmd
}

func addOptionFlags(flags *pflag.FlagSet, options *suite.Options) {
	flags.StringVar(&options.Executable, "warren", "", "the broker to measure (default: warren, beside this program)")
	flags.StringSliceVar(&options.Peers, "peers", nil, "brokers to compare with: RabbitMQ's queues ("+strings.Join(suite.PeerNames(), ", ")+"), which are installed and started, or a running broker's URL")
	flags.StringVar(&options.Workloads, "workloads", "", "run only the workloads whose names match this regular expression")
	flags.StringVar(&options.Document, "write", "", "rewrite the marked tables in this Markdown file, and put the samples in docs/benchmarks beside it")
	flags.StringVar(&options.ProfileDir, "profile", "", "a directory for a CPU profile of Warren during each workload")
	flags.StringVar(&options.Dir, "dir", options.Dir, "where to put temporary data directories; needs about 21 GiB at scale 1")
	flags.Float64Var(&options.Scale, "scale", options.Scale, "multiplies message counts and run times")
	flags.IntVar(&options.Rounds, "rounds", options.Rounds, "how often to repeat a measurement")
	flags.DurationVar(&options.Settle, "settle", options.Settle, "how long disk use must hold still to count as final")
	flags.Uint64Var(&options.Seed, "seed", options.Seed, "seed of the bodies")
}

// findBroker returns the path of the program that was named or, if none was, of the warren beside this one.
func findBroker(named string) (string, error) {
	if named != "" {
		return exec.LookPath(named)
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	return exec.LookPath(filepath.Join(filepath.Dir(self), "warren"))
}

func printReport(w io.Writer, report *suite.Report, asJSON bool) error {
	if !asJSON {
		_, err := io.WriteString(w, report.Markdown())
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
