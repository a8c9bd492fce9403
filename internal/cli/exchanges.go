package cli

import (
	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
)

// defaultExchange is the API's name for the exchange that has none.
const defaultExchange = "amq.default"

var exchangeListing = listing{
	route: "exchanges", name: "name", perVHost: true,
	columns: "vhost name type durable auto-delete=auto_delete internal in/s=message_stats.publish_in_details.rate arguments",
}

func newExchangesCommand() *cobra.Command {
	var d declaration
	declare := remoteCommand("declare NAME", "Create an exchange, unless the same one exists", cobra.ExactArgs(1),
		func(r *remote, args []string) error {
			return admin.Put(r.ctx, r.client, d, "exchanges", r.vhost(), args[0])
		})
	declare.Flags().StringVar(&d.Type, "type", "direct", "direct, fanout, topic, headers, x-consistent-hash, x-delayed-message, x-local-random or x-message-deduplication")
	declare.Flags().BoolVar(&d.Internal, "internal", false, "only other exchanges may publish to it")
	return exchangeListing.group("exchanges", "List and change exchanges",
		exchangeListing.showCommand("Show all that is known of an exchange"), d.addFlags(declare),
		deleteCommand("exchanges", "Delete an exchange and its bindings", map[string]string{"if-unused": "refuse if it is the source of a binding"}))
}
