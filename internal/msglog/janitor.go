package msglog

import (
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// janitor visits a log on a timer while it is in use. It heals and syncs the files,
// has the compactor reclaim them, and seals a log that has gone quiet.
type janitor struct {
	log *Log
	// visiting orders visits, and guards the compactor.
	visiting  sync.Mutex
	compactor compactor
	links     linkSweeper

	// The rest is guarded by the log's lock.
	protector protector
	timer     *time.Timer
	awake     bool
	// dozing says that the next visit is only to put the log to sleep.
	dozing bool
	// sweepDue says that a visit is on its way, ahead of the timer.
	sweepDue bool
	// used says that the log has been since the last visit.
	used     bool
	lastUsed time.Time
	unsynced bool
	// faulted keeps a disk that goes on failing from being logged each time.
	faulted bool
	// indexDue says that the active segment's index file is behind.
	indexDue bool
}

// sweep is what is left after the dead segments have gone.
type sweep struct {
	// survivors are the other sealed segments.
	survivors []*index.Segment
	// retained is durable, if synced is set.
	retained index.Set
	synced   bool
	// reclaimed says that the dead segments have been removed.
	reclaimed bool
	// pinned says that a follower or a backup still needs some sealed segment as it is.
	pinned bool
}

func newJanitor(l *Log) *janitor {
	return &janitor{
		log:       l,
		compactor: compactor{store: l.store, files: l.files, catalog: l.recorder.catalog, stopping: &l.stopping, warn: l.Warn},
		protector: protector{log: l},
		links:     linkSweeper{log: l},
	}
}

// touch notes that the log is in use.
func (j *janitor) touch() {
	j.used = true
	if j.awake && !j.dozing || j.log.stopped != nil {
		return
	}
	j.awake, j.dozing = true, false
	if j.timer == nil {
		j.timer = time.AfterFunc(j.log.store.options.UpkeepEvery, j.log.RunUpkeep)
	} else {
		j.timer.Reset(j.log.store.options.UpkeepEvery)
	}
}

func (j *janitor) noteAppend() {
	j.unsynced = true
	j.touch()
}

func (j *janitor) noteFault(doing string, err error) {
	if !j.faulted {
		j.faulted = true
		j.log.Warn(doing, err)
		j.sweepSoon()
	}
}

func (j *janitor) stop() {
	j.awake = false
	if j.timer != nil {
		j.timer.Stop()
	}
}

// sweepSoon has the files healed and the dead ones removed now, not at the next visit.
func (j *janitor) sweepSoon() {
	if j.sweepDue || j.log.stopped != nil {
		return
	}
	j.sweepDue = true
	go j.visit(func() {
		j.sweepDue = false
		j.sweep()
	})
}

// visit runs work with the log's lock held, one visit at a time. The caller does not hold the lock.
func (j *janitor) visit(work func()) {
	_ = j.log.inBackground(func() error { // A log that has stopped needs no visit.
		j.visiting.Lock()
		defer j.visiting.Unlock()
		j.log.Lock()
		defer j.log.Unlock()
		if j.log.stopped == nil {
			work()
		}
		return nil
	})
}

// RunUpkeep is one visit of the janitor, which a log in use gets by itself. The caller does not hold the lock.
func (l *Log) RunUpkeep() {
	l.Lock()
	j := l.janitor
	l.Unlock()
	if j != nil {
		j.visit(j.upkeep)
	}
}

func (j *janitor) upkeep() {
	l, options := j.log, &j.log.store.options
	l.reader.keepWarm(j.used)
	l.owner.Maintain()
	if j.used {
		j.used, j.lastUsed = false, time.Now()
	}
	swept := j.sweep()
	finished := false
	if swept.synced {
		var rewrote bool
		l.Unlocked(func() { finished, rewrote = j.compactor.improve(swept.survivors, &swept.retained) })
		finished = finished && !swept.pinned
		if rewrote {
			l.reader.hasWarmed = false
		}
	}
	if swept.synced && j.rollIfErased() {
		finished = false
	}
	quiet := time.Since(j.lastUsed)
	isQuietFor := func(d time.Duration) bool { return !j.used && l.stopped == nil && quiet >= d }
	if swept.synced && isQuietFor(options.CompactAfter) && j.retireActive(&swept.retained, quiet) {
		finished = false
	}
	if swept.synced {
		finished = j.protect(isQuietFor(options.SleepAfter)) && finished
	}
	if !isQuietFor(options.SleepAfter) && !l.files.Links().IsSynced() {
		finished = false // Sealing syncs them, but a doze would keep their incoming files until then.
	}
	if finished && isQuietFor(options.SleepAfter) && j.sleep() || l.stopped != nil {
		return
	}
	j.awake, j.dozing = true, finished && isQuietFor(options.CompactAfter)
	wait := options.UpkeepEvery
	if j.dozing {
		wait = max(wait, min(options.CompressAfter, options.SleepAfter)-quiet)
	}
	j.timer.Reset(wait)
}

// sweep syncs the files and removes the dead ones. It releases the lock meanwhile.
func (j *janitor) sweep() (swept sweep) {
	l, r := j.log, j.log.recorder
	j.links.list()
	full := l.store.disk.Full()
	// On a full disk a checkpoint must earn its space.
	if !full || j.compactor.hasDeadSegment(r.state.Retained()) || j.links.hasDead() {
		if err := l.writer.heal(); err != nil && !j.faulted {
			j.faulted = true
			l.Warn("starting a segment", err)
		}
	}
	segments, raft, asOf := r.catalog.Segments(), r.raft, l.writer.LastIndex()
	swept = sweep{retained: r.retained(), pinned: !r.pins.isEmpty()}
	j.compactor.erased = r.state.Erased().Clone()
	j.compactor.erased.RemoveSet(&swept.retained)
	dead := j.links.findDead(&swept.retained)
	defer func() { j.links.finish(dead, swept.reclaimed) }()
	err := l.files.Broken()
	if err == nil && j.unsynced {
		j.unsynced = false
		err = l.files.SyncUnlocked(l)
	}
	if err != nil {
		j.unsynced = true
	}
	sealed := segments[:max(0, len(segments)-1)]
	switch {
	case raft != nil && err == nil:
		l.Unlocked(func() { j.sweepReplica(raft, asOf, sealed, &swept) })
		return swept
	case raft != nil:
		return swept
	case err == nil:
		j.faulted, swept.synced = false, true
	case full && j.isDrained(segments) && l.files.Detach():
		// With no room even for a checkpoint, deleting is the only way out. A crash
		// before the next one would report these settled messages as missing.
		sealed, swept.retained = segments, index.Set{}
		r.catalog.Remove(segments) // The next file may come while the lock is released.
	case !full || !l.files.Settled():
		return swept
	}
	l.Unlocked(func() { swept.survivors = j.compactor.removeDead(sealed, &swept.retained) })
	swept.reclaimed = true
	return swept
}

// sweepReplica is the rest of sweep for a replicated log, whose retained set counts once the entry
// that it is as of is committed, and whose last files Raft still needs. The caller does not hold the lock.
func (j *janitor) sweepReplica(raft *replication.LogState, asOf uint64, sealed []*index.Segment, swept *sweep) {
	if !raft.AwaitVisible(asOf, j.log.store.options.UpkeepEvery) {
		return
	}
	floor := raft.AdvanceFloor()
	if floor == nil {
		return
	}
	count := len(sealed)
	sealed = slices.DeleteFunc(sealed, func(s *index.Segment) bool { return !s.File.Fetched() && s.File.Number >= floor.Number })
	swept.survivors = j.compactor.removeDead(sealed, &swept.retained)
	swept.synced, swept.reclaimed = true, true
	swept.pinned = swept.pinned || len(sealed) < count
}

// isDrained reports whether the log is down to the one given segment, and retains nothing in it.
func (j *janitor) isDrained(segments []*index.Segment) bool {
	r := j.log.recorder
	return len(segments) == 1 && r.state.Retained().Len() == 0 && r.pins.isEmpty() &&
		j.compactor.hasDeadSegment(r.state.Retained()) && slices.Equal(segments, r.catalog.Segments())
}

// rollIfErased starts a new file if the active segment has an erased message, and reports whether it has.
func (j *janitor) rollIfErased() bool {
	l, c := j.log, &j.compactor
	segments := c.catalog.Segments()
	if l.stopped != nil || len(segments) == 0 || c.catalog.Summary(segments[len(segments)-1]).LiveCount(&c.erased) == 0 {
		return false
	}
	j.unsynced = true
	l.Warn("starting a segment", l.files.Roll())
	return true
}

// retireActive starts a new file in a quiet log if its active segment is worth rewriting, and reports whether it did.
func (j *janitor) retireActive(retained *index.Set, quiet time.Duration) bool {
	l, c := j.log, &j.compactor
	segments := c.catalog.Segments()
	if len(segments) == 0 {
		return false
	}
	active := segments[len(segments)-1]
	table, err := c.catalog.Load(active)
	if err != nil {
		return false
	}
	// A new segment would start with a checkpoint, and end with one when sealed.
	checkpoints := 4 * int64(len(l.recorder.Snapshot())+len(l.spec.Declaration.Descriptor()))
	liveBytes, size := table.KeptBytes(retained), table.End
	worthwhile := c.isWasteful(liveBytes+checkpoints, size)
	if !worthwhile && quiet >= l.store.options.CompressAfter && liveBytes >= 16*c.smallestGain() {
		l.Unlocked(func() { worthwhile, _ = c.isWorthCompressing(active.File, size) }) // A failed read is no reason to roll.
	}
	if !worthwhile || l.stopped != nil {
		return false
	}
	j.unsynced = true
	l.Warn("starting a segment", l.files.Roll())
	// It has been quiet all along, so it need not wait again.
	w := c.watch(active, c.catalog.Summary(active), retained)
	w.changed, w.read = j.lastUsed, j.lastUsed
	return true
}

// protect sees to the parity of the segments that have retained messages, and reports whether they all have it.
// It seals an idle log, whose active segment then gets parity too. It releases the lock meanwhile.
func (j *janitor) protect(idle bool) bool {
	l, r := j.log, j.log.recorder
	withActive := idle && r.state.Retained().Len() > 0 && j.sealIfUnused()
	// The segment before a new one may not be synced yet.
	if l.stopped != nil || !l.files.Settled() {
		return false
	}
	segments := r.catalog.Segments()
	var kept []*index.Segment
	for i, s := range segments {
		summary := r.catalog.Summary(s)
		isKept := !summary.Known || summary.LiveCount(r.state.Retained()) > 0
		if i == len(segments)-1 {
			isKept = withActive // Its checkpoint lists the messages of all the others.
		}
		if isKept {
			kept = append(kept, s)
		}
	}
	return j.protector.protect(kept, idle)
}

// sealIfUnused reports false if it failed, or the log was used meanwhile. It releases the lock while it waits for the disk.
func (j *janitor) sealIfUnused() bool {
	l := j.log
	l.owner.Pause() // What this appends is no use of the log.
	j.used = false
	if err := l.seal(); err != nil {
		l.Warn("sealing a queue", err)
		return false
	}
	return !j.used && l.stopped == nil && l.files.Sealed()
}

// sleep seals the log and gives up its descriptors and mappings. It reports false if the log was used meanwhile.
func (j *janitor) sleep() bool {
	l := j.log
	if !j.sealIfUnused() {
		return false
	}
	if l.spec.Class != segment.Transient {
		l.saveIndexes()
	}
	if l.reader.Loading() {
		return false
	}
	l.Unlocked(l.recorder.catalog.Rest)
	if j.used || l.stopped != nil {
		return false
	}
	l.reader.Rest()
	l.reader.Fresh, l.reader.hasWarmed = false, false
	j.stop()
	return true
}

// scrub checks a segment and its parity. It releases the lock meanwhile.
func (j *janitor) scrub(s *index.Segment) {
	hadParity := s.File.IsProtected(1)
	j.log.Unlocked(func() { j.compactor.check(s) })
	if hadParity && !s.File.IsProtected(1) {
		j.touch() // The next visit writes it again.
	}
}

// Scrub checks every record of the log, and calls pause after each segment with
// its size. It stops if pause returns false. The caller does not hold the lock.
func (l *Log) Scrub(pause func(bytes int64) bool) {
	l.Lock()
	isOpen := !l.IsBlank() && l.Open() == nil
	l.Unlock()
	if !isOpen {
		return
	}
	catalog := l.recorder.catalog
	for _, s := range catalog.Segments() {
		l.janitor.visit(func() { l.janitor.scrub(s) })
		if l.IsStopping() || !pause(catalog.Summary(s).End) {
			return
		}
	}
	l.scrubBodies(pause)
}
