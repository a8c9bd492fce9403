package suite

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/internal/message"
)

const (
	hugeBodyBytes = 100 << 20
	hugeClients   = 100
	// A slow consumer pauses after each slowStepBytes, so that all are in the middle of a body at once.
	slowStepBytes = 1 << 20
	slowPause     = 100 * time.Millisecond

	fanOutQueues, fanOutMessages, fanOutBodyBytes = 100, 200, 1 << 20
)

func largeScenario(ctx context.Context, s *session) error {
	clients := int(max(s.scaled(hugeClients), clusterNodes))
	s.section.Method = fmt.Sprintf("%d publishers each send one 100 MiB body at once, and as many consumers, which read 10 MiB a second, each take and check one. "+
		"They are spread over three nodes, and a fifth of them use a quorum queue and the rest a classic one. "+
		"Meanwhile another quorum queue is offered 100 messages of 16 B a second, and one thread syncs a file of its own as often. "+
		"For the fan-out, %d bodies of 1 MiB go to %d queues with one in flight, and the bytes that the busiest node writes are counted until it has been quiet for a while.",
		clients, s.scaled(fanOutMessages), fanOutQueues)
	for _, size := range []int{1, clusterNodes} {
		column := fmt.Sprint("Nodes: ", size)
		if !s.picked.MatchString("Fan-out, " + column) {
			continue
		}
		if err := s.testbed.withNodes(ctx, size, nil, func(all nodes) error { return measureFanOut(ctx, s, all, column) }); err != nil {
			return err
		}
	}
	if !s.picked.MatchString("100 MiB") {
		return nil
	}
	return s.testbed.withCluster(ctx, nil, func(all nodes) error { return measureHugeBodies(ctx, s, all, clients) })
}

func measureFanOut(ctx context.Context, s *session, all nodes, column string) error {
	s.announce("fan out, " + column)
	config := s.quorumConfig(fanOutBodyBytes)
	config.URL, config.Name, config.Queues, config.ExchangeType, config.InFlight = all[0].url(), "fanned", fanOutQueues, "fanout", 1
	config, err := place(ctx, config)
	if err != nil {
		return err
	}
	if len(all) > 1 {
		if _, err = all[0].awaitAllReplicas(ctx, fanOutQueues, formingTimeout, inStep(len(all))); err != nil {
			return err
		}
	}
	config.Mode, config.Messages = bench.Fill, s.scaled(fanOutMessages)
	written, err := mostWritten(all.pids(), func() error {
		if _, err := bench.Run(ctx, config); err != nil {
			return err
		}
		// Whatever the nodes have put off, such as syncing directories, counts too.
		return sleep(ctx, s.Settle)
	})
	if err != nil {
		return err
	}
	s.table.add("Fan-out: written, against the bodies once", column, times, float64(written)/float64(config.Messages*fanOutBodyBytes))
	config.Mode, config.Keep = bench.Drain, false
	_, err = bench.Run(ctx, config)
	return err
}

func measureHugeBodies(ctx context.Context, s *session, all nodes, clients int) error {
	column := fmt.Sprint("Nodes: ", len(all))
	small := newQueue(all[1].server, "small", s.quorumConfig(backlogBodyBytes))
	if _, err := small.flow(ctx, 1); err != nil {
		return err
	}
	err := withConn(ctx, all[0].url(), func(conn *client.Conn) error {
		return errors.Join(declareOfType(conn, "classic"), declareOfType(conn, "quorum"))
	})
	if err != nil {
		return err
	}
	s.announce("100 MiB bodies")
	var longestConfirm, longestSync time.Duration
	started := time.Now()
	peaks, err := all.peakMemory(func() (err error) {
		longestConfirm, err = small.longestConfirm(ctx, 100, func(ctx context.Context) (err error) {
			longestSync, err = longestSyncDuring(all.root(), func() error { return passHugeBodies(ctx, all, clients) })
			return err
		})
		return err
	})
	if err != nil {
		return err
	}
	s.table.add("100 MiB bodies: all have passed in", column, seconds, time.Since(started).Seconds())
	s.table.addBytes("100 MiB bodies: peak anonymous memory of a node", column, slices.Max(peaks))
	var resident uint64
	for _, usage := range all.usage() {
		resident = max(resident, usage.PeakResidentBytes)
	}
	s.table.addBytes("100 MiB bodies: peak resident memory", column, resident)
	s.table.addTime("Longest 16 B confirm meanwhile", column, longestConfirm)
	s.table.addTime("Longest fdatasync of another process meanwhile", column, longestSync)
	return nil
}

