package suite

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/rabbitmq"
)

const mirrorEverywhere = `{"pattern": "^warren-bench-", "apply-to": "queues", "definition": {"ha-mode": "all", "ha-sync-mode": "automatic"}}`

// rabbitAPI is the management API of a RabbitMQ cluster.
type rabbitAPI struct {
	*admin.Client
	nodes []*rabbitmq.Node
}

// prepareRabbitCluster makes a cluster's queues replicated, if their kind is, and has that checked before each run.
func (c *contestant) prepareRabbitCluster(ctx context.Context, k kind) (err error) {
	c.api.nodes = c.rabbit.Nodes
	if c.api.Client, err = admin.NewClient(c.rabbit.Nodes[0].HTTPURL(), "", ""); err != nil || k == classic {
		return err
	}
	c.locate = func(ctx context.Context, queue string) (string, error) {
		return c.url, await(ctx, changeTimeout, func(ctx context.Context) error { return c.api.checkCopies(ctx, queue) })
	}
	if k == mirrored {
		_, err = c.api.Do(ctx, http.MethodPut, []byte(mirrorEverywhere), "policies", vhost, "mirror")
	}
	return err
}

// checkCopies checks that the first node leads a queue, and that every node has it.
func (api rabbitAPI) checkCopies(ctx context.Context, queue string) error {
	type placement struct {
		Node    string   `json:"node"`
		Members []string `json:"members"`
		Mirrors []string `json:"synchronised_slave_nodes"`
	}
	p, err := admin.Get[placement](ctx, api.Client, "queues", vhost, queue)
	if err == nil && (p.Node != api.nodes[0].Name() || max(len(p.Members), len(p.Mirrors)+1) != len(api.nodes)) {
		err = fmt.Errorf("%s is not led by the first node and copied to every other: %+v", queue, p)
	}
	return err
}

// raftMember is a line of a quorum queue's status.
type raftMember struct {
	Node       string `json:"Node Name"`
	Membership string `json:"Membership"`
	// Written is a number, or a text while it is not known.
	Written json.RawMessage `json:"Last Written"`
}

func (api rabbitAPI) members(ctx context.Context, queue string) ([]raftMember, error) {
	return admin.Get[[]raftMember](ctx, api.Client, "queues", "quorum", vhost, queue, "status")
}

// addMember gives a quorum queue the node that it lacks, and waits until that votes and has written so many entries.
func (api rabbitAPI) addMember(ctx context.Context, queue string, entries uint64) error {
	members, err := api.members(ctx, queue)
	if err != nil {
		return err
	}
	absent := slices.IndexFunc(api.nodes, func(n *rabbitmq.Node) bool {
		return !slices.ContainsFunc(members, func(m raftMember) bool { return m.Node == n.Name() })
	})
	if absent < 0 {
		return fmt.Errorf("%s is on every node already", queue)
	}
	name := api.nodes[absent].Name()
	if err := nominate(ctx, api.Client, name, "queues", "quorum", vhost, queue, "replicas", "add"); err != nil {
		return err
	}
	return awaitQuietly(ctx, syncTimeout, func(ctx context.Context) error {
		members, err := api.members(ctx, queue)
		caughtUp := func(m raftMember) bool {
			var written uint64
			return m.Node == name && m.Membership == "voter" && json.Unmarshal(m.Written, &written) == nil && written >= entries
		}
		if err == nil && !slices.ContainsFunc(members, caughtUp) {
			err = fmt.Errorf("%s has not caught up: %s", name, members)
		}
		return err
	})
}
