package cli

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
)

const queueRecoveryTerms = `Make one surviving copy the queue, when most of its members are lost for good,
or when only a mirror that is not synchronised is left.

Messages that this copy lacks are lost, confirmed or not, and some that were
acked may come again. With no NODE, the best survivor is chosen. It is refused
while the queue has a majority and a synchronised replica. If most of the
cluster's disc nodes are lost too, use warren cluster recover.`

// replicaCommands show and change where queues' messages are.
func replicaCommands() []*cobra.Command {
	recovery := queueCommand("recover NAME [NODE]", "Go on from one survivor, when the majority is lost for good", cobra.RangeArgs(1, 2),
		changeReplica(http.MethodPost, "replicas", "recover"))
	recovery.Aliases, recovery.Long = []string{"promote"}, queueRecoveryTerms
	return []*cobra.Command{
		queueCommand("replicas [NAME]", "List the replicated queues, or show one's members", cobra.MaximumNArgs(1), showReplicas),
		newSyncCommand(),
		queueCommand("cancel-sync NAME", "Stop a sync, keeping what has been fetched", cobra.ExactArgs(1),
			func(q remoteQueue, _ []string) error { return q.act("cancel_sync") }),
		queueCommand("add-member NAME NODE", "Give a quorum queue a replica on a node", cobra.ExactArgs(2),
			changeReplica(http.MethodPost, "queues/quorum", "replicas/add")),
		queueCommand("remove-member NAME NODE", "Take a quorum queue's replica off a node", cobra.ExactArgs(2),
			changeReplica(http.MethodDelete, "queues/quorum", "replicas/delete")),
		queueCommand("move-leader NAME NODE", "Have another member serve a queue", cobra.ExactArgs(2),
			changeReplica(http.MethodPost, "replicas", "leader")),
		queueCommand("move NAME NODE", "Move a durable queue that has one copy to another node, while it serves", cobra.ExactArgs(2), moveQueue),
		newGrowCommand(),
		remoteCommand("shrink NODE", "Take all quorum queues' replicas off a node", cobra.ExactArgs(1), func(r *remote, args []string) error {
			return resize(r, http.MethodDelete, args[0], "shrink", nil)
		}),
		remoteCommand("rebalance", "Spread the queues' leaders evenly over their members", cobra.NoArgs, rebalance),
		recovery,
	}
}

// remoteQueue is one run of a command about a queue, or about an exchange that delays.
type remoteQueue struct {
	*remote
	vhost, name string
	exchange    bool
}

// queueCommand takes the name from the first argument, and passes on the rest.
func queueCommand(use, short string, args cobra.PositionalArgs, run func(q remoteQueue, rest []string) error) *cobra.Command {
	var q remoteQueue
	cmd := remoteCommand(use, short, args, func(r *remote, args []string) error {
		if q.remote = r; len(args) > 0 {
			q.name, args = args[0], args[1:]
		}
		return run(q, args)
	})
	cmd.Flags().BoolVar(&q.exchange, "exchange", false, "NAME is an exchange that delays messages")
	return addVHostFlag(cmd, &q.vhost)
}

// request is to the route that has the vhost and the name between two fixed parts.
func (q remoteQueue) request(method, before, after string) admin.Request {
	request := admin.Request{Method: method, Path: slices.Concat(segmentsOf(before), []string{q.vhost, q.name}, segmentsOf(after))}
	if q.exchange {
		request.Query = url.Values{"kind": {"exchange"}}
	}
	return request
}

func segmentsOf(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

func (q remoteQueue) replicas() (admin.Replicas, error) {
	return admin.Ask[admin.Replicas](q.ctx, q.client, q.request(http.MethodGet, "replicas", ""))
}

func (q remoteQueue) act(action string) error {
	return sendWith(q.remote, q.request(http.MethodPost, "queues", "actions"), admin.QueueAction{Action: action})
}

func changeReplica(method, before, after string) func(remoteQueue, []string) error {
	return func(q remoteQueue, rest []string) error {
		var choice admin.NodeChoice
		if len(rest) > 0 {
			choice.Node = rest[0]
		}
		return sendWith(q.remote, q.request(method, before, after), choice)
	}
}

func sendWith[T any](r *remote, request admin.Request, body T) (err error) {
	if request.Body, err = json.Marshal(body); err == nil {
		_, err = r.client.Send(r.ctx, request)
	}
	return err
}
