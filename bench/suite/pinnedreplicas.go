package suite

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/bench"
)

const pinnedReplicaMessages = 2 << 30 / bulkBodyBytes

func pinnedReplicasScenario(ctx context.Context, s *session) error {
	messages := s.scaled(pinnedReplicaMessages)
	s.section.Method = fmt.Sprintf("One consumer leaves a quorum queue's first message unacked while %s of incompressible 1 KiB messages "+
		"flow past it to another. Each node's whole data directory is measured once the cluster's disk use has held still for %s. "+
		"Each node then leads in turn, and must deliver the first message.", humanize.IBytes(messages*bulkBodyBytes), s.Settle)
	return s.testbed.withCluster(ctx, nil, func(all nodes) error {
		q := newQueue(all[0].server, "pinned", s.quorumConfig(bulkBodyBytes))
		err := flowPastUnacked(ctx, s, q, messages, func(*bench.Result) error {
			return measureDisks(ctx, s, all, messages*bulkBodyBytes)
		})
		if err != nil {
			return err
		}
		for _, n := range []*node{all[1], all[0]} {
			if err := n.checkDelivers(ctx, q); err != nil {
				return err
			}
		}
		return checkCopy(ctx, s, all[2], q)
	})
}

func measureDisks(ctx context.Context, s *session, all nodes, bodyBytes uint64) error {
	s.announce("wait for disk use to settle")
	if _, _, err := settledDiskUse(ctx, all.root(), s.Settle); err != nil {
		return err
	}
	for _, n := range all {
		settled, err := diskUse(n.dataDir())
		if err != nil {
			return err
		}
		s.table.addBytes("On disk once settled", n.name, settled)
		s.table.add("Settled size against the bodies", n.name, percent, 100*float64(settled)/float64(bodyBytes))
	}
	return nil
}

// checkDelivers has this node's copy deliver a queue's first message, and puts it back.
func (n *node) checkDelivers(ctx context.Context, q *queue) error {
	if err := n.lead(ctx, q); err != nil {
		return err
	}
	holder, err := holdFirst(ctx, n.url(), q.name())
	if err != nil {
		return err
	}
	return holder.Close()
}
