package cli

import (
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

func newVHostsCommand() *cobra.Command {
	return remoteGroup("vhosts", "List and change virtual hosts", listVHosts, newSetVHostCommand(),
		remoteCommand("delete NAME", "Delete a virtual host, with its queues and their messages", cobra.ExactArgs(1),
			func(r *remote, args []string) error { return r.delete("vhosts", args[0]) }))
}

func listVHosts(r *remote, _ []string) error {
	return printList(r, "vhosts", "NAME QUEUE-TYPE TAGS DESCRIPTION", func(v definitions.VHost) []string {
		return []string{string(v.Name), v.DefaultQueueType, strings.Join(v.Tags, ","), v.Description}
	})
}

func newSetVHostCommand() *cobra.Command {
	const protectedFlag = "protected-from-deletion"
	var given definitions.Metadata
	var protected bool
	cmd := remoteCommand("set NAME", "Create a virtual host, or change what the flags name", cobra.ExactArgs(1), func(r *remote, args []string) error {
		vhost, err := admin.Get[definitions.VHost](r.ctx, r.client, "vhosts", args[0])
		if err != nil && !admin.IsNotFound(err) {
			return err
		}
		if r.Flags().Changed("description") {
			vhost.Description = given.Description
		}
		if r.Flags().Changed("tags") {
			vhost.Tags = given.Tags
		}
		if r.Flags().Changed("default-queue-type") {
			vhost.DefaultQueueType = given.DefaultQueueType
		}
		if err = admin.Put(r.ctx, r.client, vhost.Metadata, "vhosts", args[0]); err != nil || !r.Flags().Changed(protectedFlag) {
			return err
		}
		method := http.MethodDelete
		if protected {
			method = http.MethodPost
		}
		_, err = r.client.Do(r.ctx, method, nil, "vhosts", args[0], "deletion", "protection")
		return err
	})
	cmd.Flags().StringVar(&given.Description, "description", "", "what it is for")
	cmd.Flags().StringSliceVar((*[]string)(&given.Tags), "tags", nil, "labels, with commas between them")
	cmd.Flags().StringVar(&given.DefaultQueueType, "default-queue-type", "", "classic, quorum or stream, for queues that name no type")
	cmd.Flags().BoolVar(&protected, protectedFlag, false, "refuse to delete it, until this is set to false")
	return cmd
}
