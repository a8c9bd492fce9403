package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/suite"
)

func newBenchCommand() *cobra.Command {
	config := bench.DefaultConfig()
	var output benchOutput
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Put any AMQP 0-9-1 broker under load, check what it delivers, and measure it",
		Long: `Put any AMQP 0-9-1 broker under load, check what it delivers, and measure it.

A run fails if a message is refused, lost, repeated, reordered or changed. It
touches only queues whose names start with "warren-bench-".`,
		Example: `  warren bench --size 1024 --duration 30s
  warren bench --in-flight 1 --queue-type quorum
  warren bench --mode fill --messages 10000000 && warren bench --mode drain`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if !cmd.Flags().Changed("ack-every") && config.Prefetch > 0 {
				config.AckEvery = min(config.AckEvery, (config.Prefetch+1)/2)
			}
			config.Progress = output.progress(cmd)
			result, err := bench.Run(ctx, config)
			if err != nil {
				return err
			}
			return printBench(cmd, output, result, result.String())
		},
	}
	cmd.Flags().SortFlags = false
	addBenchLoadFlags(cmd.Flags(), &config)
	addBenchMessageFlags(cmd.Flags(), &config)
	addBenchQueueFlags(cmd.Flags(), &config)
	output.addFlags(cmd.Flags())
	cmd.AddCommand(newBenchSuiteCommand())
	return cmd
}

func addBenchLoadFlags(flags *pflag.FlagSet, c *bench.Config) {
	flags.StringVar(&c.URL, "url", c.URL, "the broker; amqps takes ?cacertfile=, certfile=, keyfile= and server_name_indication=")
	flags.StringVar((*string)(&c.Mode), "mode", string(c.Mode), "flow (publish and consume), fill, or drain (with the fill's settings)")
	flags.DurationVar(&c.Duration, "duration", 0, "how long to publish (default 10s without --messages)")
	flags.Uint64Var(&c.Messages, "messages", 0, "how many messages to publish, or to drain")
	flags.IntVar(&c.Rate, "rate", 0, "messages per second to offer, with latency counted from when each was due")
	flags.IntVar(&c.Burst, "burst", 0, "with --rate, how many of a publisher's messages fall due together")
	flags.IntVar(&c.Publishers, "publishers", c.Publishers, "publishing connections")
	flags.IntVar(&c.Consumers, "consumers", c.Consumers, "consuming connections")
	flags.IntVar(&c.InFlight, "in-flight", c.InFlight, "unconfirmed messages per publisher; 0 turns confirms off")
	flags.IntVar(&c.Prefetch, "prefetch", c.Prefetch, "unacked deliveries per consumer and queue; 0 for no limit")
	flags.IntVar(&c.AckEvery, "ack-every", c.AckEvery, "deliveries per ack; unless set, at most half the prefetch")
	flags.DurationVar(&c.StallTimeout, "stall-timeout", c.StallTimeout, "fail when nothing has moved for this long")
	flags.IntVar(&c.BrokerPID, "pid", 0, "the broker's process, for CPU and memory (default: found by a loopback URL's port)")
}

func addBenchMessageFlags(flags *pflag.FlagSet, c *bench.Config) {
	flags.IntVar(&c.BodyBytes, "size", c.BodyBytes, "bytes per body, at least 16")
	flags.BoolVar(&c.JSONBodies, "json-bodies", false, "send JSON documents instead of incompressible bytes")
	flags.Uint64Var(&c.Seed, "seed", c.Seed, "seed of the bodies")
	flags.BoolVar(&c.Transient, "transient", false, "send transient instead of persistent messages")
	flags.IntVar(&c.Priorities, "priorities", 0, "cycle messages through this many priorities")
	flags.DurationVar(&c.Expiration, "expiration", 0, "each message's TTL; one that expires counts as lost")
	flags.DurationVar(&c.Delay, "delay", 0, "each message's x-delay header; order is then not checked")
}

