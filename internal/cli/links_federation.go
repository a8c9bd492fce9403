package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

func newFederationCommand() *cobra.Command {
	const upstream, set = linkComponent(definitions.Upstream), linkComponent(definitions.UpstreamSet)
	upstreams := upstream.listing("uri=value.uri exchange=value.exchange queue=value.queue").group("upstreams", "List and change upstreams",
		upstream.setCommand("Create or replace an upstream",
			linkKey{"uri", "the upstream broker"},
			linkKey{"exchange", "its exchange, if that has another name than the federated one"},
			linkKey{"queue", "its queue, if that has another name than the federated one"},
			linkKey{"ack-mode", "on-confirm (the default), on-publish or no-ack; each waits for confirms"}),
		upstream.deleteCommand("Delete an upstream, and stop its links"))
	sets := set.listing("members=value").group("sets", "List and change upstream sets",
		inVHost(remoteCommand("set NAME UPSTREAM...", "Create or replace an upstream set", cobra.MinimumNArgs(2), putUpstreamSet)),
		set.deleteCommand("Delete an upstream set"))
	restart := remoteCommand("restart NAME", "Make the links of an exchange or a queue connect again now, and start their upstreams if they were restored stopped", cobra.ExactArgs(1), restartFederation)
	restart.Flags().String("upstream", "", "only its link to this upstream")
	return listing{route: "federation-links", name: "name", perVHost: true,
		columns: "vhost type name upstream state=status node forwarded rate=forwarded_details.rate error"}.
		group("federation", "List federation links, and change their upstreams", upstreams, sets, inVHost(restart))
}

func putUpstreamSet(r *remote, args []string) error {
	var members []map[string]string
	for _, upstream := range args[1:] {
		members = append(members, map[string]string{"upstream": upstream})
	}
	return putLink(r, definitions.UpstreamSet, args[0], members)
}

func restartFederation(r *remote, args []string) error {
	links, err := admin.Get[[]admin.FederationLink](r.ctx, r.client, "federation-links", r.vhost())
	if err != nil {
		return err
	}
	upstream, restarted := flagText(r.Command, "upstream"), false
	for _, l := range links {
		if string(l.Name) != args[0] || upstream != "" && string(l.Upstream) != upstream {
			continue
		}
		if err = r.delete("federation-links", "vhost", r.vhost(), l.ID, l.Node, "restart"); err != nil {
			return err
		}
		restarted = true
	}
	if !restarted {
		return fmt.Errorf("%q has no such federation link in vhost %q", args[0], r.vhost())
	}
	return nil
}
