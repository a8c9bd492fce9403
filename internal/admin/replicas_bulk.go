package admin

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
	"github.com/warrenmq/warren/internal/policy"
)

// Growth is the body that chooses the queues that get a replica on a node.
type Growth struct {
	VHostPattern string `json:"vhost_pattern"`
	QueuePattern string `json:"queue_pattern"`
	// Strategy is all, or even for just those with an even number of members.
	Strategy string `json:"strategy"`
}

// Resized is what growing or shrinking did to one queue or delaying exchange.
type Resized struct {
	VHost definitions.Text `json:"vhost"`
	Name  definitions.Text `json:"name"`
	Type  string           `json:"type"`
	// Refusal is empty if the change is stored.
	Refusal string `json:"refusal,omitempty"`
}

// Rebalanced is what a rebalance did.
type Rebalanced struct {
	Moved int `json:"moved"`
}

func rebalanceQueues(c *call) error {
	moved, err := c.options.Replication.Rebalance()
	if err != nil {
		return err
	} else if c.query.wantsReport() {
		return reply(c.response, http.StatusOK, Rebalanced{moved})
	}
	return c.response.noContent()
}

func compilePattern(key, source string) (*pcre.Pattern, error) {
	compiled, err := pcre.Compile(source)
	if err != nil {
		return nil, badRequest(key + ": " + err.Error())
	}
	return compiled, nil
}

func growQueues(c *call) error {
	growth, err := readObject[Growth](c, "vhost_pattern", "queue_pattern", "strategy")
	if err != nil {
		return err
	} else if growth.Strategy != "all" && growth.Strategy != "even" {
		return badRequest(fmt.Sprintf("the strategy is all or even, not %.40q", growth.Strategy))
	}
	vhosts, err := compilePattern("vhost_pattern", growth.VHostPattern)
	if err != nil {
		return err
	}
	names, err := compilePattern("queue_pattern", growth.QueuePattern)
	if err != nil {
		return err
	}
	keys := slices.DeleteFunc(resizableLogs(c), func(key meta.Key) bool { return !vhosts.Matches(key.VHost) || !names.Matches(key.Name) })
	return resize(c, keys, Replication.AddReplica, http.StatusNoContent, func(members []cluster.Replica) bool {
		return !hasMember(members, c.path.name) && (growth.Strategy == "all" || len(members)%2 == 0)
	})
}

func shrinkQueues(c *call) error {
	return resize(c, resizableLogs(c), Replication.RemoveReplica, http.StatusAccepted, func(members []cluster.Replica) bool { return hasMember(members, c.path.name) })
}

func hasMember(members []cluster.Replica, node string) bool {
	return slices.ContainsFunc(members, func(m cluster.Replica) bool { return m.Node == node })
}

// resizableLogs returns the quorum queues, the streams and the durable exchanges that delay. Mirrors follow their policy instead.
func resizableLogs(c *call) (keys []meta.Key) {
	for _, entity := range slices.Concat(c.broker.Definitions.List(meta.KindQueue), c.broker.Definitions.List(meta.KindExchange)) {
		q, isQueue := entity.(*meta.Queue)
		if _, durable := meta.DurableLog(entity); durable && (!isQueue || q.Type != policy.Classic) {
			keys = append(keys, entity.Key())
		}
	}
	return keys
}

// resize changes the members that need it, on the path's node. One refusal does not stop the others.
func resize(c *call, keys []meta.Key, change replicaChange, status int, needed func([]cluster.Replica) bool) error {
	if !slices.ContainsFunc(c.options.Cluster.Status().Members, func(m cluster.Member) bool { return m.Name == c.path.name }) {
		return fmt.Errorf("%w: %q", cluster.ErrNoSuchNode, c.path.name)
	}
	results := []Resized{}
	for _, key := range keys {
		replicas, err := c.options.Replication.Replicas(key)
		if err == nil && !needed(replicas.Members) {
			continue
		} else if err == nil {
			err = change(c.options.Replication, key, c.path.name)
		}
		result := Resized{VHost: definitions.Text(key.VHost), Name: definitions.Text(key.Name), Type: replicas.Type}
		switch refusal := failureOf(err); {
		case err == nil:
		case refusal == nil || errors.Is(err, broker.ErrNoMajority):
			return err
		case errors.Is(err, cluster.ErrNoSuchQueue):
			continue // It was deleted meanwhile.
		default:
			result.Refusal = refusal.Reason
		}
		results = append(results, result)
	}
	return answerResize(c, results, status)
}

func answerResize(c *call, results []Resized, status int) error {
	if c.query.wantsReport() {
		return reply(c.response, http.StatusOK, results)
	}
	refused := slices.DeleteFunc(slices.Clone(results), func(r Resized) bool { return r.Refusal == "" })
	if len(refused) > 0 {
		first := refused[0]
		return badRequest(fmt.Sprintf("%d changed and %d refused, such as %q in vhost %q: %s", len(results)-len(refused), len(refused), first.Name, first.VHost, first.Refusal))
	}
	c.response.writer.WriteHeader(status)
	return nil
}
