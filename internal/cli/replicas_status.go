package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/repair"
)

func printReplicas(r *remote, keep func(admin.Replicas) bool) error {
	all, err := admin.Get[[]admin.Replicas](r.ctx, r.client, "replicas")
	if err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(q admin.Replicas) bool { return !keep(q) })
	return printEntries(r, all, "VHOST NAME TYPE LEADER MEMBERS SURVIVES NOTE", func(q admin.Replicas) []string {
		var members []string
		for _, m := range q.Members {
			if state := replicaState(m); state != inStep {
				m.Node += " (" + state + ")"
			}
			members = append(members, m.Node)
		}
		return []string{string(q.VHost), string(q.Name), q.Type, cmp.Or(q.Leader, "none"), strings.Join(members, ", "), strconv.Itoa(q.Survives), q.Note}
	})
}

func showReplicas(q remoteQueue, _ []string) error {
	if len(q.Flags().Args()) == 0 {
		return printReplicas(q.remote, func(r admin.Replicas) bool {
			return (!q.Flags().Changed("vhost") || string(r.VHost) == q.vhost) && (!q.exchange || r.Type == "exchange")
		})
	}
	replicas, err := q.replicas()
	if err != nil {
		return err
	} else if q.json {
		return printIndented(q.OutOrStdout(), replicas)
	}
	return PrintRows(q.OutOrStdout(), slices.Concat(replicaRows(replicas), [][]string{{}}, groupRows(replicas)))
}

const inStep = "synchronised"

func replicaState(m cluster.Replica) string {
	switch {
	case !m.Running:
		return "down"
	case m.Synchronised:
		return inStep
	case m.Syncing:
		return "syncing"
	}
	return "unsynchronised"
}

// timeLeft is empty while there is no estimate.
func timeLeft(m cluster.Replica) string {
	if !m.Syncing || m.SecondsLeft <= 0 {
		return ""
	}
	return max(time.Second, time.Duration(m.SecondsLeft*float64(time.Second)).Round(time.Second)).String()
}

func replicaRows(q admin.Replicas) [][]string {
	rows := [][]string{strings.Fields("NODE ZONE ROLE STATE LAG MISSING FETCHED RECEIVED TIME-LEFT")}
	for _, m := range q.Members {
		role := "non-voter"
		if m.Node == q.Leader {
			role = "leader"
		} else if m.Votes {
			role = "voter"
		}
		rows = append(rows, []string{
			m.Node, cmp.Or(m.Zone, "-"), role, replicaState(m), fmt.Sprint(m.Lag), fmt.Sprint(m.Missing), fmt.Sprint(m.Fetched),
			humanize.IBytes(m.ReceivedBytes), timeLeft(m),
		})
	}
	return rows
}

func groupRows(q admin.Replicas) [][]string {
	rows := [][]string{
		{"Type", q.Type},
		{"Leader", fmt.Sprintf("%s (term %d)", cmp.Or(q.Leader, "none"), q.Term)},
		{"Copies", fmt.Sprintf("%d of %d wanted", len(q.Members), q.Wanted)},
		{"Survives", repair.Count(q.Survives, "more failure")},
	}
	if q.Note != "" {
		rows = append(rows, []string{"Note", q.Note})
	}
	return rows
}
