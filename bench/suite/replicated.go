package suite

import (
	"context"
	"fmt"
	"slices"
)

const declaredGroups = 400

// replicatedStages each have all their rounds before the next begins. A cluster cannot be frozen
// outside its turns, and the idle queues that a later stage leaves on a peer would slow every broker.
var replicatedStages = [][]workload{
	{small, medium, lone, large, workers},
	{scattered},
	{{name: "1,000 queues, 1,000 in flight", bodyBytes: 1 << 10, inFlight: 1000, queues: 1000}},
}

func replicatedScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("Each broker has %d nodes on this machine, and each queue a copy on every node: "+
		"a quorum queue, or the peer's classic queue under `ha-mode: all`. One publisher and one consumer use it, "+
		"on the leader's node unless the column says otherwise. %s Bytes written are `write_bytes` in /proc/PID/io.",
		clusterNodes, s.raceMethod())
	return s.testbed.withClusters(ctx, []kind{quorum, mirrored}, func(field field) error {
		own := field[0].cluster
		distant := warrenAcross(own)
		distant.column += ", through a follower"
		distant.locate = func(ctx context.Context, queue string) (string, error) {
			_, followers, err := own.roles(ctx, queue, clusterNodes)
			if err != nil {
				return "", err
			}
			return followers[0].url(), nil
		}
		record := func(w workload, runs []entry[outcome]) error { return addReplicated(s, w, runs) }
		withDistant := slices.Insert(slices.Clone(field), 1, distant)
		err := raceDeclarations(ctx, s, field, "quorum", int(s.scaled(declaredGroups)))
		for i := 0; i < len(replicatedStages) && err == nil; i++ {
			err = s.race(ctx, withDistant, replicatedStages[i], record)
		}
		return err
	})
}

func addReplicated(s *session, w workload, runs []entry[outcome]) error {
	err := s.addRates(w, runs)
	for i := 0; i < len(runs) && w.bodyBytes == bulkBodyBytes; i++ {
		s.section.table("Written by the busiest node, against the bodies").addWritten(w.name, runs[i].column, runs[i].value.written, runs[i].value.Published)
	}
	return err
}

// addWritten adds bytes written for each byte of some 1 KiB messages, if they could be read.
func (t *Table) addWritten(row, column string, written, messages uint64) {
	if written > 0 {
		t.add(row, column, times, float64(written)/float64(messages*bulkBodyBytes))
	}
}
