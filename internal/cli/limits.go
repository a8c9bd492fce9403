package cli

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

func newLimitsCommand() *cobra.Command {
	const limits = "A vhost has max-connections and max-queues. A user has max-connections and max-channels."
	set := remoteCommand("set vhost|user NAME LIMIT VALUE", "Set a limit", cobra.ExactArgs(4), setLimit)
	remove := remoteCommand("delete vhost|user NAME LIMIT", "Lift a limit", cobra.ExactArgs(3), func(r *remote, args []string) error {
		path, err := limitPath(args)
		if err != nil {
			return err
		}
		return r.delete(path...)
	})
	set.Long, remove.Long = limits, limits
	return remoteGroup("limits", "List and change the limits of virtual hosts and users", listLimits, set, remove)
}

func limitPath(args []string) ([]string, error) {
	other := map[string]string{"vhost": "max-queues", "user": "max-channels"}[args[0]]
	if other == "" {
		return nil, fmt.Errorf("a limit is on a vhost or a user, not on %q", args[0])
	}
	if args[2] != "max-connections" && args[2] != other {
		return nil, fmt.Errorf("a %s's limits are max-connections and %s, not %q", args[0], other, args[2])
	}
	return []string{args[0] + "-limits", args[1], args[2]}, nil
}

func setLimit(r *remote, args []string) error {
	path, err := limitPath(args)
	if err != nil {
		return err
	}
	value, err := strconv.ParseInt(args[3], 10, 64)
	if err != nil {
		return fmt.Errorf("a limit is an integer, not %q", args[3])
	}
	return admin.Put(r.ctx, r.client, admin.Limit{Value: &value}, path...)
}

type limitRow struct {
	Kind  string           `json:"kind"`
	Name  definitions.Text `json:"name"`
	Limit string           `json:"limit"`
	Value int64            `json:"value"`
}

func listLimits(r *remote, _ []string) error {
	rows := []limitRow{}
	for _, kind := range []string{"vhost", "user"} {
		owners, err := admin.Get[[]admin.Limits](r.ctx, r.client, kind+"-limits")
		if err != nil {
			return err
		}
		for _, owner := range owners {
			for _, limit := range owner.Value {
				value, _ := limit.Value.AsInt()
				rows = append(rows, limitRow{kind, cmp.Or(owner.VHost, owner.User), limit.Name, value})
			}
		}
	}
	return printEntries(r, rows, "KIND NAME LIMIT VALUE", func(l limitRow) []string {
		return []string{l.Kind, string(l.Name), l.Limit, strconv.FormatInt(l.Value, 10)}
	})
}
