package suite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenmq/warren/bench"
)

const (
	pacedRate = 1000
	// probeRate is lower, for a catch-up: each lone message costs three syncs, on the cores and the disk that are being timed.
	probeRate = 100
	// pacedInFlight is so many that a stall never holds the publisher back.
	pacedInFlight = 60 * pacedRate
	pacedLeadIn   = 300 * time.Millisecond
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

// through makes later runs connect to another node.
func (q *queue) through(srv *server) { q.server, q.config.URL = srv, srv.url() }

// longestConfirm publishes at a steady pace from shortly before an event until
// it returns, and gives the longest that a message waited, from when it was due.
func (q *queue) longestConfirm(ctx context.Context, rate int, event func(context.Context) error) (time.Duration, error) {
	paced := *q
	paced.config.Rate, paced.config.InFlight = rate, pacedInFlight
	paced.config.Meanwhile = func(ctx context.Context) error {
		if err := sleep(ctx, pacedLeadIn); err != nil {
			return err
		}
		return event(ctx)
	}
	result, err := paced.run(ctx, bench.Fill, q.tail, 0, true)
	if err != nil {
		return 0, err
	}
	if result.ConfirmLatency == nil {
		return 0, errors.New("the paced publisher sent nothing")
	}
	q.tail += result.Published
	return time.Duration(result.ConfirmLatency.Max) * time.Microsecond, nil
}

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
