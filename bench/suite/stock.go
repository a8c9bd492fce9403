package suite

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/bench"
)

// lastStockMessage is the number of the message that tells the consumer that publishing has ended.
const lastStockMessage = math.MaxUint64

// runStockClient runs a flow through one empty queue with RabbitMQ's own Go client.
// A body is its number, and the count of those before it.
func runStockClient(ctx context.Context, config bench.Config) (*bench.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, config.Duration+config.StallTimeout)
	defer cancel()
	ends, ctx := errgroup.WithContext(ctx)
	sending, err := stockChannel(ctx, config.URL)
	if err != nil {
		return nil, err
	}
	receiving, err := stockChannel(ctx, config.URL)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(sending.Confirm(false), receiving.Qos(config.Prefetch, 0, false)); err != nil {
		return nil, err
	}
	deliveries, err := receiving.Consume(config.QueueName(0), "", false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	result, started := &bench.Result{}, time.Now()
	ends.Go(func() (err error) {
		result.Published, err = publishStock(ctx, sending, config)
		return err
	})
	ends.Go(func() (err error) {
		result.Consumed, err = consumeStock(deliveries, uint64(config.AckEvery))
		result.ConsumeRate = float64(result.Consumed) / time.Since(started).Seconds()
		return errors.Join(err, receiving.Close())
	})
	return result, ends.Wait()
}

// stockChannel opens a connection that lasts until ctx ends.
func stockChannel(ctx context.Context, url string) (*amqp.Channel, error) {
	conn, err := amqp.Dial(url)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	return conn.Channel()
}

func publishStock(ctx context.Context, channel *amqp.Channel, config bench.Config) (sent uint64, err error) {
	window, body := make([]*amqp.DeferredConfirmation, config.InFlight), make([]byte, config.BodyBytes)
	queue := config.QueueName(0)
	for end, last := time.Now().Add(config.Duration), false; !last; sent++ {
		slot, number := &window[sent%uint64(len(window))], sent
		if err := awaitStockConfirm(ctx, *slot); err != nil {
			return 0, err
		}
		if last = time.Now().After(end); last {
			number = lastStockMessage
		}
		binary.BigEndian.PutUint64(body, number)
		binary.BigEndian.PutUint64(body[8:], sent)
		if *slot, err = channel.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}); err != nil {
			return 0, err
		}
	}
	for i := 0; i < len(window) && err == nil; i++ {
		err = awaitStockConfirm(ctx, window[i])
	}
	return sent, err
}

func awaitStockConfirm(ctx context.Context, confirm *amqp.DeferredConfirmation) error {
	if confirm == nil {
		return nil
	}
	acked, err := confirm.WaitContext(ctx)
	if err == nil && !acked {
		err = errors.New("a message was not confirmed")
	}
	return err
}

func consumeStock(deliveries <-chan amqp.Delivery, ackEvery uint64) (received uint64, err error) {
	for d := range deliveries {
		if len(d.Body) < 16 || binary.BigEndian.Uint64(d.Body[8:]) != received {
			return 0, fmt.Errorf("lost, repeated or reordered: got %x when message %d was due", d.Body, received)
		}
		received++
		last := binary.BigEndian.Uint64(d.Body) == lastStockMessage
		if last || received%ackEvery == 0 {
			if err := d.Ack(true); err != nil || last {
				return received, err
			}
		}
	}
	return 0, fmt.Errorf("the deliveries ended after %d messages", received)
}
