package suite

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
)

func dial(ctx context.Context, url string) (*client.Conn, error) {
	endpoint, err := client.ParseURL(url)
	if err != nil {
		return nil, err
	}
	return client.Dial(ctx, endpoint)
}

func withConn(ctx context.Context, url string, work func(*client.Conn) error) error {
	endpoint, err := client.ParseURL(url)
	if err != nil {
		return err
	}
	return client.With(ctx, endpoint, work)
}

func deleteQueue(ctx context.Context, url, queue string) error {
	return withConn(ctx, url, func(conn *client.Conn) error {
		_, err := client.Call[*wire.QueueDeleteOk](conn, &wire.QueueDelete{Queue: queue})
		return err
	})
}

// holdFirst returns a connection that has been delivered a queue's first
// message, and leaves it unacked until it closes.
func holdFirst(ctx context.Context, url, queue string) (*client.Conn, error) {
	conn, err := dial(ctx, url)
	if err != nil {
		return nil, err
	}
	timeout := time.AfterFunc(startTimeout, conn.Abort)
	defer timeout.Stop()
	if _, err = client.Call[*wire.BasicQosOk](conn, &wire.BasicQos{PrefetchCount: 1}); err == nil {
		_, err = client.Call[*wire.BasicDeliver](conn, &wire.BasicConsume{Queue: queue})
	}
	if err != nil {
		conn.Abort()
		return nil, fmt.Errorf("wait for the first message of %s: %w", queue, err)
	}
	return conn, nil
}
