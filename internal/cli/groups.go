package cli

import (
	"net/http"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/warrenmq/warren/internal/admin"
)

func newGroupsCommand() *cobra.Command {
	cmd := messageCommand("groups QUEUE", "List the keys with the most messages, in a queue that orders by key", cobra.ExactArgs(1), func(q remoteQueue, _ []string) error {
		found, err := admin.Ask[admin.Groups](q.ctx, q.client, q.request(http.MethodGet, "messages", "groups"))
		if err != nil {
			return err
		}
		if q.json {
			return printIndented(q.OutOrStdout(), found)
		}
		if found.Scanned < found.Total || found.Margin > 0 {
			q.PrintErrf("counted the first %d of %d messages; each count may be up to %d too low\n", found.Scanned, found.Total, found.Margin)
		}
		rows := [][]string{{"KEY", "MESSAGES"}}
		for _, group := range found.Groups {
			rows = append(rows, []string{string(group.Key), strconv.FormatUint(group.Messages, 10)})
		}
		return PrintRows(q.OutOrStdout(), rows)
	})
	_ = cmd.Flags().MarkHidden("delayed") // An exchange orders nothing.
	return cmd
}
