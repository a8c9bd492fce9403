package main

import (
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
)

func newServeCommand() *cobra.Command {
	var dir, listen, format, budget, profile string
	var options broker.Options
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the broker", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
			if format == "json" {
				logger = slog.New(slog.NewJSONHandler(os.Stderr, nil))
			}
			if profile != "" {
				file, err := os.Create(profile)
				if err == nil {
					err = pprof.StartCPUProfile(file)
				}
				if err != nil {
					return err
				}
				defer pprof.StopCPUProfile()
			}
			size, err := humanize.ParseBytes(budget)
			if err != nil {
				return err
			}
			hash, err := broker.HashPassword("", "guest")
			if err != nil {
				return err
			}
			options.Dir, options.Logger, options.Queues.PagerBudget = dir, logger, int64(size)
			options.LoopbackUsers, options.ConsumerTimeout = []string{"guest"}, 30*time.Minute
			options.FirstBoot = []meta.Entity{
				&meta.VHost{Name: "/"}, &meta.User{Name: "guest", PasswordHash: hash, Tags: []string{"administrator"}},
				&meta.Permission{VHost: "/", User: "guest", Configure: ".*", Write: ".*", Read: ".*"},
			}
			listener, err := net.Listen("tcp", listen)
			if err != nil {
				return err
			}
			b, err := broker.Open(options)
			if err != nil {
				return err
			}
			limits := amqp.DefaultOptions()
			limits.Logger, limits.Version = logger, version
			server := amqp.NewServer(b, limits)
			server.Serve(amqp.Listener{Listener: listener})
			logger.Info("listening", "protocol", "amqp", "address", listener.Addr().String())
			logger.Info("ready")
			<-ctx.Done()
			server.Shutdown()
			return b.Close()
		},
	}
	cmd.Flags().StringVar(&dir, "data-dir", "warren-data", "where messages and declarations are kept")
	cmd.Flags().StringVar(&listen, "amqp-listen", "127.0.0.1:5672", "address for AMQP clients")
	cmd.Flags().StringVar(&format, "log-format", "text", "text or json")
	cmd.Flags().StringVar(&budget, "pager-budget", "64MiB", "memory for reading queues' logs")
	cmd.Flags().StringVar(&profile, "cpu-profile", "", "write a CPU profile of the whole run to this file")
	cmd.Flags().DurationVar(&options.Queues.CompressAfter, "compress-after", 30*time.Second, "how long a segment stays unread before it is compressed")
	return cmd
}