// declareOfType declares a queue that is named for its type.
func declareOfType(conn *client.Conn, queueType string) error {
	arguments := message.Table{}.With("x-queue-type", message.String(queueType))
	_, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: queueType, Durable: true, Arguments: arguments})
	return err
}

// longestSyncDuring shows how long the disk itself keeps a small write waiting.
func longestSyncDuring(dir string, work func() error) (longest time.Duration, err error) {
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	done := make(chan error, 1)
	go func() { done <- work() }()
	var failure error
	for ticks := time.Tick(10 * time.Millisecond); ; {
		select {
		case err = <-done:
			return longest, errors.Join(err, failure)
		case <-ticks:
		}
		began := time.Now()
		_, err = file.WriteAt(make([]byte, backlogBodyBytes), 0)
		failure = cmp.Or(failure, err, syncData(file))
		longest = max(longest, time.Since(began))
	}
}

func passHugeBodies(ctx context.Context, all nodes, clients int) error {
	group, ctx := errgroup.WithContext(ctx)
	// No client holds a body: each is this block over and over, which is one whole frame.
	block := make([]byte, 64<<10)
	_, _ = rand.Read(block) // It cannot fail.
	for i := range clients {
		queue := "classic"
		if i%5 == 0 {
			queue = "quorum"
		}
		group.Go(func() error {
			return withConn(ctx, all[i%len(all)].url(), func(conn *client.Conn) error { return sendHugeBody(conn, queue, block) })
		})
		group.Go(func() error {
			return withConn(ctx, all[(i+1)%len(all)].url(), func(conn *client.Conn) error { return takeHugeBody(conn, queue, block) })
		})
	}
	return group.Wait()
}

func sendHugeBody(conn *client.Conn, queue string, block []byte) error {
	if _, err := client.Call[*wire.ConfirmSelectOk](conn, &wire.ConfirmSelect{}); err != nil {
		return err
	}
	properties := message.Properties{Flags: message.FlagDeliveryMode, DeliveryMode: message.Persistent}
	head := wire.AppendMethod(nil, client.Channel, &wire.BasicPublish{RoutingKey: queue})
	err := conn.Write(wire.AppendContentHeader(head, client.Channel, hugeBodyBytes, properties.Append(nil)))
	frame := wire.AppendBody(nil, client.Channel, block, conn.FrameMax())
	for sent := 0; sent < hugeBodyBytes && err == nil; sent += len(block) {
		err = conn.Write(frame)
	}
	if err != nil {
		return err
	}
	return eachFrame(conn, func(answer wire.Frame) (bool, error) {
		if id, _ := wire.PeekMethodID(answer.Payload); id != wire.IDBasicAck {
			return false, fmt.Errorf("a body was answered with %s", id)
		}
		return false, nil
	})
}

// takeHugeBody cancels its consumer before it acks, so that it is sent only one.
func takeHugeBody(conn *client.Conn, queue string, block []byte) error {
	if _, err := client.Call[*wire.BasicQosOk](conn, &wire.BasicQos{PrefetchCount: 1}); err != nil {
		return err
	}
	if err := conn.Send(&wire.BasicConsume{Queue: queue, ConsumerTag: "slow", NoWait: true}); err != nil {
		return err
	}
	received, repeated := 0, slices.Concat(block, block, block)
	err := eachFrame(conn, func(frame wire.Frame) (more bool, err error) {
		if frame.Type != wire.FrameBody {
			return true, nil
		}
		if !bytes.HasPrefix(repeated[received%len(block):], frame.Payload) {
			return false, fmt.Errorf("a body differs after %d bytes", received)
		}
		before := received
		received += len(frame.Payload)
		if received/slowStepBytes > before/slowStepBytes {
			time.Sleep(slowPause)
		}
		return received < hugeBodyBytes, nil
	})
	if err != nil {
		return err
	}
	if _, err = client.Call[*wire.BasicCancelOk](conn, &wire.BasicCancel{ConsumerTag: "slow"}); err != nil {
		return err
	}
	return conn.Write(wire.AppendAck(nil, client.Channel, 1, false))
}

// eachFrame reads until visit wants no more.
func eachFrame(conn *client.Conn, visit func(wire.Frame) (more bool, err error)) error {
	for {
		frame, found, err := conn.Next()
		more := true
		switch {
		case err != nil:
		case found:
			more, err = visit(frame)
		default:
			err = conn.Read()
		}
		if err != nil || !more {
			return err
		}
	}
}
