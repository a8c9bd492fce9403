package suite

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/internal/admin"
)

const syncBatchMessages = 200_000

var syncBatchSizes = []int{16, 256, 4096, 65536}

type mirroringPolicy struct {
	Pattern    string    `json:"pattern"`
	ApplyTo    string    `json:"apply-to"`
	Definition mirroring `json:"definition"`
}

type mirroring struct {
	Mode      string   `json:"ha-mode"`
	Nodes     []string `json:"ha-params"`
	SyncMode  string   `json:"ha-sync-mode"`
	BatchSize int      `json:"ha-sync-batch-size"`
}

func syncBatchScenario(ctx context.Context, s *session) error {
	messages := s.scaled(syncBatchMessages)
	s.section.Method = fmt.Sprintf("For each `ha-sync-batch-size`, a classic queue of %s incompressible 1 KiB messages is mirrored on two nodes, "+
		"and its policy then names a third, with `ha-sync-mode: automatic`. That node is timed until it is synchronised, "+
		"while a publisher offers %s messages a second. Every run has a new cluster, and ends by draining and checking the new copy.",
		number(float64(messages)), number(probeRate))
	for round := range s.Rounds {
		for _, size := range syncBatchSizes {
			s.announce(fmt.Sprintf("batches of %d, round %d of %d", size, round+1, s.Rounds))
			err := s.testbed.withCluster(ctx, uncompressed, func(all nodes) error { return measureBatchSize(ctx, s, all, messages, size) })
			if err != nil {
				return fmt.Errorf("batches of %d: %w", size, err)
			}
		}
	}
	return nil
}

func measureBatchSize(ctx context.Context, s *session, all nodes, messages uint64, size int) error {
	q := newQueue(all[leading].server, "syncbatch", s.config(bulkBodyBytes))
	mirrorOn := func(ctx context.Context, members nodes) error {
		policy := mirroringPolicy{q.name(), "queues", mirroring{"nodes", members.names(), "automatic", size}}
		return admin.Put(ctx, all[leading].api, policy, "policies", vhost, "mirror")
	}
	if err := mirrorOn(ctx, all[:newcomer]); err != nil {
		return err
	}
	if _, err := q.fill(ctx, messages); err != nil {
		return err
	}
	if _, err := all[leading].awaitReplicas(ctx, q.name(), changeTimeout, inStep(2)); err != nil {
		return err
	}
	column := "Batches of " + humanize.Comma(int64(size))
	if _, err := measureJoin(ctx, s, all, q, column, func(ctx context.Context) error { return mirrorOn(ctx, all) }); err != nil {
		return err
	}
	return checkCopy(ctx, s, all[newcomer], q)
}
