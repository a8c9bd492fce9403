package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

func newPoliciesCommand() *cobra.Command {
	cmd := policyRoute("policies").group("policies", "List and change policies")
	cmd.AddCommand(policyRoute("operator-policies").group("operator", "List and change operator policies, which cap the others"))
	return cmd
}

// policyRoute is the API's name for one of the two kinds of policy.
type policyRoute string

func (route policyRoute) group(use, short string) *cobra.Command {
	var vhost string
	remove := remoteCommand("delete NAME", "Delete a policy", cobra.ExactArgs(1),
		func(r *remote, args []string) error { return r.delete(string(route), vhost, args[0]) })
	return remoteGroup(use, short, route.list, route.setCommand(), addVHostFlag(remove, &vhost))
}

func (route policyRoute) list(r *remote, _ []string) error {
	return printList(r, string(route), "VHOST NAME PATTERN APPLY-TO PRIORITY DEFINITION", func(p definitions.Policy) []string {
		var pattern definitions.Text
		if p.Pattern != nil {
			pattern = definitions.Text(*p.Pattern)
		}
		definition, _ := p.Definition.MarshalJSON() // Any table can be written.
		return []string{string(p.VHost), string(p.Name), patternCell(pattern), p.ApplyTo, strconv.FormatInt(p.Priority, 10), string(definition)}
	})
}

func (route policyRoute) setCommand() *cobra.Command {
	var vhost string
	var policy definitions.Policy
	cmd := remoteCommand("set NAME PATTERN DEFINITION", "Create or replace a policy", cobra.ExactArgs(3), func(r *remote, args []string) error {
		if err := definitions.DecodeObject([]byte(args[2]), &policy.Definition); err != nil {
			return fmt.Errorf(`the definition must look like '{"max-length": 1000}': %w`, err)
		}
		policy.Pattern = &args[1]
		return admin.Put(r.ctx, r.client, policy, string(route), vhost, args[0])
	})
	cmd.Flags().StringVar(&policy.ApplyTo, "apply-to", "all", "all, exchanges, queues, classic_queues or quorum_queues")
	cmd.Flags().Int64Var(&policy.Priority, "priority", 0, "of the policies that match, only the highest applies")
	return addVHostFlag(cmd, &vhost)
}
