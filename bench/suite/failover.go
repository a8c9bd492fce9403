package suite

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const failoverMessages = 10_000_000

// fault is a way to lose a node.
type fault struct {
	name   string
	inject func(*server) error
	// watch is how long publishing goes on afterwards. A longer gap is still
	// measured in full, as the node stays away until all is confirmed.
	watch time.Duration
	ends  bool // The process does.
}

var faults = []fault{
	{"kill -9", func(s *server) error { s.kill(); return nil }, 500 * time.Millisecond, true},
	{"a graceful stop", (*server).stop, 500 * time.Millisecond, true},
	{"SIGSTOP", func(s *server) error { return freeze(s.pid()) }, 2 * time.Second, false},
}

func failoverScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("A publisher offers %s persistent 16 B messages a second to a quorum queue on three nodes, through a follower. "+
		"The leader is lost, and stays away until all is confirmed. The gap is the longest that any message waited for its confirm, "+
		"from when it was due; a nack or a lost connection fails the run. A restart is timed from starting the process; the page cache stays warm. "+
		"The empty queue is drained after each fault and the deep one after the last, and each must hold every confirmed message, once and in order.",
		number(pacedRate))
	for _, depth := range []uint64{0, s.scaled(failoverMessages)} {
		column := "Empty queue"
		if depth > 0 {
			column = number(float64(depth)) + " queued"
		}
		if err := s.testbed.withCluster(ctx, nil, func(all nodes) error { return measureFailovers(ctx, s, all, depth, column) }); err != nil {
			return fmt.Errorf("%s: %w", column, err)
		}
	}
	return nil
}

func measureFailovers(ctx context.Context, s *session, all nodes, depth uint64, column string) error {
	s.announce(column + ", fill")
	q := newQueue(all[0].server, "failover", s.quorumConfig(backlogBodyBytes))
	if _, err := q.fill(ctx, max(depth, 1)); err != nil {
		return err
	}
	if _, _, err := all.roles(ctx, q.name(), clusterNodes); err != nil {
		return err
	}
	addMemory(s, all, "before the faults", column)
	for round := range s.Rounds {
		for _, f := range faults {
			s.announce(fmt.Sprintf("%s, %s, round %d of %d", column, f.name, round+1, s.Rounds))
			var err error
			if depth == 0 {
				_, err = q.drain(ctx, q.tail-q.head)
			}
			if err == nil {
				err = measureFault(ctx, s, all, q, f, round, column)
			}
			if err != nil {
				return fmt.Errorf("%s, round %d: %w", f.name, round+1, err)
			}
		}
	}
	addMemory(s, all, "after the faults", column)
	s.announce(column + ", drain and check")
	_, err := q.finish(ctx)
	return err
}

func addMemory(s *session, all nodes, when, column string) {
	for i, usage := range all.usage() {
		if usage.AnonymousBytes > 0 {
			s.table.addBytes(fmt.Sprintf("Anonymous memory of %s %s", all[i].name, when), column, usage.AnonymousBytes)
		}
	}
}

func measureFault(ctx context.Context, s *session, all nodes, q *queue, f fault, round int, column string) error {
	leader, followers, err := all.roles(ctx, q.name(), clusterNodes)
	if err != nil {
		return err
	}
	if round%2 == 1 { // The client's node should not always be the heir.
		slices.Reverse(followers)
	}
	witness := followers[0]
	q.through(witness.server)
	gap, err := q.longestConfirm(ctx, pacedRate, func(ctx context.Context) error {
		if _, err := witness.awaitReplicas(ctx, q.name(), time.Second, ledBy(leader.name)); err != nil {
			return fmt.Errorf("the leader changed before the fault: %w", err)
		}
		if err := f.inject(leader.server); err != nil {
			return err
		}
		return sleep(ctx, f.watch)
	})
	if err != nil {
		return err
	}
	s.table.addTime("Gap after "+f.name, column, gap)
	s.table.addWorstTime("Gap after "+f.name+", at worst", column, gap)
	if f.ends {
		return measureRejoin(ctx, s, leader, witness, q, "Restart after "+f.name, column)
	}
	if err = thaw(leader.pid()); err == nil {
		_, err = witness.awaitReplicas(ctx, q.name(), changeTimeout, inStep(clusterNodes))
	}
	return err
}

func measureRejoin(ctx context.Context, s *session, n, witness *node, q *queue, row, column string) error {
	started := time.Now()
	if err := n.start(ctx); err != nil {
		return err
	}
	s.table.addTime(row+", until a client logs in", column, time.Since(started))
	_, err := witness.awaitReplicas(ctx, q.name(), changeTimeout, inStep(clusterNodes))
	s.table.addTime(row+", until it is in step", column, time.Since(started))
	return err
}
