package suite

import (
	"context"
	"fmt"

	"github.com/warrenmq/warren/bench"
)

// queue is one queue that several runs work on in turn. It keeps track of the
// sequence numbers at both ends, so that each run checks its part of the whole.
type queue struct {
	server     *server
	config     bench.Config
	head, tail uint64
}

func newQueue(srv *server, name string, config bench.Config) *queue {
	config.URL, config.Name = srv.url(), name
	return &queue{server: srv, config: config}
}

func (q *queue) name() string { return q.config.QueueName(0) }

func (q *queue) fill(ctx context.Context, messages uint64) (*bench.Result, error) {
	q.tail += messages
	return q.run(ctx, bench.Fill, q.tail-messages, messages, true)
}

func (q *queue) drain(ctx context.Context, messages uint64) (*bench.Result, error) {
	q.head += messages
	return q.run(ctx, bench.Drain, q.head-messages, messages, true)
}

// flow passes messages through a queue that has none ready.
func (q *queue) flow(ctx context.Context, messages uint64) (*bench.Result, error) {
	q.tail += messages
	return q.run(ctx, bench.Flow, q.tail-messages, messages, true)
}

// finish checks that the queue holds exactly what is left, and deletes it.
func (q *queue) finish(ctx context.Context) (*bench.Result, error) {
	result, err := q.run(ctx, bench.Drain, q.head, 0, false)
	if err == nil && result.Consumed != q.tail-q.head {
		return nil, fmt.Errorf("%s held %d messages, not %d", q.name(), result.Consumed, q.tail-q.head)
	}
	return result, err
}

func (q *queue) run(ctx context.Context, mode bench.Mode, first, messages uint64, keep bool) (*bench.Result, error) {
	c := q.config
	c.Mode, c.FirstSequence, c.Messages, c.Keep, c.BrokerPID = mode, first, messages, keep, q.server.pid()
	return bench.Run(ctx, c)
}
