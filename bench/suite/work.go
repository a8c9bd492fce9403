package suite

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/internal/message"
)

func workScenario(ctx context.Context, s *session) error {
	s.section.Method = "Warren's quorum queue orders by key, with one message of each in flight, or deduplicates by message_id for an hour. " +
		"The peer's is a plain quorum queue. Bodies are of 16 B, with 1,000 in flight. " + s.raceMethod()
	race := func(place string) func(field) error {
		return func(f field) error {
			f[0].queueType = quorum.queueType
			return s.race(ctx, f, []workload{
				{name: "Order by 1,000 keys, " + place, bodyBytes: 16, inFlight: 1000, groups: 1000},
				{name: "Deduplication, " + place, bodyBytes: 16, inFlight: 1000, dedup: time.Hour},
			}, s.addRates)
		}
	}
	if err := s.testbed.withSingles(ctx, []kind{quorum}, race("one node")); err != nil {
		return err
	}
	return s.testbed.withClusters(ctx, []kind{quorum}, race("three replicas"))
}

const deepWorkMessages = 10_000_000

// deepWork is a deep queue in one state.
type deepWork struct {
	name string
	// build fills the queue.
	build func(ctx context.Context, q *queue, depth uint64) error
	// serve returns once the queue has done what that state could hold up.
	serve func(ctx context.Context, q *queue) error
}

var deepWorks = []deepWork{
	{"The first 9 million share a key", buildHotKey, takeTwo},
	{"A million keys", buildManyKeys, takeTwo},
	{"Remembered keys", buildRemembered, publishOneMore},
	{"Backing off", buildBackingOff, passOneMore},
	{"Delayed", buildDelayed, passOneMore},
}

func deepWorkScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("A quorum queue on one node gets %s messages of 16 B. It serves once two keys have each had a delivery, a publish has been checked "+
		"against the keys and confirmed, or a new message has been delivered past those that wait. A restart is timed from starting the process, after kill -9, "+
		"until it serves. The page cache stays warm.", number(float64(s.scaled(deepWorkMessages))))
	for _, w := range deepWorks {
		if !s.picked.MatchString(w.name) {
			continue
		}
		s.announce(w.name)
		if err := s.testbed.withNodes(ctx, 1, nil, func(all nodes) error { return w.measure(ctx, s, all) }); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

func (w deepWork) measure(ctx context.Context, s *session, all nodes) error {
	q := newQueue(all[0].server, "work", s.quorumConfig(backlogBodyBytes))
	var took time.Duration
	peaks, err := all.peakMemory(func() error {
		if err := w.build(ctx, q, s.scaled(deepWorkMessages)); err != nil {
			return err
		}
		began := time.Now()
		defer func() { took = time.Since(began) }()
		return w.serve(ctx, q)
	})
	if err != nil {
		return err
	}
	s.table.addBytes(w.name, "Anonymous memory, peak", peaks[0])
	s.table.addTime(w.name, "It serves after", took)
	for range s.Rounds {
		q.server.kill()
		began := time.Now()
		if err := q.server.start(ctx); err != nil {
			return err
		}
		if err := w.serve(ctx, q); err != nil {
			return err
		}
		s.table.addTime(w.name, "Restart", time.Since(began))
	}
	return nil
}

func buildHotKey(ctx context.Context, q *queue, depth uint64) error {
	q.config.Groups = 1
	if _, err := q.fill(ctx, depth-depth/10); err != nil {
		return err
	}
	q.config.Groups = 1000
	_, err := q.fill(ctx, max(depth/10, 2))
	return err
}

func buildManyKeys(ctx context.Context, q *queue, depth uint64) error {
	q.config.Groups = int(max(depth/10, 2))
	_, err := q.fill(ctx, depth)
	return err
}

// takeTwo gets two keys' messages, as a key has only one in flight.
func takeTwo(ctx context.Context, q *queue) error {
	return withConn(ctx, q.server.url(), func(conn *client.Conn) error {
		defer time.AfterFunc(startTimeout, conn.Abort).Stop()
		if _, err := client.Call[*wire.BasicQosOk](conn, &wire.BasicQos{PrefetchCount: 2}); err != nil {
			return err
		}
		return cmp.Or(conn.Send(&wire.BasicConsume{Queue: q.name(), NoWait: true}), awaitBodies(conn, 2))
	})
}

func buildRemembered(ctx context.Context, q *queue, depth uint64) error {
	q.config.Dedup = 24 * time.Hour
	_, err := q.flow(ctx, depth)
	return err
}

func publishOneMore(ctx context.Context, q *queue) error {
	_, err := q.fill(ctx, 1)
	return err
}

func passOneMore(ctx context.Context, q *queue) error {
	return withConn(ctx, q.server.url(), func(conn *client.Conn) error {
		defer time.AfterFunc(startTimeout, conn.Abort).Stop()
		frames := wire.AppendMethod(nil, client.Channel, &wire.BasicPublish{RoutingKey: q.name()})
		frames = wire.AppendContentHeader(frames, client.Channel, backlogBodyBytes, new(message.Properties).Append(nil))
		frames = wire.AppendBody(frames, client.Channel, make([]byte, backlogBodyBytes), conn.FrameMax())
		frames = wire.AppendMethod(frames, client.Channel, &wire.BasicConsume{Queue: q.name(), NoAck: true, NoWait: true})
		return cmp.Or(conn.Write(frames), awaitBodies(conn, 1))
	})
}

// buildBackingOff has a consumer nack every message, a thousand at a time.
func buildBackingOff(ctx context.Context, q *queue, depth uint64) error {
	const prefetch = 1000
	q.config.QueueArguments = map[string]string{"x-delayed-retry-min": "3600000"}
	if _, err := q.fill(ctx, depth); err != nil {
		return err
	}
	return withConn(ctx, q.server.url(), func(conn *client.Conn) error {
		_, err := client.Call[*wire.BasicQosOk](conn, &wire.BasicQos{PrefetchCount: prefetch})
		err = cmp.Or(err, conn.Send(&wire.BasicConsume{Queue: q.name(), NoWait: true}))
		for tag := uint64(0); tag < depth && err == nil; {
			count := min(prefetch, depth-tag)
			tag += count
			err = cmp.Or(awaitBodies(conn, int(count)), conn.Send(&wire.BasicNack{DeliveryTag: tag, Multiple: true, Requeue: true}))
		}
		return err
	})
}

// buildDelayed spreads the due times over a day, from an hour on, in no order.
func buildDelayed(ctx context.Context, q *queue, depth uint64) error {
	const day, stride, sentTogether = 86_400_000, 2_654_435_761, 1000
	if _, err := q.flow(ctx, 1); err != nil {
		return err
	}
	return withConn(ctx, q.server.url(), func(conn *client.Conn) error {
		var frames []byte
		body, publish := make([]byte, backlogBodyBytes), &wire.BasicPublish{RoutingKey: q.name()}
		for n := range depth {
			delay := message.Int64(time.Hour.Milliseconds() + int64(n*stride%day))
			properties := message.Properties{Flags: message.FlagHeaders, Headers: message.AppendTable(nil, message.Table{{Name: "x-opt-delivery-delay", Value: delay}})}
			frames = wire.AppendContentHeader(wire.AppendMethod(frames, client.Channel, publish), client.Channel, backlogBodyBytes, properties.Append(nil))
			if frames = wire.AppendBody(frames, client.Channel, body, conn.FrameMax()); (n+1)%sentTogether != 0 && n+1 < depth {
				continue
			}
			if err := conn.Write(frames); err != nil {
				return err
			}
			frames = frames[:0]
		}
		return nil
	})
}
