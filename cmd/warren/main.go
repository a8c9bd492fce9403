// Command warren is a message broker for AMQP 0-9-1 clients, and its tools.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/cli"
)

func main() {
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "warren:", err)
		os.Exit(cli.ExitCode(err))
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "warren", Short: "A message broker that replaces RabbitMQ for AMQP 0-9-1 clients", Version: currentBuild().Version,
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(newServeCommand(), newDevClusterCommand(), newStoreCommand(), newBenchCommand(), newVersionCommand())
	root.AddCommand(cli.Commands()...)
	return root
}
