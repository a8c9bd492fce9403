// Package cli has the warren commands that manage a broker through its HTTP API.
//
// Results go to standard output, as a table or as JSON, and progress goes to
// standard error. Text from the broker is escaped before a terminal sees it.
package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

// Commands returns the commands, to be added to a root.
func Commands() []*cobra.Command {
	commands := []*cobra.Command{
		newStatusCommand(), newHealthCommand(), newClusterCommand(), newNodesCommand(), newFeatureFlagsCommand(),
		newVHostsCommand(), newUsersCommand(), newPermissionsCommand(), newPoliciesCommand(), newParametersCommand(), newLimitsCommand(),
		newQueuesCommand(), newExchangesCommand(), newBindingsCommand(), newConnectionsCommand(), newChannelsCommand(), newConsumersCommand(),
		newShovelsCommand(), newFederationCommand(),
		newPublishCommand(), newGetCommand(), newMessagesCommand(), newDefinitionsCommand(), newBackupCommand(), newMigrateCommand(),
	}
	for _, cmd := range commands {
		addCompletion(cmd)
	}
	return commands
}

// ExitCode is 1 unless the error carries its own.
func ExitCode(err error) int {
	var coded interface{ ExitCode() int }
	if errors.As(err, &coded) {
		return coded.ExitCode()
	}
	return 1
}
