package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/internal/admin"
)

const (
	queuesPerNode  = 4
	ratePerNode    = 50_000
	scalingBurst   = 1000
	scalingRunTime = 4 * time.Second
)

var clusterSizes = []int{1, 3, 5}

// spread is a cluster, and the settings of each node's clients.
type spread struct {
	nodes
	loads []bench.Config
}

func scalingScenario(ctx context.Context, s *session) error {
	messages := max(s.scaled(uint64(scalingRunTime.Seconds()*ratePerNode)), 50*scalingBurst)
	s.section.Method = fmt.Sprintf("Clusters of %d, %d and %d nodes take turns. Every node has %d classic queues of its own, and a publisher and a consumer "+
		"connected to it. Every publisher offers %s messages of 16 B at %s a second, in bursts of %s, so that a node's work and its batches "+
		"are the same in every cluster, and the cores are not full. A node's CPU is its process's user and system time, "+
		"and so includes what it spends on being in the cluster.", clusterSizes[0], clusterSizes[1], clusterSizes[2],
		queuesPerNode, number(float64(messages)), number(ratePerNode), number(scalingBurst))
	return withSpreads(ctx, s, nil, messages, func(spreads []spread) error {
		for round := range s.Rounds {
			s.announce(fmt.Sprintf("round %d of %d", round+1, s.Rounds))
			costs := make([][]float64, len(spreads))
			for turn := range spreads {
				i := (turn + round) % len(spreads)
				var err error
				if costs[i], err = spreads[i].cpuPerMessage(ctx); err != nil {
					return err
				}
			}
			addScaling(s, costs)
		}
		return nil
	})
}

// withSpreads starts the clusters that are still missing, and then runs work.
func withSpreads(ctx context.Context, s *session, started []spread, messages uint64, work func([]spread) error) error {
	if len(started) == len(clusterSizes) {
		return work(started)
	}
	return s.testbed.withNodes(ctx, clusterSizes[len(started)], nil, func(all nodes) error {
		next := spread{nodes: all}
		for _, n := range all {
			load, err := placeOn(ctx, s, n)
			if err != nil {
				return err
			}
			load.Messages, load.Rate, load.Burst, load.InFlight = messages, ratePerNode, scalingBurst, scalingBurst
			next.loads = append(next.loads, load)
		}
		return withSpreads(ctx, s, append(started, next), messages, work)
	})
}

// placeOn gives a node its queues, checks that it has them, and warms it up.
func placeOn(ctx context.Context, s *session, n *node) (bench.Config, error) {
	config := s.configFor(warrenOn(n.server), backlogBodyBytes)
	config.Queues, config.BrokerPID, config.Progress = queuesPerNode, n.pid(), nil
	config, err := place(ctx, config)
	for i := 0; i < queuesPerNode && err == nil; i++ {
		var queue struct{ Node string }
		if queue, err = admin.Get[struct{ Node string }](ctx, n.api, "queues", vhost, config.QueueName(i)); err == nil && queue.Node != n.name {
			err = fmt.Errorf("%s is on %q, not on %s", config.QueueName(i), queue.Node, n.name)
		}
	}
	if config.Messages = s.scaled(ratePerNode); err == nil {
		_, err = bench.Run(ctx, config)
	}
	return config, err
}

// cpuPerMessage loads every node at once, and returns each one's microseconds.
func (c spread) cpuPerMessage(ctx context.Context) ([]float64, error) {
	costs := make([]float64, len(c.loads))
	runs, ctx := errgroup.WithContext(ctx)
	for i, load := range c.loads {
		runs.Go(func() error {
			result, err := bench.Run(ctx, load)
			if err != nil {
				return err
			}
			if result.BrokerCost == nil || result.BrokerCost.CPUSeconds == 0 {
				return errors.New("a node's CPU time cannot be read")
			}
			costs[i] = 1e6 * result.BrokerCost.CPUSeconds / float64(result.Consumed)
			return nil
		})
	}
	return costs, runs.Wait()
}

func addScaling(s *session, costs [][]float64) {
	summary, each := s.section.table("CPU per message"), s.section.table("Each node's CPU per message")
	for _, cluster := range costs {
		row, mean := fmt.Sprint("A cluster of ", len(cluster)), 0.0
		for i, cost := range cluster {
			mean += cost / float64(len(cluster))
			each.add(row, fmt.Sprint("n", i+1), microseconds, cost)
		}
		summary.add(row, "Mean of the nodes", microseconds, mean)
		summary.add(row, "Against one node", times, mean/costs[0][0])
		summary.add(row, "The busiest, against one node", times, slices.Max(cluster)/costs[0][0])
	}
}
