package suite

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/internal/message"
	"golang.org/x/sync/errgroup"
)

const (
	deepStreamMessages = 100_000_000
	seeks              = 20
	pacedReaders       = 100
	// A paced reader acks its whole prefetch at each turn.
	readerPrefetch = 100
	readerTurn     = readerPrefetch * time.Second / pacedRate
	deepColumn     = "One node"
)

func deepStreamScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("A stream is filled with %s messages of 16 B. Each round kills the node, and times its start to the first delivery, "+
		"and then %d seeks to random times from basic.consume to the first delivery. It publishes %s more with no reader, and as many beside "+
		"%d readers that start at evenly spread offsets and take %s a second each. The page cache stays warm.",
		number(float64(s.scaled(deepStreamMessages))), seeks, number(float64(s.scaled(3*rateSampleMessages))), pacedReaders, number(pacedRate))
	return s.testbed.withNodes(ctx, 1, nil, func(all nodes) error {
		config := s.config(backlogBodyBytes)
		config.QueueType = streamType
		stream, began := newQueue(all[0].server, "deep", config), time.Now()
		s.announce("fill")
		filled, err := stream.fill(ctx, s.scaled(deepStreamMessages))
		if err != nil {
			return err
		}
		if cost := filled.BrokerCost; cost != nil {
			s.table.addBytes("Anonymous memory, peak while filling", deepColumn, cost.PeakAnonymousBytes)
		}
		for round := range s.Rounds {
			s.announce(fmt.Sprintf("round %d of %d", round+1, s.Rounds))
			if err = measureSeeks(ctx, s, stream, began, round); err == nil {
				err = measureReaders(ctx, s, all, stream)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// openReader returns a connection that has subscribed to a stream.
func openReader(ctx context.Context, stream *queue, prefetch uint16, start message.Value) (conn *client.Conn, asked time.Time, err error) {
	if conn, err = dial(ctx, stream.server.url()); err != nil {
		return nil, asked, err
	}
	if _, err = client.Call[*wire.BasicQosOk](conn, &wire.BasicQos{PrefetchCount: prefetch}); err == nil {
		asked = time.Now()
		err = conn.Send(&wire.BasicConsume{Queue: stream.name(), NoWait: true, Arguments: message.Table{{Name: message.OffsetHeader, Value: start}}})
	}
	if err != nil {
		conn.Abort()
	}
	return conn, asked, err
}

// awaitBodies reads until so many messages have come, which is all that the reader has credit for.
func awaitBodies(conn *client.Conn, count int) error {
	for count > 0 {
		frame, found, err := conn.Next()
		if err == nil && !found {
			err = conn.Read()
		}
		if err != nil {
			return err
		}
		if found && frame.Type == wire.FrameBody {
			count--
		}
	}
	return nil
}

// seek returns how long a reader's first message took.
func seek(ctx context.Context, stream *queue, start message.Value) (time.Duration, error) {
	conn, asked, err := openReader(ctx, stream, 1, start)
	if err != nil {
		return 0, err
	}
	defer conn.Abort()
	defer time.AfterFunc(startTimeout, conn.Abort).Stop()
	err = awaitBodies(conn, 1)
	return time.Since(asked), err
}

func measureSeeks(ctx context.Context, s *session, stream *queue, began time.Time, round int) error {
	span := time.Since(began)
	if _, err := stream.fill(ctx, 1); err != nil { // So that every time has a message after it.
		return err
	}
	stream.server.kill()
	restarted := time.Now()
	if err := stream.server.start(ctx); err != nil {
		return err
	}
	if _, err := seek(ctx, stream, message.String("first")); err != nil {
		return err
	}
	s.table.addTime("First delivery after kill -9", deepColumn, time.Since(restarted))
	var slowest time.Duration
	random := rand.New(rand.NewPCG(s.Seed, uint64(round)))
	for range seeks {
		moment := began.Add(time.Duration(random.Int64N(int64(span))))
		took, err := seek(ctx, stream, message.Timestamp(uint64(moment.Unix())))
		if err != nil {
			return err
		}
		slowest = max(slowest, took)
	}
	s.table.addTime("Slowest seek to a time", deepColumn, slowest)
	return nil
}

func measureReaders(ctx context.Context, s *session, all nodes, stream *queue) error {
	sample := s.scaled(3 * rateSampleMessages)
	alone, err := stream.fill(ctx, sample)
	if err != nil {
		return err
	}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	var readers errgroup.Group
	var taken atomic.Uint64
	for i := range uint64(pacedReaders) {
		conn, _, err := openReader(reading, stream, readerPrefetch, message.Int64(int64(stream.tail/pacedReaders*i)))
		if err != nil {
			return err
		}
		readers.Go(func() error { return readAtPace(reading, conn, &taken) })
	}
	var beside *bench.Result
	began, before := time.Now(), taken.Load()
	peaks, err := all.peakMemory(func() (err error) {
		beside, err = stream.fill(ctx, sample)
		return err
	})
	rate := float64(taken.Load()-before) / time.Since(began).Seconds()
	stop()
	if err = errors.Join(err, readers.Wait()); err != nil {
		return err
	}
	s.table.add("The readers together", deepColumn, perSecond, rate)
	s.table.add("Publishing beside the readers, against none", deepColumn, percent, 100*beside.PublishRate/alone.PublishRate)
	s.table.addBytes("Anonymous memory, peak with the readers", deepColumn, peaks[0])
	return nil
}

// readAtPace ends with its context, which also closes the connection.
func readAtPace(ctx context.Context, conn *client.Conn, taken *atomic.Uint64) error {
	turns := time.Tick(readerTurn)
	for tag := uint64(readerPrefetch); ; tag += readerPrefetch {
		err := awaitBodies(conn, readerPrefetch)
		if err == nil {
			taken.Add(readerPrefetch)
			<-turns
			err = conn.Write(wire.AppendAck(nil, client.Channel, tag, true))
		}
		select {
		case <-ctx.Done():
			return nil // The end of the run closes the connection.
		default:
		}
		if err != nil {
			return err
		}
	}
}
