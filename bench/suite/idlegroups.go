package suite

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/message"
)

const (
	idleGroupCount = 5000
	// Groups take some seconds to fall asleep. Nodes that never calm down are measured as they are.
	minCalmSeconds, maxCalmSeconds = 4, 30
	formingTimeout                 = 2 * time.Minute
)

func idleGroupsScenario(ctx context.Context, s *session) error {
	queues, watch := int(s.scaled(idleGroupCount)), max(time.Duration(s.scaled(uint64(idleWatchTime))), time.Second)
	s.section.Method = fmt.Sprintf("%s quorum queues are declared from %d connections, spread over three nodes. Each gets a confirmed message. "+
		"Once every queue has three members in step and the nodes have calmed down, CPU is read over %s, and then memory. "+
		"Every queue must then still hold its message.", number(float64(queues)), declarers, watch)
	return s.testbed.withCluster(ctx, nil, func(all nodes) error {
		s.announce("declare")
		started := time.Now()
		if err := declareEach(ctx, all.servers(), queues, message.Table{{Name: "x-queue-type", Value: message.String("quorum")}}); err != nil {
			return err
		}
		s.table.add("Declare", "All nodes", queuesPerSecond, float64(queues)/time.Since(started).Seconds())
		s.announce("publish to each")
		if err := publishToEach(ctx, all.servers(), queues); err != nil {
			return err
		}
		if _, err := all[0].awaitAllReplicas(ctx, queues, formingTimeout, inStep(clusterNodes)); err != nil {
			return err
		}
		if err := measureIdleNodes(ctx, s, all, watch); err != nil {
			return err
		}
		return checkEachHolds(ctx, all.servers(), queues, 1)
	})
}

func measureIdleNodes(ctx context.Context, s *session, all nodes, watch time.Duration) error {
	s.announce("idle")
	for waited := 1; waited <= maxCalmSeconds; waited++ {
		shares, err := all.cpuShares(ctx, time.Second)
		if err != nil {
			return err
		}
		if waited >= minCalmSeconds && slices.Max(shares) <= busyShare {
			break
		}
	}
	shares, err := all.cpuShares(ctx, watch)
	for i, usage := range all.usage() {
		if usage.ResidentBytes > 0 {
			s.table.add("CPU, idle, of one core", all[i].name, percent, 100*shares[i])
			s.table.addBytes("Resident memory, idle", all[i].name, usage.ResidentBytes)
			s.table.addBytes("Anonymous memory, idle", all[i].name, usage.AnonymousBytes)
			s.table.addBytes("Peak resident memory since the start", all[i].name, usage.PeakResidentBytes)
		}
	}
	return err
}

// cpuShares is the share of a core that each node uses over a time.
func (all nodes) cpuShares(ctx context.Context, over time.Duration) (shares []float64, err error) {
	before := all.usage()
	err = sleep(ctx, over)
	for i, after := range all.usage() {
		shares = append(shares, (after.CPUSeconds-before[i].CPUSeconds)/over.Seconds())
	}
	return shares, err
}
