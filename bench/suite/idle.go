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

const (
	idleQueues      = 100_000
	idleConnections = 10_000
	declarers       = 16
	idleWatchTime   = 10 * time.Second
	// heartbeatWatchTime is long enough for a heartbeat in each direction on every connection.
	heartbeatWatchTime = 30 * time.Second
	// busyShare is the share of a core above which a node is still at work on its boot.
	busyShare = 0.1
)

func idleScenario(ctx context.Context, s *session) error {
	queues, connections := int(s.scaled(idleQueues)), int(s.scaled(idleConnections))
	s.section.Method = fmt.Sprintf("%s durable queues are declared from %d connections. The node is killed, and a boot is timed from "+
		"starting the process to a client's login. Memory and CPU are read over %s of idleness, once the boot's background work has ended. "+
		"The queues then get a message each, the node is stopped gracefully, and all is measured again. "+
		"On another node, %s connections each log in and open a channel, and are watched for %s, with heartbeats.",
		number(float64(queues)), declarers, idleWatchTime, number(float64(connections)), heartbeatWatchTime)
	if s.picked.MatchString("Queues") {
		if err := s.testbed.withServer(ctx, nil, func(srv *server) error { return measureQueues(ctx, s, srv, queues) }); err != nil {
			return err
		}
	}
	if !s.picked.MatchString("Connections") {
		return nil
	}
	return s.testbed.withServer(ctx, nil, func(srv *server) error { return measureConnections(ctx, s, srv, connections) })
}

func idleQueueName(i int) string { return fmt.Sprintf("warren-bench-idle-%d", i) }

// eachQueue deals the queues over several connections in confirm mode, and those over the servers.
// Turn counts a connection's queues from 1.
func eachQueue(ctx context.Context, servers []*server, queues int, work func(conn *client.Conn, name string, turn uint64) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for first := range declarers {
		group.Go(func() error {
			conn, err := client.Dial(ctx, servers[first%len(servers)].endpoint)
			if err != nil {
				return err
			}
			_, err = client.Call[*wire.ConfirmSelectOk](conn, &wire.ConfirmSelect{})
			for i := first; i < queues && err == nil; i += declarers {
				err = work(conn, idleQueueName(i), uint64(i/declarers+1))
			}
			return errors.Join(err, conn.Close())
		})
	}
	return group.Wait()
}

func declareEach(ctx context.Context, servers []*server, queues int, arguments message.Table) error {
	return eachQueue(ctx, servers, queues, func(conn *client.Conn, name string, _ uint64) error {
		_, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: name, Durable: true, Arguments: arguments})
		return err
	})
}

func publishToEach(ctx context.Context, servers []*server, queues int) error {
	persistent := (&message.Properties{Flags: message.FlagDeliveryMode, DeliveryMode: message.Persistent}).Append(nil)
	return eachQueue(ctx, servers, queues, func(conn *client.Conn, name string, turn uint64) error {
		frames := wire.AppendMethod(nil, client.Channel, &wire.BasicPublish{RoutingKey: name})
		return errors.Join(conn.Write(wire.AppendContentHeader(frames, client.Channel, 0, persistent)), awaitConfirm(conn, turn))
	})
}

func checkEachHolds(ctx context.Context, servers []*server, queues int, depth uint32) error {
	return eachQueue(ctx, servers, queues, func(conn *client.Conn, name string, _ uint64) error {
		found, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: name, Passive: true})
		if err == nil && found.MessageCount != depth {
			err = fmt.Errorf("%s has %d messages, not %d", name, found.MessageCount, depth)
		}
		return err
	})
}

func measureQueues(ctx context.Context, s *session, srv *server, queues int) error {
	const empty, holding = "Empty queues", "Queues with a message each"
	s.announce("declare")
	started := time.Now()
	err := declareEach(ctx, []*server{srv}, queues, nil)
	if err != nil {
		return err
	}
	s.table.add("Declare", empty, queuesPerSecond, float64(queues)/time.Since(started).Seconds())
	if err = measureBoot(ctx, s, srv, empty, queues, 0); err != nil {
		return err
	}
	s.announce("publish to each")
	if err = publishToEach(ctx, []*server{srv}, queues); err == nil {
		err = srv.stop()
	}
	if err != nil {
		return err
	}
	return measureBoot(ctx, s, srv, holding, queues, 1)
}

func measureBoot(ctx context.Context, s *session, srv *server, column string, queues int, depth uint32) error {
	s.announce(column + ", boot")
	for range s.Rounds {
		srv.kill()
		started := time.Now()
		if err := srv.start(ctx); err != nil {
			return err
		}
		s.table.addTime("Boot", column, time.Since(started))
	}
	if err := measureIdleness(ctx, s, srv, column, idleWatchTime); err != nil {
		return err
	}
	return checkEachHolds(ctx, []*server{srv}, queues, depth)
}

// cpuShare is the share of a core that the server uses over a time.
func cpuShare(ctx context.Context, srv *server, over time.Duration) (float64, error) {
	before, _ := srv.usage()
	err := sleep(ctx, over)
	after, _ := srv.usage()
	return (after.CPUSeconds - before.CPUSeconds) / over.Seconds(), err
}

func measureIdleness(ctx context.Context, s *session, srv *server, column string, over time.Duration) error {
	share, err := 1.0, error(nil)
	for waited := 0; share > busyShare && err == nil && waited < 120; waited++ {
		share, err = cpuShare(ctx, srv, time.Second)
	}
	if err == nil {
		share, err = cpuShare(ctx, srv, over)
	}
	if usage, ok := srv.usage(); ok && err == nil {
		s.table.addBytes("Resident memory, idle", column, usage.ResidentBytes)
		s.table.add("CPU, idle, of one core", column, percent, 100*share)
	}
	return err
}

func measureConnections(ctx context.Context, s *session, srv *server, connections int) error {
	const column = "Connections"
	s.announce("connect")
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	before, _ := srv.usage()
	for range connections {
		if _, err := client.Dial(ctx, srv.endpoint); err != nil {
			return err
		}
	}
	err := measureIdleness(ctx, s, srv, column, heartbeatWatchTime)
	if after, ok := srv.usage(); ok && err == nil {
		s.table.add("Resident memory for each", column, kibibytes, (float64(after.ResidentBytes)-float64(before.ResidentBytes))/1024/float64(connections))
	}
	return err
}
