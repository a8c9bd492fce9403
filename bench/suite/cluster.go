package suite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/internal/message"
)

const clusterQueues = 800

func clusterScenario(ctx context.Context, s *session) error {
	queues := int(s.scaled(clusterQueues))
	s.section.Method = fmt.Sprintf("Each broker has %d nodes on this machine. A durable classic queue is declared through the first, "+
		"which so has it; one publisher and one consumer then use it through the second. %s "+
		"For declarations, %d connections spread over the nodes declare %s durable queues, each waiting for its answer.",
		clusterNodes, s.raceMethod(), declarers, number(float64(queues)))
	return s.testbed.withClusters(ctx, []kind{classic}, func(field field) error {
		for _, c := range field {
			c.queueType = "classic"
			c.locate = func(context.Context, string) (string, error) { return c.nodeURLs[1], nil }
		}
		if err := s.race(ctx, field, []workload{small, medium}, s.addRates); err != nil {
			return err
		}
		return raceDeclarations(ctx, s, field, "classic", queues)
	})
}

// raceDeclarations adds a row for durable queues of a type. A peer takes part if that is its own.
func raceDeclarations(ctx context.Context, s *session, f field, queueType string, queues int) error {
	row := "Declaring " + queueType + " queues"
	for round := range s.Rounds {
		rates, err := takeTurns(ctx, s, f, row, round, func(c *contestant) (float64, error) {
			if c.queueType != queueType {
				return 0, errSitsOut
			}
			var rate float64
			err := s.profiled(ctx, c, row, func() (err error) {
				rate, err = declareRate(ctx, c.nodeURLs, queueType, queues)
				return err
			})
			return rate, err
		})
		if err != nil {
			return err
		}
		s.section.table("Declarations").compare(row, queuesPerSecond, rates)
	}
	return nil
}

func declareRate(ctx context.Context, urls []string, queueType string, queues int) (rate float64, err error) {
	conns := make([]*client.Conn, declarers)
	for i := range conns {
		if conns[i], err = dial(ctx, urls[i%len(urls)]); err != nil {
			return 0, err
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
	arguments := message.Table{}.With("x-queue-type", message.String(queueType))
	started := time.Now()
	err = each(func(conn *client.Conn, name string) error {
		_, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: name, Durable: true, Arguments: arguments})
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
	return rate, err
}
