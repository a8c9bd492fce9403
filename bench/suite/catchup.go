package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/cluster"
)

const (
	catchUpMessages = 5_000_000
	missedFraction  = 100
)

// uncompressed keeps background work, which starts by the clock, out of one side of a comparison.
var uncompressed = []string{"--compress-after", "24h"}

func catchUpScenario(ctx context.Context, s *session) error {
	messages := s.scaled(catchUpMessages)
	s.section.Method = fmt.Sprintf("A quorum queue on two of three nodes is filled with %s incompressible 1 KiB messages, and is not compressed. "+
		"The third node is then added, and timed until it is synchronised, while a publisher on the leader's node offers %s messages a second. "+
		"The leader's files are copied and synced before and after, and the ratio is to the faster copy. The page cache is warmed for all three. "+
		"The follower is then stopped while 1%% more is published, and started. At last it is made the leader, and its copy is drained and checked. "+
		"Memory is read every %s.", number(float64(messages)), number(probeRate), memoryPoll)
	config := s.quorumConfig(bulkBodyBytes)
	config.QueueArguments = map[string]string{"x-quorum-initial-group-size": "2"}
	return s.testbed.withCluster(ctx, uncompressed, func(all nodes) error {
		q := newQueue(all[0].server, "catchup", config)
		placed, err := fillPair(ctx, s, all, q, messages)
		if err != nil {
			return err
		}
		if err := measureNewFollower(ctx, s, placed, q); err != nil {
			return err
		}
		if err := measureReturn(ctx, s, placed, q, max(messages/missedFraction, 1)); err != nil {
			return err
		}
		return checkCopy(ctx, s, placed[newcomer], q)
	})
}

// The places of the nodes in what fillPair returns.
const (
	leading = iota
	following
	newcomer
)

var placeNames = [...]string{"the leader", "the old follower", "the new follower"}

// fillPair fills a new queue that has two members.
func fillPair(ctx context.Context, s *session, all nodes, q *queue, messages uint64) (nodes, error) {
	s.announce("fill")
	if _, err := q.fill(ctx, 1); err != nil {
		return nil, err
	}
	leader, others, err := all.roles(ctx, q.name(), 2)
	if err != nil {
		return nil, err
	}
	q.through(leader.server)
	written, err := mostWritten(all.pids(), func() error {
		_, err := q.fill(ctx, messages)
		return err
	})
	s.table.addWritten("Written by the busiest node while filling, against the bodies", ownColumn, written, messages)
	return append(nodes{leader}, others...), err
}

func measureNewFollower(ctx context.Context, s *session, placed nodes, q *queue) error {
	before, err := measureCopy(s, placed)
	if err != nil {
		return err
	}
	s.announce("add a follower")
	if err := errors.Join(warmPageCache(placed[following].queuesDir()), warmPageCache(placed[leading].queuesDir())); err != nil {
		return err
	}
	took, err := measureJoin(ctx, s, placed, q, ownColumn, func(ctx context.Context) error {
		return placed[newcomer].nominate(ctx, "queues", "quorum", vhost, q.name(), "replicas", "add")
	})
	if err != nil {
		return err
	}
	after, err := measureCopy(s, placed)
	s.table.add("Catch-up against the copy", ownColumn, times, float64(took)/float64(min(before, after)))
	return err
}

func measureCopy(s *session, placed nodes) (time.Duration, error) {
	s.announce("copy the files")
	dir := placed[leading].queuesDir()
	if err := warmPageCache(dir); err != nil {
		return 0, err
	}
	took, err := copyAndSync(dir, placed.root())
	s.table.addTime("Copying and syncing the files", ownColumn, took)
	return took, err
}

// measureJoin times the newcomer from join until it has the backlog.
func measureJoin(ctx context.Context, s *session, placed nodes, q *queue, column string, join func(context.Context) error) (took time.Duration, err error) {
	joiner, backlog := placed[newcomer], q.tail-q.head
	bodyBytes := backlog * bulkBodyBytes
	var longest time.Duration
	var fetched uint64
	peaks, err := placed.peakMemory(func() (err error) {
		longest, err = q.longestConfirm(ctx, probeRate, func(ctx context.Context) error {
			started := time.Now()
			if err := join(ctx); err != nil {
				return err
			}
			replicas, err := placed[leading].awaitReplicas(ctx, q.name(), syncTimeout, caughtUp(joiner.name, bodyBytes))
			if err != nil {
				return err
			}
			err = await(ctx, changeTimeout, func(context.Context) error { return joiner.checkStores(bodyBytes) })
			took, fetched = time.Since(started), member(replicas, joiner.name).Fetched
			return err
		})
		return err
	})
	if err != nil {
		return 0, err
	}
	s.table.addTime("Catch-up", column, took)
	s.table.add("Catch-up rate", column, perSecond, float64(backlog)/took.Seconds())
	s.table.add("Fetched in batches, not as log entries", column, percent, 100*float64(fetched)/float64(backlog))
	s.table.addTime("Longest wait for a confirm meanwhile", column, longest)
	for i := 0; i < len(peaks) && slices.Min(peaks) > 0; i++ {
		s.table.addBytes("Peak anonymous memory of "+placeNames[i], column, peaks[i])
	}
	return took, nil
}

// caughtUp also counts bytes, as a member that is sent the whole log lacks no older messages from the start.
func caughtUp(name string, bodyBytes uint64) goal {
	return goal{fmt.Sprintf("%s synchronised after receiving %d bytes", name, bodyBytes), func(r cluster.Replicas) bool {
		m := member(r, name)
		return synchronised(clusterNodes).reached(r) && m != nil && m.ReceivedBytes >= bodyBytes
	}}
}

// checkStores keeps a measurement from resting on the node's word alone.
func (n *node) checkStores(bodyBytes uint64) error {
	stored, err := diskUse(n.queuesDir())
	if err == nil && stored < bodyBytes {
		err = fmt.Errorf("%s stores %d bytes, but the bodies are %d", n.name, stored, bodyBytes)
	}
	return err
}

func measureReturn(ctx context.Context, s *session, placed nodes, q *queue, missed uint64) error {
	s.announce("miss 1%")
	absent := placed[newcomer]
	if _, err := placed[leading].awaitReplicas(ctx, q.name(), changeTimeout, inStep(clusterNodes)); err != nil {
		return err
	}
	if err := absent.stop(); err != nil {
		return err
	}
	if _, err := q.fill(ctx, missed); err != nil {
		return err
	}
	started := time.Now()
	if err := absent.start(ctx); err != nil {
		return err
	}
	replicas, err := placed[leading].awaitReplicas(ctx, q.name(), syncTimeout, inStep(clusterNodes))
	if err != nil {
		return err
	}
	const row = "A follower that missed 1%: "
	s.table.addTime(row+"from its start until it is in step", ownColumn, time.Since(started))
	received := member(replicas, absent.name).ReceivedBytes
	if received < missed*bulkBodyBytes {
		return fmt.Errorf("%s is said to be in step after receiving %d bytes, but it missed %d", absent.name, received, missed*bulkBodyBytes)
	}
	s.table.addBytes(row+"received", ownColumn, received)
	s.table.add(row+"received, against all the bodies", ownColumn, percent, 100*float64(received)/float64((q.tail-q.head)*bulkBodyBytes))
	return nil
}

// checkCopy drains a queue from one node's copy, and deletes it.
func checkCopy(ctx context.Context, s *session, n *node, q *queue) error {
	s.announce("drain and check the copy on " + n.name)
	if err := n.lead(ctx, q); err != nil {
		return err
	}
	_, err := q.finish(ctx)
	return err
}
