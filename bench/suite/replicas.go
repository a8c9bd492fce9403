package suite

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/cluster"
)

const (
	vhost = "/"
	// Polls slow down as a wait goes on, so that they cost little and blur its length by at most 2%.
	minPoll      = 2 * time.Millisecond
	pollFraction = 50
	quietPoll    = 100 * time.Millisecond
	// changeTimeout bounds a wait for something that moves no backlog.
	changeTimeout = 30 * time.Second
	syncTimeout   = 10 * time.Minute
)

func (s *session) quorumConfig(bodyBytes int) bench.Config {
	c := s.config(bodyBytes)
	c.QueueType = "quorum"
	return c
}

// await retries a check until it passes, and otherwise returns its last complaint.
func await(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var complaint error
	for started := time.Now(); ; {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if complaint == nil || ctx.Err() == nil {
			complaint = err
		}
		if err := sleep(ctx, max(minPoll, time.Since(started)/pollFraction)); err != nil {
			return fmt.Errorf("%w: %w", err, complaint)
		}
	}
}

// awaitQuietly is await for while latency is being measured, which frequent checks would disturb.
func awaitQuietly(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	return await(ctx, timeout, func(ctx context.Context) error {
		if err := sleep(ctx, quietPoll); err != nil {
			return err
		}
		return check(ctx)
	})
}

// A goal is a state of a queue's replicas.
type goal struct {
	name    string
	reached func(cluster.Replicas) bool
}

// synchronised is that exactly so many members vote and have the whole backlog.
func synchronised(members int) goal {
	return goal{fmt.Sprint(members, " synchronised members"), func(r cluster.Replicas) bool {
		return r.Leader != "" && len(r.Members) == members && !slices.ContainsFunc(r.Members, func(m cluster.Replica) bool {
			return !m.Running || !m.Votes || !m.Synchronised || m.Missing > 0
		})
	}}
}

// inStep is that they also have the newest entry, which lasts only while nobody publishes.
func inStep(members int) goal {
	return goal{fmt.Sprint(members, " members in step"), func(r cluster.Replicas) bool {
		return synchronised(members).reached(r) && !slices.ContainsFunc(r.Members, func(m cluster.Replica) bool { return m.Lag > 0 })
	}}
}

func ledBy(leaders ...string) goal {
	return goal{fmt.Sprint("a leader among ", leaders), func(r cluster.Replicas) bool { return slices.Contains(leaders, r.Leader) }}
}

func (g goal) check(r cluster.Replicas) error {
	if g.reached(r) {
		return nil
	}
	return fmt.Errorf("wanted %s, but found %+v", g.name, r)
}

// awaitReplicas returns a queue's replicas once this node says that they meet a goal.
func (n *node) awaitReplicas(ctx context.Context, queue string, timeout time.Duration, g goal) (r cluster.Replicas, err error) {
	err = await(ctx, timeout, func(ctx context.Context) (err error) {
		if r, err = admin.Get[cluster.Replicas](ctx, n.api, "replicas", vhost, queue); err != nil {
			return err
		}
		return g.check(r)
	})
	return r, err
}

// awaitAllReplicas is awaitReplicas for every replicated queue, of which there must be so many.
func (n *node) awaitAllReplicas(ctx context.Context, queues int, timeout time.Duration, g goal) (all []cluster.Replicas, err error) {
	err = await(ctx, timeout, func(ctx context.Context) (err error) {
		if all, err = admin.Get[[]cluster.Replicas](ctx, n.api, "replicas"); err == nil && len(all) != queues {
			err = fmt.Errorf("%d queues are replicated, not %d", len(all), queues)
		}
		for i := 0; i < len(all) && err == nil; i++ {
			err = g.check(all[i])
		}
		return err
	})
	return all, err
}

// roles waits until a queue has so many members in step, and returns its leader and the other nodes, members first.
func (all nodes) roles(ctx context.Context, queue string, members int) (leader *node, others nodes, err error) {
	r, err := all[0].awaitReplicas(ctx, queue, changeTimeout, inStep(members))
	if err != nil {
		return nil, nil, err
	}
	if leader, others = all.split(r.Leader); leader == nil {
		return nil, nil, fmt.Errorf("%s is led by the unknown node %q", queue, r.Leader)
	}
	if member(r, others[0].name) == nil {
		slices.Reverse(others)
	}
	return leader, others, nil
}

func member(r cluster.Replicas, name string) *cluster.Replica {
	if i := slices.IndexFunc(r.Members, func(m cluster.Replica) bool { return m.Node == name }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// nominate posts this node's name to a path of the API.
func (n *node) nominate(ctx context.Context, path ...string) error {
	return nominate(ctx, n.api, n.name, path...)
}

func nominate(ctx context.Context, api *admin.Client, node string, path ...string) error {
	body, err := json.Marshal(map[string]string{"node": node})
	if err == nil {
		_, err = api.Do(ctx, http.MethodPost, body, path...)
	}
	return err
}

// lead makes this node serve a queue and its client, so that later runs check this node's copy.
func (n *node) lead(ctx context.Context, q *queue) error {
	if _, err := n.awaitReplicas(ctx, q.name(), changeTimeout, inStep(clusterNodes)); err != nil {
		return err
	}
	if err := n.nominate(ctx, "replicas", vhost, q.name(), "leader"); err != nil {
		return fmt.Errorf("move the leader to %s: %w", n.name, err)
	}
	q.through(n.server)
	_, err := n.awaitReplicas(ctx, q.name(), changeTimeout, ledBy(n.name))
	return err
}
