package cli

import (
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/repair"
)

var (
	connectionListing = listing{
		route: "connections", name: "name", perVHost: true,
		columns: "name vhost user state channels node client=client_properties.product label=client_properties.connection_name",
	}
	channelListing = listing{
		route: "channels", name: "name", perVHost: true,
		columns: "name vhost user consumers=consumer_count prefetch=prefetch_count unacked=messages_unacknowledged confirm",
	}
	consumerListing = listing{
		route: "consumers", name: "queue.name", perVHost: true,
		columns: "vhost=queue.vhost queue=queue.name tag=consumer_tag channel=channel_details.name acks=ack_required prefetch=prefetch_count active",
	}
)

func newConnectionsCommand() *cobra.Command {
	return connectionListing.group("connections", "List and close clients' connections",
		connectionListing.showCommand("Show all that is known of a connection"), newCloseCommand())
}

func newChannelsCommand() *cobra.Command {
	return channelListing.group("channels", "List channels", channelListing.showCommand("Show all that is known of a channel"))
}

func newConsumersCommand() *cobra.Command {
	return consumerListing.group("consumers", "List consumers")
}

type closing struct {
	all            bool
	ofUser, reason string
}

func newCloseCommand() *cobra.Command {
	var c closing
	cmd := remoteCommand("close [NAME]", "Close a connection, or all that the flags choose", cobra.MaximumNArgs(1), c.run)
	flags := cmd.Flags()
	flags.BoolVar(&c.all, "all", false, "every connection")
	flags.StringVar(&c.ofUser, "of-user", "", "every connection of this user")
	flags.StringP("vhost", "p", "", "with --all or --of-user, only those in this virtual host")
	flags.StringVar(&c.reason, "reason", "Closed by an operator", "what the client is told")
	cmd.MarkFlagsMutuallyExclusive("all", "of-user")
	return cmd
}

func (c *closing) run(r *remote, names []string) (err error) {
	many := c.all || c.ofUser != ""
	if many == (len(names) == 1) {
		return errors.New("give one of a connection's name, --of-user and --all")
	} else if many {
		if names, err = c.choose(r); err != nil {
			return err
		}
	}
	closed, progress := 0, r.newTicker()
	for _, name := range names {
		request := admin.Request{Method: http.MethodDelete, Path: []string{"connections", name}, Query: url.Values{"reason": {c.reason}}}
		_, err := r.client.Send(r.ctx, request)
		if many && admin.IsNotFound(err) {
			continue // It has closed by itself.
		} else if err != nil {
			return err
		}
		closed++
		progress.report("closed " + repair.Count(closed, "connection") + " so far")
	}
	return printResult(r, map[string]int{"closed": closed}, "closed "+repair.Count(closed, "connection"))
}

func (c *closing) choose(r *remote) (names []string, err error) {
	path := []string{"connections"}
	if r.Flags().Changed("vhost") {
		path = vhostRoute("connections", r.vhost())
	}
	open, err := admin.Get[[]record](r.ctx, r.client, path...)
	for _, connection := range slices.DeleteFunc(open, func(o record) bool { return !c.all && o.text("user") != c.ofUser }) {
		names = append(names, connection.text("name"))
	}
	return names, err
}
