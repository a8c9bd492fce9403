package suite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/client"
)

const (
	clusterNodes   = 3
	clusterRunTime = 3 * time.Second
	clusterQueues  = 800
)

func (s *session) cluster(ctx context.Context) error {
	runTime, queues := time.Duration(s.scaled(uint64(clusterRunTime))), int(s.scaled(clusterQueues))
	s.table.Method = fmt.Sprintf("Each broker has %d nodes on this machine. A durable classic queue is declared through the first, "+
		"which so has it; one publisher (persistent, 1,000 confirms in flight) and one acking consumer then use it through the second for %s. "+
		"For declarations, %d connections spread over the nodes declare %s durable queues, each waiting for its answer. "+
		"After a round that is discarded, the brokers take turns, and a ratio is of one round's two runs.",
		clusterNodes, runTime, declarers, number(float64(queues)))
	return s.withCluster(ctx, func(own []string) error {
		brokers := [][]string{own}
		if len(s.PeerCluster) > 1 {
			brokers = append(brokers, s.PeerCluster)
		}
		var err error
		for round := 0; round <= s.Rounds && err == nil; round++ {
			s.announce(fmt.Sprintf("round %d of %d", round, s.Rounds))
			for _, w := range workloads[:2] {
				config := s.config(w.bodyBytes)
				config.Duration = runTime
				err = errors.Join(err, s.contest(brokers, round, "Through another node, "+w.name, perSecond, func(urls []string) (string, float64, error) {
					return forwardedRate(ctx, config, urls)
				}))
			}
			err = errors.Join(err, s.contest(brokers, round, "Declaring durable queues", queuesPerSecond, func(urls []string) (string, float64, error) {
				return declareRate(ctx, urls, queues)
			}))
		}
		return err
	})
}

// contest measures each broker once. Round zero only warms them up.
func (s *session) contest(brokers [][]string, round int, row, unit string, measure func(urls []string) (broker string, rate float64, err error)) (err error) {
	names, rates := make([]string, len(brokers)), make([]float64, len(brokers))
	for turn := range brokers {
		i := (turn + round) % len(brokers) // Neither always runs in the other's wake.
		if names[i], rates[i], err = measure(brokers[i]); err != nil {
			return fmt.Errorf("%s, on %s: %w", row, [...]string{"Warren", "the peer"}[i], err)
		}
	}
	if names[0] = "Warren"; round == 0 {
		return nil
	}
	for i := range brokers {
		s.table.add(row, names[i], unit, rates[i])
	}
	if len(rates) > 1 {
		s.table.add(row, "Ratio", times, rates[0]/rates[1])
	}
	return nil
}

// withCluster runs work on the AMQP URLs of a new cluster.
func (s *session) withCluster(ctx context.Context, work func(urls []string) error) (err error) {
	root, err := os.MkdirTemp(s.Dir, "warren-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	var nodes []*server
	var urls, addresses []string
	for i := range clusterNodes {
		clients, clientsErr := freeEndpoint()
		peers, peersErr := freeEndpoint()
		node := &server{executable: s.Executable, endpoint: clients, root: filepath.Join(root, fmt.Sprint(i))}
		if err = errors.Join(clientsErr, peersErr, os.Mkdir(node.root, 0o700)); err != nil {
			return err
		}
		nodes, urls, addresses = append(nodes, node), append(urls, node.url()), append(addresses, peers.Address)
	}
	starts, starting := errgroup.WithContext(ctx)
	for i, node := range nodes {
		node.flags = []string{"--cluster-listen", addresses[i], "--join", strings.Join(addresses, ","), "--cookie-file", filepath.Join(root, "cookie")}
		defer node.kill()
		starts.Go(func() error { return node.start(starting) })
	}
	if err = starts.Wait(); err == nil {
		err = work(urls)
	}
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w%s", err, nodes[0].logTail())
	}
	return err
}

// forwardedRate passes one message through the first node, to place the queue there, and then measures through the second.
func forwardedRate(ctx context.Context, config bench.Config, urls []string) (string, float64, error) {
	config.Name, config.QueueType = "forwarded", "classic"
	config.QueueArguments = map[string]string{"x-queue-leader-locator": "client-local"}
	placing := config
	placing.URL, placing.Messages, placing.Duration, placing.Keep = urls[0], 1, 0, true
	if _, err := bench.Run(ctx, placing); err != nil {
		return "", 0, err
	}
	config.URL, config.FirstSequence = urls[1], 1
	result, err := bench.Run(ctx, config)
	if err != nil {
		return "", 0, err
	}
	return result.Broker, result.ConsumeRate, nil
}

func declareRate(ctx context.Context, urls []string, queues int) (broker string, rate float64, err error) {
	conns := make([]*client.Conn, declarers)
	for i := range conns {
		endpoint, err := client.ParseURL(urls[i%len(urls)])
		if err == nil {
			conns[i], err = client.Dial(ctx, endpoint)
		}
		if err != nil {
			return "", 0, err
		}
		defer conns[i].Abort()
	}
	each := func(work func(conn *client.Conn, name string) error) error {
		var group errgroup.Group
		for first, conn := range conns {
			group.Go(func() (err error) {
				for i := first; i < queues && err == nil; i += len(conns) {
					err = work(conn, idleQueueName(i))
				}
				return err
			})
		}
		return group.Wait()
	}
	started := time.Now()
	err = each(func(conn *client.Conn, name string) error {
		_, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: name, Durable: true})
		return err
	})
	rate = float64(queues) / time.Since(started).Seconds()
	err = errors.Join(err, each(func(conn *client.Conn, name string) error {
		_, err := client.Call[*wire.QueueDeleteOk](conn, &wire.QueueDelete{Queue: name})
		return err
	}))
	for _, conn := range conns {
		err = errors.Join(err, conn.Close())
	}
	return conns[0].Broker(), rate, err
}
