package main

import (
	"encoding/json"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/bench"
)

func newBenchCommand() *cobra.Command {
	config := bench.DefaultConfig()
	var asJSON, quiet bool
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Put any AMQP 0-9-1 broker under load, check what it delivers, and measure it",
		Long: `Put any AMQP 0-9-1 broker under load, check what it delivers, and measure it.

A run fails if a message is refused, lost, repeated, reordered or changed. It
touches only queues whose names start with "warren-bench-".

The scenarios behind BENCHMARKS.md are a program of their own, warren-suite.`,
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
			if !quiet {
				config.Progress = cmd.ErrOrStderr()
			}
			result, err := bench.Run(ctx, config)
			if err != nil {
				return err
			}
			return printBench(cmd.OutOrStdout(), result, asJSON)
		},
	}
	cmd.Flags().SortFlags = false
	addBenchLoadFlags(cmd.Flags(), &config)
	addBenchMessageFlags(cmd.Flags(), &config)
	addBenchQueueFlags(cmd.Flags(), &config)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the results as JSON")
	cmd.Flags().BoolVar(&quiet, "quiet", false, "show no progress")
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
	flags.IntVar(&c.Groups, "groups", 0, "cycle messages through this many keys, and have the queue order by key")
	flags.DurationVar(&c.Dedup, "dedup", 0, "give each message a key of its own, and have the queue remember it for this long")
	flags.DurationVar(&c.Expiration, "expiration", 0, "each message's TTL; one that expires counts as lost")
	flags.DurationVar(&c.Delay, "delay", 0, "each message's x-delay header; order is then not checked")
}

func addBenchQueueFlags(flags *pflag.FlagSet, c *bench.Config) {
	flags.IntVar(&c.Queues, "queues", c.Queues, "queues to spread the load over")
	flags.StringVar(&c.QueueType, "queue-type", "", "classic, quorum or stream")
	flags.StringVar(&c.QueueMode, "queue-mode", "", "default or lazy")
	flags.StringToStringVar(&c.QueueArguments, "queue-arg", nil, "further queue arguments, as name=value")
	flags.StringVar(&c.Exchange, "exchange", "", "an existing exchange to publish through")
	flags.StringVar(&c.ExchangeType, "exchange-type", "", "direct, topic, fanout or x-delayed-message; declares an exchange unless --exchange is set")
	flags.StringVar(&c.Name, "name", "", `queues are warren-bench-NAME-0 and up (default: random for a flow, else "backlog")`)
	flags.Uint64Var(&c.FirstSequence, "first-sequence", 0, "continue an earlier fill or drain from this message number")
	flags.BoolVar(&c.Keep, "keep", false, "leave the emptied queues in place")
}

func printBench(w io.Writer, result *bench.Result, asJSON bool) error {
	if !asJSON {
		_, err := io.WriteString(w, result.String())
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}
