package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
)

const holesMessages = 20_000_000

// shape is what a consumer with no prefetch leaves of a backlog, when it has taken all of it and disconnects.
type shape struct {
	name string
	// acksEveryOther says that it has acked half.
	acksEveryOther bool
}

var backlogShapes = []shape{{"Every other acked", true}, {"All requeued", false}}

func holesScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("A consumer with no prefetch takes all of a quorum queue's 16 B messages, acks every other one or none, "+
		"and disconnects, which leaves %s. Each round then publishes %s more to it, and as many to an empty queue. "+
		"A restart is timed from starting the processes, after kill -9 of them all, to the first delivery. Memory is that of the largest node.",
		number(float64(s.scaled(holesMessages))), number(float64(s.scaled(3*rateSampleMessages))))
	for _, size := range []int{1, clusterNodes} {
		for _, shape := range backlogShapes {
			column := fmt.Sprintf("%s, nodes: %d", shape.name, size)
			if !s.picked.MatchString(column) {
				continue
			}
			err := s.testbed.withNodes(ctx, size, nil, func(all nodes) error { return measureShape(ctx, s, all, shape, column) })
			if err != nil {
				return fmt.Errorf("%s: %w", column, err)
			}
		}
	}
	return nil
}

func measureShape(ctx context.Context, s *session, all nodes, shape shape, column string) error {
	q, left := newQueue(all[0].server, "shaped", s.quorumConfig(backlogBodyBytes)), s.scaled(holesMessages)
	depth := left
	if shape.acksEveryOther {
		depth *= 2
	}
	s.announce(column + ", fill")
	if _, err := q.fill(ctx, depth); err != nil {
		return err
	}
	s.announce(column + ", take all and leave")
	peaks, err := all.peakMemory(func() error {
		return withConn(ctx, all[0].url(), func(conn *client.Conn) error { return shape.takeAll(conn, q.name(), depth) })
	})
	if err != nil {
		return err
	}
	s.table.addBytes("Anonymous memory, peak while all are held", column, slices.Max(peaks))
	if err = awaitReady(ctx, q, left); err != nil {
		return err
	}
	for round := range s.Rounds {
		s.announce(fmt.Sprintf("%s, round %d of %d", column, round+1, s.Rounds))
		if peaks, err = all.peakMemory(func() error { return compareShapedRate(ctx, s, q, round, column) }); err != nil {
			return err
		}
		s.table.addBytes("Anonymous memory, peak meanwhile", column, slices.Max(peaks))
		if err = measureRestartOfAll(ctx, s, all, q, column); err != nil {
			return err
		}
	}
	return awaitReady(ctx, q, left+q.tail-depth)
}

// takeAll returns once it has had so many deliveries.
func (shape shape) takeAll(conn *client.Conn, queue string, count uint64) error {
	if err := conn.Send(&wire.BasicConsume{Queue: queue, NoWait: true}); err != nil {
		return err
	}
	var acks []byte
	for tag := uint64(0); tag < count; acks = acks[:0] {
		if err := conn.Read(); err != nil {
			return err
		}
		frame, found, err := conn.Next()
		for ; found; frame, found, err = conn.Next() {
			if frame.Type != wire.FrameBody {
				continue
			}
			tag++
			if shape.acksEveryOther && tag%2 == 0 {
				acks = wire.AppendAck(acks, client.Channel, tag, false)
			}
		}
		if err = errors.Join(err, conn.Write(acks)); err != nil {
			return err
		}
	}
	return nil
}

func awaitReady(ctx context.Context, q *queue, want uint64) error {
	return await(ctx, changeTimeout, func(ctx context.Context) error {
		return withConn(ctx, q.server.url(), func(conn *client.Conn) error {
			declared, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: q.name(), Passive: true})
			if err == nil && uint64(declared.MessageCount) != want {
				err = fmt.Errorf("%s has %d messages ready, not %d", q.name(), declared.MessageCount, want)
			}
			return err
		})
	})
}

// compareShapedRate takes samples long enough to include the checkpoints that begin segments.
func compareShapedRate(ctx context.Context, s *session, shaped *queue, round int, column string) error {
	empty := newQueue(shaped.server, "empty", shaped.config)
	queues := [2]*queue{empty, shaped}
	var rates [2]float64
	for turn := range queues {
		i := (turn + round) % len(queues) // Neither always runs in the other's wake.
		result, err := queues[i].fill(ctx, s.scaled(3*rateSampleMessages))
		if err != nil {
			return err
		}
		rates[i] = result.PublishRate
	}
	s.table.add("Publishing, against an empty queue", column, percent, 100*rates[1]/rates[0])
	return deleteQueue(ctx, empty.server.url(), empty.name())
}

func measureRestartOfAll(ctx context.Context, s *session, all nodes, q *queue, column string) error {
	for _, n := range all {
		n.kill()
	}
	started := time.Now()
	var starts errgroup.Group
	for _, n := range all {
		starts.Go(func() error { return n.start(ctx) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	var holder *client.Conn
	err := await(ctx, changeTimeout, func(context.Context) (err error) {
		holder, err = holdFirst(ctx, all[0].url(), q.name())
		return err
	})
	if err != nil {
		return err
	}
	s.table.addTime("First delivery after kill -9", column, time.Since(started))
	var most uint64
	for _, usage := range all.usage() {
		most = max(most, usage.AnonymousBytes)
	}
	s.table.addBytes("Anonymous memory after that", column, most)
	if err = holder.Close(); err != nil || len(all) == 1 {
		return err
	}
	return all[0].lead(ctx, q)
}
