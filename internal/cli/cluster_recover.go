package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/vfs"
)

const recoveryTerms = `Recovering takes a stopped node out of its cluster for good.
It keeps the metadata that this node has, and this node's durable queues with their messages.
Its replicas become local queues, without the messages that they had not received or fetched.
It discards the cluster's log, every other member, the queues that only they hold and the bindings to those,
and any change that this node had not received.
`

func newRecoverCommand() *cobra.Command {
	var dir string
	var confirmed, asJSON bool
	cmd := &cobra.Command{Use: "recover", Short: "Make a stopped member a node on its own, when the majority is lost for good", Long: recoveryTerms, Args: cobra.NoArgs}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if dir == "" {
			return errors.New("name the node's data directory with --data-dir")
		} else if !confirmed {
			cmd.PrintErr(recoveryTerms)
			return errors.New("nothing was changed: add --yes to recover " + Printable(dir))
		}
		done, err := cluster.Recover(vfs.OS{}, dir)
		if errors.Is(err, vfs.ErrLocked) {
			return fmt.Errorf("%w: stop the node first", err)
		} else if err != nil {
			return err
		} else if asJSON {
			return printIndented(cmd.OutOrStdout(), done)
		}
		return PrintRows(cmd.OutOrStdout(), [][]string{
			{"Nodes forgotten", cmp.Or(strings.Join(done.Nodes, ", "), "none")},
			{"Queues kept", strconv.Itoa(done.KeptQueues)},
			{"Queues dropped", strconv.Itoa(done.DroppedQueues)},
		})
	}
	cmd.Flags().StringVar(&dir, "data-dir", config.DataDirVariable(), "the node's data directory (WARREN_DATA_DIR)")
	cmd.Flags().BoolVar(&confirmed, "yes", false, "do it; without this, only say what would be discarded")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
