package suite

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/process"
)

const (
	busyRunTime     = 15 * time.Second
	busyQueues      = 8
	spinnersPerCore = 4
)

func busyScenario(ctx context.Context, s *session) error {
	runTime := time.Duration(s.scaled(uint64(busyRunTime)))
	s.section.Method = fmt.Sprintf("%d quorum queues on three nodes each have a publisher of 16 B messages at full speed and a consumer, for %s, "+
		"while %d threads for each core spin. Elections are the rise in the queues' terms.", busyQueues, runTime, spinnersPerCore)
	return s.testbed.withCluster(ctx, nil, func(all nodes) error {
		config := s.quorumConfig(backlogBodyBytes)
		config.URL, config.Queues, config.Publishers, config.Consumers = all[0].url(), busyQueues, busyQueues, busyQueues
		config.QueueArguments = map[string]string{"x-queue-leader-locator": "balanced"}
		config.Meanwhile = func(ctx context.Context) error { return countElections(ctx, s, all, runTime) }
		result, err := bench.Run(ctx, config)
		if err == nil {
			s.table.add("Flow", ownColumn, perSecond, result.ConsumeRate)
			s.table.addTime("Longest wait for a confirm", ownColumn, time.Duration(result.ConfirmLatency.Max)*time.Microsecond)
		}
		return err
	})
}

func countElections(ctx context.Context, s *session, all nodes, over time.Duration) error {
	before, err := sumTerms(ctx, all[0])
	if err != nil {
		return err
	}
	started, cpuBefore := time.Now(), cpuSeconds(all)
	spin(ctx, over)
	if used := cpuSeconds(all) - cpuBefore; used > 0 {
		s.table.add("CPU in use, of all cores", ownColumn, percent, 100*used/time.Since(started).Seconds()/float64(runtime.NumCPU()))
	}
	after, err := sumTerms(ctx, all[0])
	s.table.add("Elections", ownColumn, elections, float64(after)-float64(before))
	return err
}

func sumTerms(ctx context.Context, n *node) (sum uint64, err error) {
	queues, err := n.awaitAllReplicas(ctx, busyQueues, changeTimeout, synchronised(clusterNodes))
	for _, r := range queues {
		sum += r.Term
	}
	return sum, err
}

// cpuSeconds counts the nodes and this process, where it can be read.
func cpuSeconds(all nodes) float64 {
	own, _ := process.Read(os.Getpid())
	total := own.CPUSeconds
	for _, usage := range all.usage() {
		total += usage.CPUSeconds
	}
	return total
}

// spin competes for every core. The spinners get threads of their own, so that
// the kernel sees them all and the load generator keeps its share.
func spin(ctx context.Context, d time.Duration) {
	spinners := spinnersPerCore * runtime.NumCPU()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + spinners))
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	var group sync.WaitGroup
	for range spinners {
		group.Go(func() {
			for ctx.Err() == nil {
				continue
			}
		})
	}
	group.Wait()
}
