package suite

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
)

const (
	memoryCapBytes = 256 << 20
	// leastCapBytes leaves the node room to run at any scale.
	leastCapBytes = 128 << 20
	capMultiple   = 10
)

// confinement is a way to run a node whose backlog is larger than a cap.
type confinement struct {
	column    string
	capped    bool
	queueMode string
}

var confinements = []confinement{{"No cap", false, "default"}, {"Capped", true, "default"}, {"Capped, lazy", true, "lazy"}}

func memoryCapScenario(ctx context.Context, s *session) error {
	capBytes := max(s.scaled(memoryCapBytes), leastCapBytes)
	messages := capMultiple * capBytes / bulkBodyBytes
	s.section.Method = fmt.Sprintf("A node runs in a cgroup that caps its memory, page cache included, at %s. One queue is filled with %s of 1 KiB messages, "+
		"once. The files are evicted from the page cache with posix_fadvise, which spares mapped pages, and the queue is drained and checked. "+
		"Resident memory includes mapped pages.", humanize.IBytes(capBytes), humanize.IBytes(messages*bulkBodyBytes))
	for _, c := range confinements {
		if !s.picked.MatchString(c.column) {
			continue
		}
		if err := confine(ctx, s, c, capBytes, messages); err != nil {
			return fmt.Errorf("%s: %w", c.column, err)
		}
	}
	return nil
}

func confine(ctx context.Context, s *session, c confinement, capBytes, messages uint64) error {
	measure := func(srv *server) error { return measureConfined(ctx, s, srv, c, messages) }
	if !c.capped {
		return s.testbed.withServer(ctx, nil, measure)
	}
	group, err := newCgroup(capBytes)
	if err != nil {
		s.note(fmt.Sprintf("%q was skipped, as no memory cgroup could be made: %s.", c.column, err))
		return nil
	}
	err = s.testbed.withLaunchedServer(ctx, group.launcher(), nil, measure)
	if peak, unread := group.peak(); unread == nil { // Older kernels keep none.
		s.table.addBytes("Peak of the cgroup", c.column, peak)
	}
	return errors.Join(err, group.remove())
}

func measureConfined(ctx context.Context, s *session, srv *server, c confinement, messages uint64) error {
	s.announce(c.column + ", fill")
	config := s.config(bulkBodyBytes)
	config.QueueMode = c.queueMode
	q := newQueue(srv, "capped", config)
	filled, err := q.fill(ctx, messages)
	if err == nil {
		err = coolPageCache(srv.dataDir())
	}
	if err != nil {
		return err
	}
	s.announce(c.column + ", drain and check")
	drained, err := q.finish(ctx)
	if err != nil {
		return err
	}
	s.table.add("Fill", c.column, perSecond, filled.PublishRate)
	s.table.addTime("Publisher blocked", c.column, filled.Blocked)
	s.table.addTime("First delivery, "+coldCache, c.column, drained.FirstDelivery)
	s.table.add("Drain, "+coldCache, c.column, perSecond, drained.ConsumeRate)
	if usage, ok := srv.usage(); ok {
		s.table.addBytes("Peak resident memory", c.column, usage.PeakResidentBytes)
	}
	return nil
}
