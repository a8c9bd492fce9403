package cli

import "github.com/spf13/cobra"

func newNodesCommand() *cobra.Command {
	nodes := listing{route: "nodes", name: "name", columns: "name type running memory=mem_used memory-alarm=mem_alarm disk-free=disk_free disk-alarm=disk_free_alarm"}
	return nodes.group("nodes", "List the nodes, with their memory and disk", nodes.showCommand("Show all that is known of a node"))
}

func newFeatureFlagsCommand() *cobra.Command {
	return listing{route: "feature-flags", name: "name", columns: "name state"}.group("feature-flags", "List the RabbitMQ feature flags that tools may ask for")
}
