package suite

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/cluster"
)

const (
	// Taking the highest priorities of a queue leaves each of its segments sparse.
	sparsePriorities, takenPriorities = 5, 3

	joinedMessages  = 100_000
	backgroundTable = "In the background"
	compactedMetric = "warren_segments_compacted_total"
	rewritingMetric = "warren_segment_rewrite_seconds_total"
)

// sparseMessages is enough at any scale for rewrites to go on after the first has been seen.
func sparseMessages(s *session) uint64 { return max(s.scaled(1_000_000), 500_000) }

var errNotCompacted = errors.New("no segment was compacted during the run")

// whileCompacting tries again if the first rewrite that it saw was the last, as that run was not disturbed.
func whileCompacting(ctx context.Context, s *session, c *contestant, row string, paced bench.Config) (result *bench.Result, err error) {
	if c.peer {
		return undisturbed(ctx, s, c, row, paced)
	}
	const attempts = 3
	for range attempts {
		if result, err = runBesideCompaction(ctx, s, c, row, paced); !errors.Is(err, errNotCompacted) {
			break
		}
	}
	return result, err
}

func runBesideCompaction(ctx context.Context, s *session, c *contestant, row string, paced bench.Config) (*bench.Result, error) {
	srv, config := c.servers[0], s.configFor(c, bulkBodyBytes)
	config.Priorities = sparsePriorities
	sparse := newQueue(srv, config.Name, config)
	if _, err := sparse.fill(ctx, sparseMessages(s)); err != nil {
		return nil, err
	}
	if _, err := sparse.drain(ctx, sparseMessages(s)/sparsePriorities*takenPriorities); err != nil {
		return nil, err
	}
	before, err := srv.awaitCompaction(ctx)
	if err != nil {
		return nil, err
	}
	result, err := undisturbed(ctx, s, c, row, paced)
	if err != nil {
		return nil, err
	}
	after, err := srv.rewrites(ctx)
	if err == nil && after.segments == before.segments {
		return nil, errors.Join(errNotCompacted, deleteQueue(ctx, c.url, sparse.name()))
	}
	t := s.section.table(backgroundTable)
	t.add(row+": compacted during the run", c.column, segments, after.segments-before.segments)
	t.add(row+": those rewrites took", c.column, seconds, after.seconds-before.seconds)
	return result, errors.Join(err, deleteQueue(ctx, c.url, sparse.name()))
}

// rewrites is a node's compaction so far.
type rewrites struct{ segments, seconds float64 }

func (s *server) rewrites(ctx context.Context) (r rewrites, err error) {
	metrics, err := s.fetch(ctx, "/metrics")
	if err != nil {
		return r, err
	}
	for name, value := range map[string]*float64{compactedMetric: &r.segments, rewritingMetric: &r.seconds} {
		_, rest, _ := strings.Cut(string(metrics), "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		if *value, err = strconv.ParseFloat(text, 64); err != nil {
			return r, fmt.Errorf("read the metric %s: %w", name, err)
		}
	}
	return r, nil
}

// awaitCompaction returns once another segment has been compacted.
func (s *server) awaitCompaction(ctx context.Context) (now rewrites, err error) {
	first, err := s.rewrites(ctx)
	if err != nil {
		return now, err
	}
	err = await(ctx, changeTimeout, func(ctx context.Context) (err error) {
		if now, err = s.rewrites(ctx); err == nil && now.segments == first.segments {
			err = errors.New("no compaction has begun")
		}
		return err
	})
	return now, err
}

func whileCatchingUp(ctx context.Context, s *session, c *contestant, row string, paced bench.Config) (*bench.Result, error) {
	backlog := s.configFor(c, bulkBodyBytes)
	backlog.Mode, backlog.Messages = bench.Fill, s.scaled(joinedMessages)
	backlog.QueueArguments = map[string]string{"x-quorum-initial-group-size": "2"}
	if _, err := bench.Run(ctx, backlog); err != nil {
		return nil, err
	}
	flushDisks()
	addMember, queue := c.cluster.addMember, backlog.QueueName(0)
	if c.peer {
		addMember = c.api.addMember
	}
	paced.Messages, paced.Meanwhile = 0, func(ctx context.Context) error {
		started := time.Now()
		if err := addMember(ctx, queue, backlog.Messages); err != nil {
			return err
		}
		s.section.table(backgroundTable).add(row+": the catch-up took", c.column, seconds, time.Since(started).Seconds())
		return nil
	}
	result, err := undisturbed(ctx, s, c, row, paced)
	return result, errors.Join(err, deleteQueue(ctx, c.url, queue))
}

// addMember gives a queue of 1 KiB messages its third member, and waits until that has them.
func (all nodes) addMember(ctx context.Context, queue string, messages uint64) error {
	leader, others, err := all.roles(ctx, queue, clusterNodes-1)
	if err != nil {
		return err
	}
	joiner := others[len(others)-1]
	if err := joiner.nominate(ctx, "queues", "quorum", vhost, queue, "replicas", "add"); err != nil {
		return err
	}
	return awaitQuietly(ctx, syncTimeout, func(ctx context.Context) error {
		replicas, err := admin.Get[cluster.Replicas](ctx, leader.api, "replicas", vhost, queue)
		if err != nil {
			return err
		}
		return caughtUp(joiner.name, messages*bulkBodyBytes).check(replicas)
	})
}
