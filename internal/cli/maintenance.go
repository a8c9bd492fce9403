package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/cluster"
)

func newDrainCommand() *cobra.Command {
	var moveQueues bool
	cmd := remoteCommand("drain", "Have the node that is called hand over its clients and leaders, until it is revived or restarts", cobra.NoArgs,
		func(r *remote, _ []string) error { return drainNode(r, moveQueues) })
	cmd.Flags().BoolVar(&moveQueues, "move-queues", false, "also move the durable queues that only it has, with their messages")
	return cmd
}

func drainNode(r *remote, moveQueues bool) error {
	query := url.Values{"move_queues": {strconv.FormatBool(moveQueues)}}
	answer, err := r.client.Send(r.ctx, admin.Request{Method: http.MethodPost, Path: []string{"maintenance", "drain"}, Query: query})
	var drained admin.Drained
	if err == nil {
		err = json.Unmarshal(answer, &drained)
	}
	if err != nil {
		return err
	}
	if r.json {
		return printIndented(r.OutOrStdout(), drained)
	}
	rows := [][]string{{"Drained", drained.Node}}
	for _, queue := range drained.Left {
		rows = append(rows, []string{"Still serves", queue})
	}
	return PrintRows(r.OutOrStdout(), rows)
}

func newReviveCommand() *cobra.Command {
	return remoteCommand("revive", "Have the node that is called take clients again", cobra.NoArgs, func(r *remote, _ []string) error {
		_, err := r.client.Do(r.ctx, http.MethodPost, nil, "maintenance", "revive")
		return err
	})
}

// moveQueue returns once the queue is on the node alone.
func moveQueue(q remoteQueue, args []string) error {
	if err := changeReplica(http.MethodPost, "replicas", "move")(q, args); err != nil {
		return err
	}
	for ticks := time.Tick(200 * time.Millisecond); ; <-ticks {
		answer, err := q.client.Send(q.ctx, q.request(http.MethodGet, "replicas", ""))
		var now cluster.Replicas
		if err == nil {
			err = json.Unmarshal(answer, &now)
		}
		if err != nil {
			return fmt.Errorf("the move goes on, but cannot be followed: %w", err)
		}
		if len(now.Members) == 1 && now.Leader == args[0] {
			return nil
		}
	}
}
