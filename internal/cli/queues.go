package cli

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
)

var queueListing = listing{
	route: "queues", name: "name", perVHost: true,
	columns: "vhost name type state ready=messages_ready unacked=messages_unacknowledged messages consumers " +
		"in/s=message_stats.publish_details.rate out/s=message_stats.deliver_get_details.rate node policy",
}

func newQueuesCommand() *cobra.Command {
	purge := remoteCommand("purge NAME", "Delete the messages that no consumer holds", cobra.ExactArgs(1),
		func(r *remote, args []string) error { return r.delete("queues", r.vhost(), args[0], "contents") })
	cmd := queueListing.group("queues", "List and change queues, and their replicas",
		queueListing.showCommand("Show all that is known of a queue"), newDeclareQueueCommand(), inVHost(purge), newReadersCommand(), newForgetReaderCommand(),
		deleteCommand("queues", "Delete a queue and its messages", map[string]string{
			"if-empty": "refuse if it has messages", "if-unused": "refuse if it has consumers",
		}))
	cmd.AddCommand(replicaCommands()...)
	return cmd
}

// declaration is the body that declares a queue or an exchange.
type declaration struct {
	Type       string `json:"type,omitempty"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Internal   bool   `json:"internal,omitempty"`
	Arguments  pairs  `json:"arguments"`
}

func (d *declaration) addFlags(cmd *cobra.Command) *cobra.Command {
	d.Arguments = pairs{}
	cmd.Flags().BoolVar(&d.Durable, "durable", true, "it survives a restart; --durable=false for one that does not")
	cmd.Flags().BoolVar(&d.AutoDelete, "auto-delete", false, "delete it once it is no longer used")
	addArgumentsFlag(cmd, d.Arguments)
	return inVHost(cmd)
}

func newDeclareQueueCommand() *cobra.Command {
	var d declaration
	var queueType string
	cmd := remoteCommand("declare NAME", "Create a queue, unless the same one exists", cobra.ExactArgs(1), func(r *remote, args []string) error {
		if queueType != "" {
			if err := d.Arguments.Set("x-queue-type=" + queueType); err != nil {
				return err
			}
		}
		return admin.Put(r.ctx, r.client, d, "queues", r.vhost(), args[0])
	})
	cmd.Flags().StringVar(&queueType, "type", "", "classic, quorum or stream; the virtual host has a default")
	return d.addFlags(cmd)
}

// deleteCommand has a flag for each condition, which is also its name in the query.
func deleteCommand(route, short string, conditions map[string]string) *cobra.Command {
	given := map[string]*bool{}
	cmd := remoteCommand("delete NAME", short, cobra.ExactArgs(1), func(r *remote, args []string) error {
		query := url.Values{}
		for name, holds := range given {
			query.Set(name, strconv.FormatBool(*holds))
		}
		_, err := r.client.Send(r.ctx, admin.Request{Method: http.MethodDelete, Path: []string{route, r.vhost(), args[0]}, Query: query})
		return err
	})
	for name, usage := range conditions {
		given[name] = cmd.Flags().Bool(name, false, usage)
	}
	return inVHost(cmd)
}
