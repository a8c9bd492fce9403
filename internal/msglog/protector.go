package msglog

import (
	"errors"
	"io/fs"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

const (
	// parityRetryTime keeps a disk that fails from being read in full at each visit.
	parityRetryTime = 10 * time.Second
	// maxProtectedClosedBytes takes about as long to protect as a log does to open, so a client waits no longer for it.
	maxProtectedClosedBytes = 1 << 20
)

// protector has parity written for the segments that a log keeps for long. The log's lock guards it.
type protector struct {
	log *Log
	// endedAt is when each segment that awaits parity was first seen to take no more entries, by its number.
	endedAt map[uint64]time.Time
	// busy says that a goroutine is writing parity, or waiting for its turn to.
	busy    bool
	retryAt time.Time
}

// parityJob is a segment, all of which has been synced up to length.
type parityJob struct {
	segment *index.Segment
	length  int64
}

// protect starts on those of some synced segments that are due, as all are in an idle log. It reports whether all have their parity.
func (p *protector) protect(segments []*index.Segment, idle bool) (finished bool) {
	l := p.log
	if l.spec.Class == segment.Transient {
		return true
	}
	var due []parityJob
	endedAt := map[uint64]time.Time{}
	finished = !p.busy
	for _, s := range segments {
		summary := l.recorder.catalog.Summary(s)
		if summary.Damaged || summary.Known && s.File.IsProtected(summary.End) {
			continue
		}
		finished = false
		ended, seen := p.endedAt[s.File.Number]
		if !seen {
			ended = time.Now()
		}
		if !idle {
			endedAt[s.File.Number] = ended
		}
		// A rewritten file has outlasted its consumers already.
		if idle || s.File.Generation > 0 || time.Since(ended) >= l.store.options.SleepAfter {
			due = append(due, parityJob{s, summary.End})
		}
	}
	p.endedAt = endedAt
	if len(due) > 0 && !p.busy && !l.store.disk.Full() && time.Now().After(p.retryAt) {
		p.busy = true
		go p.run(due)
	}
	return finished
}

// run takes the lock itself.
func (p *protector) run(jobs []parityJob) {
	l := p.log
	var err error
	for _, job := range jobs {
		// It waits for its turn outside inBackground, so that closing the log waits for no other.
		l.store.protecting <- struct{}{}
		err = l.inBackground(func() error { return p.write(job) })
		<-l.store.protecting
		if err != nil {
			break
		}
	}
	l.Lock()
	defer l.Unlock()
	p.busy = false
	if err != nil && l.stopped == nil {
		l.Warn("writing parity", err)
		p.retryAt = time.Now().Add(parityRetryTime)
	}
}

func (p *protector) write(job parityJob) error {
	catalog, file := p.log.recorder.catalog, job.segment.File
	defer file.Rest()
	var err error
	if job.length == 0 {
		_, err = catalog.Load(job.segment)
		job.length = catalog.Summary(job.segment).End
	}
	if err == nil {
		err = file.Protect(job.length)
	}
	if errors.Is(err, segment.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) {
		err = catalog.Rescan(job.segment)
	}
	if errors.Is(err, segment.ErrRetired) {
		return nil
	}
	return err
}

// ProtectSealed sees to the parity of a log that was closed cleanly. A small one stays closed, as an open
// log costs several times the memory. Any other is opened, for its janitor to do it. The caller does not hold the lock.
func (l *Log) ProtectSealed() {
	disk := l.store.disk
	bytes, err := disk.BytesWithoutParity(l.spec.ID)
	if err == nil && bytes == 0 || disk.Full() {
		return
	}
	l.Lock()
	defer l.Unlock()
	if l.IsOpen() || l.Refusal() != nil {
		return
	}
	if err != nil || bytes > maxProtectedClosedBytes || disk.ProtectSealed(l.spec.ID) != nil {
		_ = l.Open() // It reports its own failure, and any damage.
	}
}
