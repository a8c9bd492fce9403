package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/server"
)

// supervisedFlag makes a node stop when its standard input closes.
const supervisedFlag = "stop-with-stdin"

func newServeCommand() *cobra.Command {
	sources := config.Sources{Flags: map[string]string{}}
	var checkOnly, probeOnly, supervised bool
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the broker", Args: cobra.NoArgs,
		Long: "Run the broker.\n\nA flag overrides its variable (WARREN_DATA_DIR for --data-dir), which overrides the configuration file.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			sources.Environment = os.Environ()
			cmd.Flags().Visit(func(f *pflag.Flag) { sources.Flags[f.Name] = f.Value.String() })
			settings, err := config.Load(sources)
			if err != nil {
				return err
			}
			if checkOnly {
				return checkSettings(cmd, settings)
			}
			if probeOnly {
				return server.Probe(settings)
			}
			return serve(settings, supervised)
		},
	}
	cmd.Flags().StringVar(&sources.Path, "config", "", "the `path` of a file in rabbitmq.conf's syntax, or a directory of *.conf files")
	cmd.Flags().BoolVar(&checkOnly, "check", false, "check the settings, print those in effect, and exit")
	cmd.Flags().BoolVar(&probeOnly, "probe", false, "serve nothing, and exit with 0 if the node with these settings takes clients")
	cmd.Flags().BoolVar(&supervised, supervisedFlag, false, "stop when standard input closes, as it does when the parent process ends")
	for _, flag := range config.Flags() {
		cmd.Flags().Var(&settingFlag{value: flag.Default, list: flag.List}, flag.Name, flag.Usage)
	}
	return cmd
}

// settingFlag holds a setting's text. A list's flag may be repeated, and then adds to it.
type settingFlag struct {
	value       string
	list, given bool
}

func (f *settingFlag) Set(value string) error {
	if f.list && f.given {
		value = f.value + "," + value
	}
	f.value, f.given = value, true
	return nil
}

func (f *settingFlag) String() string { return f.value }

func (*settingFlag) Type() string { return "string" }

func checkSettings(cmd *cobra.Command, settings *config.Config) error {
	for _, warning := range settings.Warnings {
		cmd.PrintErrln("warning:", warning)
	}
	if err := server.Check(settings); err != nil {
		return err
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), server.Describe(settings))
	return err
}

func serve(settings *config.Config, supervised bool) (err error) {
	logger := newServeLogger(settings)
	running := awaitStopSignal(logger)
	if supervised {
		running = awaitEndOfInput(running, logger)
	}
	for _, file := range settings.Files {
		logger.Info("read the configuration", "file", file)
	}
	for _, warning := range settings.Warnings {
		logger.Warn(warning)
	}
	if settings.CPUProfile != "" {
		finish, failure := startProfile(settings.CPUProfile)
		if failure != nil {
			return fmt.Errorf("starting the CPU profile: %w", failure)
		}
		defer func() { err = errors.Join(err, finish()) }()
	}
	node, err := server.Start(running, settings, currentBuild().Version, logger)
	if errors.Is(err, context.Canceled) {
		return nil // It was stopped while it waited for its cluster.
	} else if err != nil {
		return err
	}
	select {
	case <-running.Done():
	case <-node.LeftCluster():
		reason := node.ClusterErr()
		if !errors.Is(reason, cluster.ErrRemoved) {
			return errors.Join(reason, node.Stop())
		}
		logger.Warn("stopping", "reason", reason)
	}
	return node.Stop()
}

func newServeLogger(settings *config.Config) *slog.Logger {
	options := &slog.HandlerOptions{Level: settings.LogLevel}
	if settings.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// awaitStopSignal returns a context that the first signal ends. The second ends the process.
func awaitStopSignal(logger *slog.Logger) context.Context {
	signals := make(chan os.Signal, 2)
	running, stop := context.WithCancel(context.Background())
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		logger.Info("stopping", "signal", (<-signals).String())
		stop()
		logger.Warn("exiting at once", "signal", (<-signals).String())
		os.Exit(1)
	}()
	return running
}

// awaitEndOfInput returns a context that also ends when standard input does.
func awaitEndOfInput(parent context.Context, logger *slog.Logger) context.Context {
	signal.Ignore(syscall.SIGPIPE) // The log's reader may have gone too, and the stop should still be clean.
	running, stop := context.WithCancel(parent)
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin) // An error ends the input as well.
		if parent.Err() == nil {
			logger.Info("stopping", "reason", "standard input has closed")
		}
	}()
	return running
}

func startProfile(path string) (finish func() error, err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err = pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
