package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

func newPermissionsCommand() *cobra.Command {
	var vhost string
	set := remoteCommand("set USER CONFIGURE WRITE READ", "Give a user a virtual host, with a pattern of names for each right", cobra.ExactArgs(4),
		func(r *remote, args []string) error {
			permission := definitions.Permission{Configure: definitions.Text(args[1]), Write: definitions.Text(args[2]), Read: definitions.Text(args[3])}
			return admin.Put(r.ctx, r.client, permission, "permissions", vhost, args[0])
		})
	remove := remoteCommand("delete USER", "Take a virtual host from a user", cobra.ExactArgs(1),
		func(r *remote, args []string) error { return r.delete("permissions", vhost, args[0]) })
	return remoteGroup("permissions", "List and change users' permissions", listPermissions,
		addVHostFlag(set, &vhost), addVHostFlag(remove, &vhost), newTopicPermissionsCommand())
}

// patternCell keeps an empty pattern from looking like a missing column.
func patternCell(pattern definitions.Text) string { return cmp.Or(string(pattern), `""`) }

func listPermissions(r *remote, _ []string) error {
	return printList(r, "permissions", "VHOST USER CONFIGURE WRITE READ", func(p definitions.Permission) []string {
		return []string{string(p.VHost), string(p.User), patternCell(p.Configure), patternCell(p.Write), patternCell(p.Read)}
	})
}

func newTopicPermissionsCommand() *cobra.Command {
	var vhost string
	set := remoteCommand("set USER EXCHANGE WRITE READ", "Limit a user's routing keys on a topic exchange", cobra.ExactArgs(4),
		func(r *remote, args []string) error {
			permission := definitions.TopicPermission{Exchange: definitions.Text(args[1]), Write: definitions.Text(args[2]), Read: definitions.Text(args[3])}
			return admin.Put(r.ctx, r.client, permission, "topic-permissions", vhost, args[0])
		})
	remove := remoteCommand("delete USER [EXCHANGE]", "Lift a user's limits on one topic exchange, or on all", cobra.RangeArgs(1, 2),
		func(r *remote, args []string) error {
			return r.delete(append([]string{"topic-permissions", vhost}, args...)...)
		})
	return remoteGroup("topic", "List and change topic permissions", listTopicPermissions, addVHostFlag(set, &vhost), addVHostFlag(remove, &vhost))
}

func listTopicPermissions(r *remote, _ []string) error {
	return printList(r, "topic-permissions", "VHOST USER EXCHANGE WRITE READ", func(p definitions.TopicPermission) []string {
		return []string{string(p.VHost), string(p.User), string(p.Exchange), patternCell(p.Write), patternCell(p.Read)}
	})
}
