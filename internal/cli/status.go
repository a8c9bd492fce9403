package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
)

// unhealthyError tells a broker that fails a check from one that cannot be asked.
type unhealthyError struct{}

func (unhealthyError) Error() string { return "the broker is running, but a health check failed" }

func (unhealthyError) ExitCode() int { return 2 }

type brokerStatus struct {
	URL      string         `json:"url"`
	User     admin.Identity `json:"user"`
	Alarms   admin.Health   `json:"alarms"`
	Storage  admin.Health   `json:"storage"`
	Queues   admin.Health   `json:"queues"`
	Overview record         `json:"overview"`
	// Cluster is nil for a user who may not see it.
	Cluster *admin.ClusterStatus `json:"cluster,omitempty"`
}

func newStatusCommand() *cobra.Command {
	return remoteCommand("status", "Show a broker's totals and rates, and check its alarms, storage, queues and cluster", cobra.NoArgs, func(r *remote, _ []string) error {
		status, err := fetchStatus(r)
		if err != nil {
			return err
		}
		if r.json {
			err = printIndented(r.OutOrStdout(), status)
		} else {
			err = PrintRows(r.OutOrStdout(), status.rows())
		}
		if err == nil && !status.isHealthy() {
			return unhealthyError{}
		}
		return err
	})
}

func (s brokerStatus) isHealthy() bool {
	return s.Alarms.OK() && s.Storage.OK() && s.Queues.OK() && (s.Cluster == nil || s.Cluster.Majority)
}

func fetchStatus(r *remote) (s brokerStatus, err error) {
	s.URL = r.client.Address()
	if s.User, err = admin.Get[admin.Identity](r.ctx, r.client, "whoami"); err != nil {
		return s, err
	}
	if s.Alarms, err = r.client.Check(r.ctx, "alarms"); err != nil {
		return s, err
	}
	if s.Storage, err = r.client.Check(r.ctx, "storage"); err != nil {
		return s, err
	}
	if s.Queues, err = r.client.Check(r.ctx, "queues"); err != nil {
		return s, err
	}
	if slices.Contains(s.User.Tags, "monitoring") || slices.Contains(s.User.Tags, "administrator") {
		if s.Cluster, err = admin.Get[*admin.ClusterStatus](r.ctx, r.client, "cluster"); err != nil {
			return s, err
		}
	}
	s.Overview, err = admin.Get[record](r.ctx, r.client, "overview")
	return s, err
}

func (s brokerStatus) rows() [][]string {
	rows := [][]string{
		{"Broker", s.URL},
		{"User", fmt.Sprintf("%s (%s)", s.User.Name, strings.Join(s.User.Tags, ", "))},
	}
	rows = append(rows, overviewRows(s.Overview)...)
	if !s.Queues.OK() {
		rows = append(rows, []string{"Not counted", s.Queues.Reason})
	}
	rows = append(rows, []string{"Alarms", cmp.Or(s.Alarms.Reason, "none")}, []string{"Storage", cmp.Or(s.Storage.Reason, "no damage found")})
	for _, finding := range s.Storage.Findings {
		rows = append(rows, []string{"Damage", describeFinding(finding)})
	}
	for _, cut := range s.Storage.Cuts {
		rows = append(rows, []string{"Unfinished write", fmt.Sprintf("%s: %s", cut.Queue, cmp.Or(cut.Kept, "not kept, as the disk was full"))})
	}
	if s.Cluster != nil {
		rows = append(rows, clusterRows(*s.Cluster)...)
	}
	return rows
}

func overviewRows(overview record) [][]string {
	counts := func(section, specs string) string {
		var parts []string
		for _, c := range parseColumns(specs) {
			parts = append(parts, c.title+" "+cmp.Or(overview.text(section+"."+c.field), "0"))
		}
		return strings.Join(parts, ", ")
	}
	return [][]string{
		{"Version", overview.text("product_name") + " " + overview.text("product_version")},
		{"Objects", counts("object_totals", "connections channels consumers exchanges queues")},
		{"Messages", counts("queue_totals", "ready=messages_ready unacked=messages_unacknowledged")},
		{"Per second", counts("message_stats", "published=publish_details.rate delivered=deliver_get_details.rate acked=ack_details.rate")},
	}
}

func describeFinding(f admin.Finding) string {
	text := string(f.Queue)
	if f.File != "" {
		text += ": " + f.File
	}
	if f.End > f.Offset {
		text += fmt.Sprintf(", bytes %d to %d", f.Offset, f.End)
	}
	if f.LostMessages > 0 {
		text += fmt.Sprintf(", messages lost: %d", f.LostMessages)
	}
	if f.Note != "" {
		text += ": " + f.Note
	}
	if f.Mended {
		text += ", mended"
	}
	return text
}
