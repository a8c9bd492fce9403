package broker

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

const (
	// reclaimTime is about how long the files of history that has been given up take to go, on every copy.
	reclaimTime = 2 * time.Second
	// The shedder keeps this much room above the disk's limit: a few segments, and what has lately been written in some seconds.
	marginSegments = 4
	marginTime     = 3 * reclaimTime
	// messageOverheadBytes is a guess at what a message takes on the disk besides its body.
	messageOverheadBytes = 8
)

// shedder gives up history, oldest first, before this node's disk would raise the alarm. A queue's leader does that for all its copies.
type shedder struct {
	life          *lifetime
	disk          *segment.Store
	diskFreeLimit int64
	copies        *localCopies
	logger        *slog.Logger

	// free is the last reading, and rate how many bytes a second that has lately been falling by.
	free, rate int64
	shedAt     time.Time
	// asked has the queues whose leaders have yet to answer.
	asked sync.Map
}

func (s *shedder) watch() {
	for wake.Pause(s.life.running, alarmInterval) {
		if lacking := s.lacking(); lacking > 0 && time.Since(s.shedAt) >= reclaimTime {
			s.shedAt = time.Now()
			s.shed(lacking)
		}
	}
}

// lacking is how many bytes the disk is short of its margin.
func (s *shedder) lacking() int64 {
	free, err := s.disk.FreeBytes()
	if err != nil {
		return 0
	}
	// A burst counts at once, and is forgotten over some seconds.
	const readingsPerSecond = int64(time.Second / alarmInterval)
	s.rate, s.free = max((s.free-free)*readingsPerSecond, s.rate-s.rate/16), free
	margin := marginSegments*s.disk.SegmentBytes() + s.rate*int64(marginTime/time.Second)
	if s.disk.Full() {
		return margin
	}
	return s.diskFreeLimit + margin - free
}

// queuePeriod is part of one queue's history.
type queuePeriod struct {
	fsm.Period
	queue *Queue
}

func (s *shedder) shed(bytes int64) {
	var periods []queuePeriod
	for _, c := range s.copies.all() {
		if c.queue.settings.Load().Queue.KeepsHistory() {
			for _, period := range c.current().History().Periods() {
				periods = append(periods, queuePeriod{period, c.queue})
			}
		}
	}
	for q, messages := range oldestWorth(periods, bytes) {
		s.ask(q, messages)
	}
}

// ask has one call under way for each queue, so that one with no leader neither holds up the others nor piles up calls.
func (s *shedder) ask(q *Queue, messages uint64) {
	if _, isAsked := s.asked.LoadOrStore(q, true); isAsked {
		return
	}
	s.logger.Warn("giving up a queue's oldest history, as the disk is filling up", "queue", q.resource.String(), "messages", messages)
	s.life.start(func() {
		defer s.asked.Delete(q)
		_, _ = q.handle.Inspect(Inspection{Shed: messages}) // If the disk is still short, it is asked again.
	})
}

// oldestWorth counts, for each queue, its share of the oldest messages that together take so many bytes.
func oldestWorth(periods []queuePeriod, bytes int64) map[*Queue]uint64 {
	slices.SortStableFunc(periods, func(a, b queuePeriod) int { return cmp.Compare(a.By, b.By) })
	counts := map[*Queue]uint64{}
	for _, p := range periods {
		if bytes <= 0 {
			break
		}
		each := p.Bytes/int64(p.Messages) + messageOverheadBytes
		count := min(p.Messages, uint64((bytes+each-1)/each))
		counts[p.queue] += count
		bytes -= int64(count) * each
	}
	return counts
}
