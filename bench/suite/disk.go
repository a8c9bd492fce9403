package suite

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/warrenmq/warren/bench"
)

const (
	bulkBodyBytes = 1 << 10
	bulkMessages  = 5 << 30 / bulkBodyBytes
	jsonMessages  = 1 << 30 / bulkBodyBytes
	compressAfter = "1s"
)

func compressionScenario(ctx context.Context, s *session) error {
	messages := s.scaled(jsonMessages)
	s.section.Method = fmt.Sprintf("One queue is filled with generated 1 KiB JSON order events, with --compress-after %s, "+
		"and left until the whole data directory's disk use has held still for %s. It is then drained and checked.",
		compressAfter, s.Settle)
	config := s.config(bulkBodyBytes)
	config.JSONBodies = true
	return s.testbed.withServer(ctx, []string{"--compress-after", compressAfter}, func(srv *server) error {
		s.announce("fill")
		q := newQueue(srv, "json", config)
		if _, err := q.fill(ctx, messages); err != nil {
			return err
		}
		if err := measureDisk(ctx, s, srv, messages*bulkBodyBytes); err != nil {
			return err
		}
		s.announce("drain and check")
		drained, err := q.finish(ctx)
		if err == nil {
			s.table.add("Drain", ownColumn, perSecond, drained.ConsumeRate)
		}
		return err
	})
}

func pinnedScenario(ctx context.Context, s *session) error {
	messages := s.scaled(bulkMessages)
	s.section.Method = fmt.Sprintf("One consumer leaves a queue's first message unacked while %s of incompressible 1 KiB messages "+
		"flow past it to another. The whole data directory is measured once its disk use has held still for %s. "+
		"The first message must then still be there, intact.", humanize.IBytes(messages*bulkBodyBytes), s.Settle)
	return s.testbed.withServer(ctx, nil, func(srv *server) error {
		q := newQueue(srv, "pinned", s.config(bulkBodyBytes))
		err := flowPastUnacked(ctx, s, q, messages, func(flowed *bench.Result) error {
			s.table.add("Flow", ownColumn, perSecond, flowed.ConsumeRate)
			return measureDisk(ctx, s, srv, messages*bulkBodyBytes)
		})
		if err == nil {
			_, err = q.finish(ctx)
		}
		return err
	})
}

// flowPastUnacked measures while a new queue's first message is unacked, and leaves that message ready.
func flowPastUnacked(ctx context.Context, s *session, q *queue, messages uint64, measure func(flowed *bench.Result) error) error {
	if _, err := q.fill(ctx, 1); err != nil {
		return err
	}
	passing := *q // What flows past leaves q as it is.
	holder, err := holdFirst(ctx, q.server.url(), q.name())
	if err != nil {
		return err
	}
	defer holder.Abort()
	s.announce("flow")
	flowed, err := passing.flow(ctx, messages)
	if err != nil {
		return err
	}
	if err := measure(flowed); err != nil {
		return err
	}
	return holder.Close()
}

func measureDisk(ctx context.Context, s *session, srv *server, bodyBytes uint64) error {
	s.announce("wait for disk use to settle")
	before, err := diskUse(srv.dataDir())
	if err != nil {
		return err
	}
	settled, took, err := settledDiskUse(ctx, srv.dataDir(), s.Settle)
	if err != nil {
		return err
	}
	s.table.addBytes("Bodies published", ownColumn, bodyBytes)
	s.table.addBytes("On disk when publishing ends", ownColumn, before)
	s.table.addBytes("On disk once settled", ownColumn, settled)
	s.table.add("Settled size against the bodies", ownColumn, percent, 100*float64(settled)/float64(bodyBytes))
	s.table.addTime("Time to settle", ownColumn, took)
	return nil
}
