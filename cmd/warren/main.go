// Command warren is a message broker that replaces RabbitMQ, and its tools.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/cli"
	"github.com/warrenmq/warren/internal/rabbitctl"
)

func main() {
	root := newRootCommand()
	switch name := filepath.Base(os.Args[0]); {
	case name == "rabbitmq-server":
		root.SetArgs(append([]string{"serve"}, os.Args[1:]...))
	case slices.Contains(rabbitctl.Programs, name):
		os.Exit(rabbitctl.Run(name, os.Args[1:], rabbitctl.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, cli.DialLocal))
	}
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "warren:", err)
		os.Exit(cli.ExitCode(err))
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "warren", Short: "A message broker that replaces RabbitMQ", Version: currentBuild().Version,
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(newServeCommand(), newDevClusterCommand(), newStoreCommand(), newBenchCommand(), newVersionCommand())
	root.AddCommand(cli.Commands()...)
	return root
}
