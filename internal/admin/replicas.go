package admin

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

// Replication is what the API uses of a [cluster.ReplicaAdmin] to show and change where messages are.
type Replication interface {
	Replicas(key meta.Key) (cluster.Replicas, error)
	AllReplicas() []cluster.Replicas
	SyncMirrors(key meta.Key, start bool) error
	AddReplica(key meta.Key, node string) error
	RemoveReplica(key meta.Key, node string) error
	Rebalance() (moved int, err error)
	MoveLeader(key meta.Key, node string) error
	MoveQueue(key meta.Key, node string) error
	RecoverQueue(key meta.Key, node string) error
}

// Replicas is [cluster.Replicas] with names that survive JSON, whatever their bytes.
type Replicas struct {
	VHost definitions.Text `json:"vhost"`
	Name  definitions.Text `json:"name"`
	cluster.Replicas
}

// NodeChoice is the body that names a node.
type NodeChoice struct {
	Node string `json:"node"`
}

// QueueAction is the body that starts or cancels a sync.
type QueueAction struct {
	Action string `json:"action"`
}

var errQueueNotFound = &Error{http.StatusNotFound, "not_found", "queue_not_found"}

func describeReplicas(r cluster.Replicas) Replicas {
	r.Members = append([]cluster.Replica{}, r.Members...)
	return Replicas{definitions.Text(r.VHost), definitions.Text(r.Name), r}
}

// replicatedKey returns the key of the path's queue, or with ?kind=exchange of its exchange.
func replicatedKey(c *call) (key meta.Key, err error) {
	if key, err = c.holderKey(); err != nil {
		return key, err
	}
	missing := errQueueNotFound
	if key.Kind == meta.KindExchange {
		missing = &Error{http.StatusNotFound, "not_found", "exchange_not_found"}
	}
	entity := c.broker.Definitions.Lookup(key)
	switch _, durable := meta.DurableLog(entity); {
	case c.vhostMissing():
		return key, errVHostNotFound
	case entity == nil:
		return key, missing
	case !durable:
		return key, badRequest("only a durable queue that is not exclusive, or a durable exchange that delays, has replicas")
	}
	return key, nil
}

func listReplicas(c *call) error {
	all := []Replicas{}
	for _, r := range c.options.Replication.AllReplicas() {
		if c.rights.mayObserve(r.VHost) {
			all = append(all, describeReplicas(r))
		}
	}
	slices.SortFunc(all, func(a, b Replicas) int {
		return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Type, b.Type))
	})
	return replyList(c, all, "")
}

func getReplicas(c *call) error {
	key, err := replicatedKey(c)
	if err != nil {
		return err
	}
	replicas, err := c.options.Replication.Replicas(key)
	if err != nil {
		return err
	}
	return reply(c.response, http.StatusOK, describeReplicas(replicas))
}

func actOnQueue(c *call) error {
	key, err := replicatedKey(c)
	if err != nil {
		return err
	}
	body, err := readObject[QueueAction](c, "action")
	if err != nil {
		return err
	} else if body.Action != "sync" && body.Action != "cancel_sync" {
		return badRequest(fmt.Sprintf("the action is sync or cancel_sync, not %.40q", body.Action))
	}
	if err = c.options.Replication.SyncMirrors(key, body.Action == "sync"); err != nil {
		return err
	}
	return c.response.noContent()
}

// replicaChange is a method of Replication that takes a queue and a node.
type replicaChange func(r Replication, key meta.Key, node string) error

// onChosenNode serves a change whose node is in the body.
func onChosenNode(change replicaChange, required ...string) func(*call) error {
	return func(c *call) error {
		key, err := replicatedKey(c)
		if err != nil {
			return err
		}
		choice, err := readObject[NodeChoice](c, required...)
		if err != nil {
			return err
		}
		if err = change(c.options.Replication, key, choice.Node); err != nil {
			return err
		}
		return c.response.noContent()
	}
}
