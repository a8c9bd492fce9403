package suite

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/internal/rabbitmq"
)

const ownColumn = "Warren"

// contestant is a broker, and the kind of queue that it is measured with.
type contestant struct {
	column               string
	queueType, queueMode string
	peer                 bool
	foreign              bool // It outlives the suite.
	pauses               bool // It is frozen outside its turns.

	url      string // Queues are declared through it.
	tlsURL   string // Empty if there is none.
	nodeURLs []string
	// streamAddresses are the same nodes', if they have any.
	streamAddresses []string
	pids            []int // Empty if it is foreign.
	// locate, if not nil, says where the clients of a declared queue connect.
	locate func(ctx context.Context, queue string) (string, error)

	servers []*server // Warren's.
	cluster nodes     // Warren's, if it has one.
	rabbit  *rabbitmq.Cluster
	api     rabbitAPI // The rabbit's, if it has several nodes.

	queues map[string]bench.Config // What has been declared for each workload.
	failed []string                // The rows that a peer no longer takes part in.
}

// field is the contestants of a scenario. Warren is the first.
type field []*contestant

func warrenOn(srv *server) *contestant {
	return &contestant{column: ownColumn, url: srv.url(), pids: []int{srv.pid()}, servers: []*server{srv}}
}

// warrenAcross uses quorum queues, on their leaders' nodes.
func warrenAcross(all nodes) *contestant {
	return &contestant{
		column: ownColumn, queueType: "quorum", url: all[0].url(), nodeURLs: all.urls(), pids: all.pids(), servers: all.servers(), cluster: all,
		streamAddresses: mapNodes(all, func(n *node) string { return n.streamAddress }),
		locate: func(ctx context.Context, queue string) (string, error) {
			leader, _, err := all.roles(ctx, queue, clusterNodes)
			if err != nil {
				return "", err
			}
			return leader.url(), nil
		},
	}
}

// withClusters runs work with a cluster of Warren's, and one for each of the kinds that was asked for.
func (b *testbed) withClusters(ctx context.Context, kinds []kind, work func(field) error) error {
	return b.withClustersAs(ctx, kinds, rabbitSetup{}, work)
}

// withClustersAs is withClusters for peers that need more than their nodes and their API.
func (b *testbed) withClustersAs(ctx context.Context, kinds []kind, setup rabbitSetup, work func(field) error) error {
	setup.nodes, setup.management = clusterNodes, true
	return b.withRabbits(ctx, b.peers.among(kinds...), setup, func(rabbits []*contestant) error {
		return b.withCluster(ctx, nil, func(own nodes) error { return work(append(field{warrenAcross(own)}, rabbits...)) })
	})
}

// withSingles runs work with a node of Warren's, one for each of the kinds that was asked for, and the foreign peers.
func (b *testbed) withSingles(ctx context.Context, kinds []kind, work func(field) error) (err error) {
	dir, err := os.MkdirTemp(b.dir, "warren-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	id, err := newIdentity(dir)
	if err != nil {
		return err
	}
	return b.withRabbits(ctx, b.peers.among(kinds...), rabbitSetup{nodes: 1, identity: id}, func(rabbits []*contestant) error {
		secure, err := freeEndpoints(1)
		if err != nil {
			return err
		}
		config := filepath.Join(dir, "warren.conf")
		if err := os.WriteFile(config, []byte(id.config(secure[0].Address)), 0o600); err != nil {
			return err
		}
		return b.withServer(ctx, []string{"--config", config}, func(srv *server) error {
			own := warrenOn(srv)
			own.tlsURL = id.url(secure[0].Address)
			return b.inTurns(ctx, append(field{own}, rabbits...), work)
		})
	})
}

// inTurns freezes the suite's own nodes, so that none works in another's turn, and adds the foreign peers.
func (b *testbed) inTurns(ctx context.Context, f field, work func(field) error) (err error) {
	for _, c := range f {
		c.pauses = freeze(c.pids[0]) == nil
	}
	for _, c := range slices.Clone(b.peers.foreign) {
		f = append(f, &c)
		defer func() { err = errors.Join(err, c.deleteQueues(context.WithoutCancel(ctx))) }()
	}
	return work(f)
}

// turn lets a contestant work.
func (c *contestant) turn(work func() error) error {
	defer flushDisks()
	if err := c.signal(thaw); err != nil {
		return err
	}
	err := work()
	return errors.Join(err, c.signal(freeze))
}

func (c *contestant) signal(send func(pid int) error) error {
	if !c.pauses {
		return nil
	}
	return send(c.pids[0])
}

func (c *contestant) deleteQueues(ctx context.Context) (err error) {
	for _, config := range c.queues {
		config.Messages, config.Duration, config.Keep, config.FirstSequence = 1, 0, false, 0
		_, failure := bench.Run(ctx, config)
		err = errors.Join(err, failure)
	}
	return err
}
