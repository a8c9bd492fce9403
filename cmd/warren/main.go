// Command warren is a message broker for AMQP 0-9-1 clients, and its tools.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

const version = "0.1.0"

func main() {
	root := &cobra.Command{
		Use: "warren", Short: "A message broker that replaces RabbitMQ for AMQP 0-9-1 clients", Version: version,
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(newServeCommand(), newDevClusterCommand(), newStoreCommand(), newBenchCommand())
	root.AddCommand(newAdminCommands()...)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "warren:", err)
		os.Exit(exitCode(err))
	}
}

// exitCode is 1 unless the error carries its own.
func exitCode(err error) int {
	var coded interface{ ExitCode() int }
	if errors.As(err, &coded) {
		return coded.ExitCode()
	}
	return 1
}
