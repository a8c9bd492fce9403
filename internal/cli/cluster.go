package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
)

func newClusterCommand() *cobra.Command {
	cmd := remoteCommand("cluster", "Show and change the cluster's members", cobra.NoArgs, showCluster)
	cmd.AddCommand(
		remoteCommand("status", "Show the members, and what one failure would stop", cobra.NoArgs, showCluster),
		newRemoveNodeCommand(),
		remoteCommand("forget NODE", "Drop a node that is gone for good, with the queues that only it holds", cobra.ExactArgs(1), func(r *remote, args []string) error {
			_, err := r.client.Do(r.ctx, http.MethodPost, nil, "cluster", "nodes", args[0], "forget")
			return err
		}),
		remoteCommand("set-type NODE disc|ram", "Make a running node a disc node or a RAM node", cobra.ExactArgs(2), func(r *remote, args []string) error {
			return admin.Put(r.ctx, r.client, admin.NodeType{Type: args[1]}, "cluster", "nodes", args[0], "type")
		}),
		newDrainCommand(), newReviveCommand(), newRecoverCommand())
	return cmd
}

func newRemoveNodeCommand() *cobra.Command {
	var force bool
	cmd := remoteCommand("remove NODE", "Take a node out of the cluster, which stops it", cobra.ExactArgs(1), func(r *remote, args []string) error {
		return r.client.RemoveNode(r.ctx, args[0], force)
	})
	cmd.Flags().BoolVar(&force, "force", false, "remove it even if a durable queue has no other copy, and is then lost, or cannot do without this one")
	return cmd
}

func showCluster(r *remote, _ []string) error {
	status, err := admin.Get[admin.ClusterStatus](r.ctx, r.client, "cluster")
	if err != nil {
		return err
	} else if r.json {
		return printIndented(r.OutOrStdout(), status)
	}
	return PrintRows(r.OutOrStdout(), slices.Concat(memberRows(status), [][]string{{}}, clusterRows(status)))
}

func memberRows(s admin.ClusterStatus) [][]string {
	rows := [][]string{{"NAME", "ADDRESS", "TYPE", "STATE", "ROLE", "QUEUES", "ZONE", "ALARM"}}
	for _, m := range s.Members {
		state, role := "down", "non-voter"
		if m.Running {
			state = "running"
		}
		if m.Name == s.Leader {
			role = "leader"
		} else if m.Votes {
			role = "voter"
		}
		rows = append(rows, []string{m.Name, cmp.Or(m.Address, "-"), m.Type, state, role, strconv.Itoa(m.Queues), cmp.Or(m.Zone, "-"), m.Alarm})
	}
	return rows
}

// clusterRows sum the cluster up.
func clusterRows(s admin.ClusterStatus) [][]string {
	if !s.Clustered {
		return [][]string{{"Node", s.Node}, {"Cluster", "none: this node is on its own"}}
	}
	var running int
	var down [][]string
	for _, m := range s.Members {
		if m.Running {
			running++
		} else {
			down = append(down, []string{"Down", m.Name})
		}
	}
	summary := fmt.Sprintf("%d of %d nodes running; leader: %s; disc nodes to spare: %d", running, len(s.Members), cmp.Or(s.Leader, "none"), s.Survives)
	rows := append([][]string{{"Node", s.Node}, {"Cluster", summary}}, down...)
	if s.Majority && !s.Current {
		rows = append(rows, []string{"Warning", "this node may not have the latest changes to the metadata yet"})
	}
	if s.Warning != "" {
		rows = append(rows, []string{"Warning", s.Warning})
	}
	return rows
}
