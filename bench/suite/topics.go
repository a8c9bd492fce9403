package suite

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/client"
)

const (
	topicBindings = 100_000
	topicQueues   = 2
	topicRunTime  = 2 * time.Second
)

func (s *session) topics(ctx context.Context) error {
	bindings := int(s.scaled(topicBindings))
	config := s.config(backlogBodyBytes)
	config.Queues, config.Exchange, config.Duration = topicQueues, "amq.topic", time.Duration(s.scaled(uint64(topicRunTime)))
	s.table.Method = fmt.Sprintf("Persistent, confirmed 16 B messages flow through a topic exchange to %d queues in turn, so that "+
		"no route is reused. The exchange then gets %s more bindings, with words, * and #, that none of them match.",
		topicQueues, number(float64(bindings)))
	return s.withServer(ctx, nil, func(srv *server) error {
		config.URL, config.BrokerPID = srv.url(), srv.pid()
		if err := s.measureTopics(ctx, config, "No other bindings"); err != nil {
			return err
		}
		if err := bindPatterns(ctx, srv, config.Exchange, bindings); err != nil {
			return err
		}
		return s.measureTopics(ctx, config, number(float64(bindings))+" bindings")
	})
}

func (s *session) measureTopics(ctx context.Context, config bench.Config, column string) error {
	s.announce(column)
	for range s.Rounds {
		result, err := bench.Run(ctx, config)
		if err != nil {
			return err
		}
		s.addThroughput("Flow", column, result)
	}
	return nil
}

func bindPatterns(ctx context.Context, srv *server, exchange string, bindings int) error {
	const name = "warren-bench-patterns"
	conn, err := client.Dial(ctx, srv.endpoint)
	if err != nil {
		return err
	}
	defer conn.Abort()
	_, err = client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: name})
	shapes := [...]string{"site%d.orders", "*.device%d", "#.alert%d", "#.zone%d.#"}
	for i := 0; i < bindings && err == nil; i++ {
		err = conn.Send(&wire.QueueBind{Queue: name, Exchange: exchange, RoutingKey: fmt.Sprintf(shapes[i%len(shapes)], i), NoWait: true})
	}
	if err != nil {
		return err
	}
	return conn.Close()
}
