package suite

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	bulkBodyBytes = 1 << 10
	bulkMessages  = 5 << 30 / bulkBodyBytes
	pagerBudget   = "64MiB"
	headMessages  = 10_000
	restTime      = 2 * time.Second
)

func (s *session) paging(ctx context.Context) error {
	messages := s.scaled(bulkMessages)
	head := max(min(headMessages, messages/uint64(s.Rounds+1)), 1)
	s.table.Method = fmt.Sprintf("One queue is filled with %s of incompressible 1 KiB messages, under a pager budget of %s. "+
		"Each round rests for %s, drops the data files from the page cache with posix_fadvise (which spares mapped pages), "+
		"and consumes %s messages. The rest is then drained from the cold cache. "+
		"Resident memory includes mapped pages, and its peak is the kernel's high-water mark for the process.",
		humanize.IBytes(messages*bulkBodyBytes), pagerBudget, restTime, number(float64(head)))
	for _, mode := range []string{"default", "lazy"} {
		config := s.config(bulkBodyBytes)
		config.QueueMode = mode
		err := s.withServer(ctx, []string{"--pager-budget", pagerBudget}, func(srv *server) error {
			return s.measurePaging(ctx, newQueue(srv, "paging", config), messages, head)
		})
		if err != nil {
			return fmt.Errorf("%s mode: %w", mode, err)
		}
	}
	return nil
}

func (s *session) measurePaging(ctx context.Context, q *queue, messages, head uint64) error {
	mode := q.config.QueueMode
	s.announce(mode + " mode, fill")
	filled, err := q.fill(ctx, messages)
	if err != nil {
		return err
	}
	s.table.add("Fill", mode, perSecond, filled.PublishRate)
	for range s.Rounds {
		if err := s.measureColdHead(ctx, q, head); err != nil {
			return err
		}
	}
	s.announce(mode + " mode, drain")
	drained, err := q.finish(ctx)
	if err != nil {
		return err
	}
	s.table.add("Drain", mode, perSecond, drained.ConsumeRate)
	if usage, ok := q.server.usage(); ok {
		s.table.addBytes("Peak resident memory", mode, usage.PeakResidentBytes)
	}
	return nil
}

func (s *session) measureColdHead(ctx context.Context, q *queue, messages uint64) error {
	mode := q.config.QueueMode
	if err := sleep(ctx, restTime); err != nil {
		return err
	}
	if usage, ok := q.server.usage(); ok {
		s.table.addBytes("Resident memory at rest", mode, usage.ResidentBytes)
		s.table.addBytes("Anonymous memory at rest", mode, usage.AnonymousBytes)
	}
	cache := "cold cache"
	if err := dropPageCache(q.server.dataDir()); errors.Is(err, errors.ErrUnsupported) {
		cache = "cache not dropped on this platform"
	} else if err != nil {
		return err
	}
	result, err := q.drain(ctx, messages)
	if err != nil {
		return err
	}
	s.table.addTime("First delivery, "+cache, mode, result.FirstDelivery)
	s.table.addTime(fmt.Sprintf("First %s deliveries, %s", number(float64(messages)), cache), mode, result.Elapsed)
	return nil
}