func addBenchQueueFlags(flags *pflag.FlagSet, c *bench.Config) {
	flags.IntVar(&c.Queues, "queues", c.Queues, "queues to spread the load over")
	flags.StringVar(&c.QueueType, "queue-type", "", "classic or quorum")
	flags.StringVar(&c.QueueMode, "queue-mode", "", "default or lazy")
	flags.StringToStringVar(&c.QueueArguments, "queue-arg", nil, "further queue arguments, as name=value")
	flags.StringVar(&c.Exchange, "exchange", "", "an existing exchange to publish through")
	flags.StringVar(&c.ExchangeType, "exchange-type", "", "direct, topic, fanout or x-delayed-message; declares an exchange unless --exchange is set")
	flags.StringVar(&c.Name, "name", "", `queues are warren-bench-NAME-0 and up (default: random for a flow, else "backlog")`)
	flags.Uint64Var(&c.FirstSequence, "first-sequence", 0, "continue an earlier fill or drain from this message number")
	flags.BoolVar(&c.Keep, "keep", false, "leave the emptied queues in place")
}

func newBenchSuiteCommand() *cobra.Command {
	options := suite.DefaultOptions()
	var output benchOutput
	cmd := &cobra.Command{
		Use:   "suite [" + strings.Join(suite.Names(), "|") + "]...",
		Short: "Run the scenarios behind BENCHMARKS.md, each on brokers of its own",
		Example: `  warren bench suite --scale 0.05 --rounds 1
  warren bench suite --peers all --write BENCHMARKS.md
  warren bench suite throughput --workloads '^1 KiB' --peers amqp://127.0.0.1:5672`,
		ValidArgs: suite.Names(),
		RunE: func(cmd *cobra.Command, scenarios []string) (err error) {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if options.Executable, err = os.Executable(); err != nil {
				return err
			}
			options.Scenarios, options.Progress = scenarios, output.progress(cmd)
			report, err := suite.Run(ctx, options)
			if len(report.Sections) == 0 {
				return err
			}
			return errors.Join(err, printBench(cmd, output, report, report.Markdown()))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&options.Peers, "peers", nil, "brokers to compare with: RabbitMQ's queues ("+strings.Join(suite.PeerNames(), ", ")+"), which are installed and started, or a running broker's URL")
	flags.StringVar(&options.Workloads, "workloads", "", "run only the workloads whose names match this regular expression")
	flags.StringVar(&options.Document, "write", "", "replace each scenario's section in this Markdown file, with charts and samples in docs/charts beside it")
	flags.StringVar(&options.ProfileDir, "profile", "", "a directory for a CPU profile of Warren during each workload")
	flags.StringVar(&options.Dir, "dir", options.Dir, "where to put temporary data directories; needs about 21 GiB at scale 1")
	flags.Float64Var(&options.Scale, "scale", options.Scale, "multiplies message counts and run times")
	flags.IntVar(&options.Rounds, "rounds", options.Rounds, "how often to repeat a measurement")
	flags.DurationVar(&options.Settle, "settle", options.Settle, "how long disk use must hold still to count as final")
	flags.Uint64Var(&options.Seed, "seed", options.Seed, "seed of the bodies")
	output.addFlags(flags)
	return cmd
}

// benchOutput is the flags that say what the bench commands print.
type benchOutput struct{ json, quiet bool }

func (o *benchOutput) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.json, "json", false, "print the results as JSON")
	flags.BoolVar(&o.quiet, "quiet", false, "show no progress")
}

func (o *benchOutput) progress(cmd *cobra.Command) io.Writer {
	if o.quiet {
		return nil
	}
	return cmd.ErrOrStderr()
}

func printBench[R *bench.Result | *suite.Report](cmd *cobra.Command, output benchOutput, result R, text string) error {
	if !output.json {
		_, err := fmt.Fprint(cmd.OutOrStdout(), text)
		return err
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}
