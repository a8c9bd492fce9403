package suite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/client"
)

const (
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
	return s.withCluster(ctx, nil, func(own nodes) error {
		brokers := [][]string{own.urls()}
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

// place declares a queue through a node, which so has it, and passes its first message through it.
func place(ctx context.Context, config bench.Config, url string) error {
	config.URL, config.Messages, config.Duration, config.Keep = url, 1, 0, true
	_, err := bench.Run(ctx, config)
	return err
}

// forwardedRate places the queue on the first node, and measures through the second.
func forwardedRate(ctx context.Context, config bench.Config, urls []string) (string, float64, error) {
	config.Name, config.QueueType = "forwarded", "classic"
	config.QueueArguments = map[string]string{"x-queue-leader-locator": "client-local"}
	if err := place(ctx, config, urls[0]); err != nil {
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
