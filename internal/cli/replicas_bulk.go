package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/repair"
)

var withReport = url.Values{"report": {"true"}}

func newGrowCommand() *cobra.Command {
	var growth admin.Growth
	cmd := remoteCommand("grow NODE [all|even]", "Give quorum queues a replica on a node: all, or those with an even number", cobra.RangeArgs(1, 2),
		func(r *remote, args []string) error {
			if growth.Strategy = "all"; len(args) > 1 {
				growth.Strategy = args[1]
			}
			body, err := json.Marshal(growth)
			if err != nil {
				return err
			}
			return resize(r, http.MethodPost, args[0], "grow", body)
		})
	cmd.Flags().StringVar(&growth.VHostPattern, "vhost-pattern", "", "only in the vhosts that match this regular expression")
	cmd.Flags().StringVar(&growth.QueuePattern, "queue-pattern", "", "only the queues that match this regular expression")
	return cmd
}

// resize grows or shrinks, and fails if any queue refused.
func resize(r *remote, method, node, verb string, body []byte) error {
	results, err := admin.Ask[[]admin.Resized](r.ctx, r.client, admin.Request{
		Method: method, Path: []string{"queues", "quorum", "replicas", "on", node, verb}, Query: withReport, Body: body,
	})
	if err != nil {
		return err
	}
	err = printEntries(r, results, "VHOST NAME TYPE RESULT", func(q admin.Resized) []string {
		return []string{string(q.VHost), string(q.Name), q.Type, cmp.Or(q.Refusal, "ok")}
	})
	refused := 0
	for _, result := range results {
		if result.Refusal != "" {
			refused++
		}
	}
	if err == nil && refused > 0 {
		return fmt.Errorf("%d of %s could not %s", refused, repair.Count(len(results), "queue"), verb)
	}
	return err
}

func rebalance(r *remote, _ []string) error {
	done, err := admin.Ask[admin.Rebalanced](r.ctx, r.client, admin.Request{Method: http.MethodPost, Path: []string{"rebalance", "queues"}, Query: withReport})
	if err != nil {
		return err
	}
	return printResult(r, done, "moved "+repair.Count(done.Moved, "leader"))
}
