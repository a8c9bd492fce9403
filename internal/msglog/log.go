package msglog

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// Log is a copy of a log, which opens its files on first use. It is served for one
// stretch at most: when a leadership ends, its Copy opens the files as a new Log.
type Log struct {
	sync.Mutex
	store *Store
	spec  Spec
	owner Owner
	// mended hears of the bytes that parity has rebuilt, with any lock held.
	mended func(segment.Damage)
	// stopping tells background work to stop without taking the lock.
	stopping atomic.Bool
	// leaderEpoch is random, and zero while it only follows and once it has stopped.
	leaderEpoch atomic.Uint64
	// ownerWork is the owner's goroutines, and upkeep the log's own.
	ownerWork, upkeep sync.WaitGroup
	progress          sync.Cond

	// stopped is nil, ErrDeleted, ErrClosed or ErrMoved.
	stopped error
	// following says that it takes its entries from another node, and makes none.
	following bool

	// These are nil until the log is open.
	files    *segment.Log
	recorder *recorder
	writer   *Writer
	reader   *Reader
	janitor  *janitor
}

func newLog(store *Store, spec Spec) *Log {
	l := &Log{store: store, spec: spec}
	l.mended = func(d segment.Damage) {
		store.Report(Damage{Queue: l.spec.Declaration.Label(), File: d.Path(), Offset: d.Offset, End: d.End, Mended: true})
	}
	l.progress.L = l
	l.setFollowing(spec.Follows)
	return l
}

func (l *Log) setFollowing(following bool) {
	l.following = following
	if following {
		l.leaderEpoch.Store(0)
	} else {
		l.leaderEpoch.CompareAndSwap(0, rand.Uint64()|1)
	}
}

// LeaderEpoch is a fencing token: new each time this node begins to serve the log, and zero while it does not. It needs no lock.
func (l *Log) LeaderEpoch() uint64 { return l.leaderEpoch.Load() }

// IsStopping needs no lock.
func (l *Log) IsStopping() bool { return l.stopping.Load() }

// IsOpen reports whether its files have been read.
func (l *Log) IsOpen() bool { return l.files != nil }

// IsBlank reports whether it has never been opened, in this run or an earlier one.
func (l *Log) IsBlank() bool { return !l.IsOpen() && !l.spec.Stored }

// Stopped returns why the log has stopped, or nil.
func (l *Log) Stopped() error { return l.stopped }

// Refusal returns why it serves no client, or nil. It does not open the log.
func (l *Log) Refusal() error {
	if l.stopped == nil && l.following {
		return ErrMoved
	}
	return l.stopped
}

// Warn logs a failure, unless it is nil or one that is reported elsewhere. It needs no lock.
func (l *Log) Warn(doing string, err error) {
	if err != nil && !errors.Is(err, segment.ErrFull) && !errors.Is(err, ErrMoved) {
		l.store.options.Logger.Warn(doing+" failed", "queue", l.spec.Declaration.Label(), "error", err)
	}
}

// Open makes sure that the files have been read. If this node serves the log, its owner has then been started.
func (l *Log) Open() error {
	if l.stopped != nil || l.IsOpen() {
		return l.stopped
	}
	recovery, err := l.load()
	if err != nil {
		l.Warn("opening a queue", err)
		return err
	}
	l.reportRecovery(recovery)
	l.Warn("starting a segment", l.writer.heal())
	l.janitor.touch()
	replicated := l.recorder.raft != nil
	switch {
	case replicated && !l.spec.Clustered:
		l.setFollowing(true)
		l.Warn("making a replica a local queue", l.role().makeLocal())
	case replicated || l.following:
		l.setFollowing(true)
	default:
		l.owner.Start(l.writer)
	}
	return nil
}

func (l *Log) reportRecovery(recovery segment.Recovery) {
	label := l.spec.Declaration.Label()
	l.store.ReportRecovery(label, recovery, false)
	for _, d := range recovery.Damage {
		// A replica has its peers for these.
		if d.Messages > 0 && l.recorder.raft == nil {
			l.store.Report(Damage{Queue: label, File: d.File.Path(), Offset: d.Offset, End: d.End, Lost: d.Messages})
		}
	}
	if !recovery.Clean {
		l.store.options.Logger.Debug("recovered a queue", "queue", label, "messages", l.recorder.state.Retained().Len())
	}
}

// Serve is Open for a client's call.
func (l *Log) Serve() error { return cmp.Or(l.Open(), l.Refusal()) }

// load recovers the files and their state, and appends nothing.
func (l *Log) load() (segment.Recovery, error) {
	fsys := l.store.disk.FS()
	r := &recorder{state: l.owner.NewState(), catalog: index.NewCatalog(fsys, l.foundDamage)}
	files, recovery, err := l.store.disk.OpenLog(segment.LogConfig{
		Class: l.spec.Class, ID: l.spec.ID, Descriptor: l.spec.Declaration.Descriptor(),
		MayHole: r.mayHole, Committed: r.visibleIndex,
		Mended: l.mended,
		// An index file is written after a sync, so it is proof of what its segment once held.
		SyncedTo: func(file *segment.File) int64 {
			stored, err := index.ReadFile(fsys, file)
			if err != nil {
				return 0
			}
			return stored.End
		},
	}, r)
	if err = cmp.Or(err, r.failure); err != nil {
		return recovery, err
	}
	// What an index lists past the end of what is left of the log was lost, and so were any settlements of it.
	for i, d := range recovery.Damage {
		stored, err := index.ReadFile(fsys, d.File)
		if err != nil {
			continue
		}
		for _, span := range stored.Spans() {
			r.state.Expect(span.Run)
		}
		if stored.End > d.Offset {
			recovery.Damage[i].Messages = 0 // Reading them reports each by its ID.
		}
	}
	r.damaged = false
	if r.raft != nil && len(recovery.Cuts) > 0 {
		r.raft.MarkCut()
	}
	if err = r.attach(files, len(recovery.Damage) > 0); err != nil {
		return recovery, err
	}
	l.files, l.recorder = files, r
	l.writer = &Writer{log: l}
	l.reader = &Reader{Reader: l.newReader(l.owner.Wake)}
	l.janitor = newJanitor(l)
	return recovery, nil
}

// ReadSeal returns the snapshot of a local log that was closed cleanly, without opening it. It needs no lock.
func (l *Log) ReadSeal() (snapshot []byte, sealed bool) {
	raw, sealed := l.store.disk.ReadSeal(l.spec.Class, l.spec.ID)
	parts, err := splitSnapshot(raw)
	return parts.state, sealed && err == nil && !parts.replicated
}

// foundDamage hears of bad bytes from a scan, with no lock held.
func (l *Log) foundDamage(file *segment.File, gaps []index.Gap) {
	for _, gap := range gaps {
		l.store.Report(Damage{Queue: l.spec.Declaration.Label(), File: file.Path(), Offset: gap.Offset, End: gap.End})
	}
	l.Lock()
	defer l.Unlock()
	if l.stopped != nil {
		return
	}
	if l.recorder.raft != nil {
		l.recorder.noteMissing(l.recorder.state.Retained()) // The audit finds out which.
	}
	if active, _ := l.files.Active(); active == file {
		// Its checkpoint may be among the damage, so write another.
		l.files.Abandon(segment.ErrCorrupt)
		l.Warn("starting a segment", l.writer.heal())
		l.janitor.touch()
	}
}

// Dir is where the log has its files, and where its owner may keep indexes of its own.
func (l *Log) Dir() (vfs.FS, string) {
	return l.store.disk.FS(), l.store.disk.LogDir(l.spec.Class, l.spec.ID)
}

// State returns the open log's.
func (l *Log) State() State { return l.recorder.state }

// Reader returns the open log's reader of the messages at its head.
func (l *Log) Reader() *Reader { return l.reader }

// Pins returns the open log's.
func (l *Log) Pins() *Pins { return &l.recorder.pins }

// Touch notes that the open log is in use.
func (l *Log) Touch() { l.janitor.touch() }

// LastUsed returns when the open log was last in use, and false if that is now. It is zero before the first upkeep.
func (l *Log) LastUsed() (time.Time, bool) { return l.janitor.lastUsed, !l.janitor.used }

// IsAsleep reports whether the open log has been sealed for want of use, and holds no timer, descriptor or mapping.
func (l *Log) IsAsleep() bool { return !l.janitor.awake }

// Go runs work for the owner, without the lock. Closing the log waits for it.
// The log has not stopped, or the caller is such work itself.
func (l *Log) Go(work func()) { l.ownerWork.Go(work) }

// Unlocked releases the lock for a step that may wait.
func (l *Log) Unlocked(step func()) {
	l.Unlock()
	defer l.Lock()
	step()
}

// NoteProgress wakes those who wait for it.
func (l *Log) NoteProgress() { l.progress.Broadcast() }

// AwaitProgress releases the lock until the next NoteProgress, or until the log stops.
func (l *Log) AwaitProgress() { l.progress.Wait() }

// AwaitWhile is AwaitProgress for as long as a condition holds, but no longer than patience.
func (l *Log) AwaitWhile(patience time.Duration, waiting func() bool) {
	if l.stopped != nil || !waiting() {
		return
	}
	overdue := false
	timer := time.AfterFunc(patience, func() {
		l.Lock()
		defer l.Unlock()
		overdue = true
		l.progress.Broadcast()
	})
	defer timer.Stop()
	for more := true; more; more = !overdue && l.stopped == nil && waiting() {
		l.progress.Wait()
	}
}

// inBackground runs work on the open log. Closing the log waits for it. The caller does not hold the lock.
func (l *Log) inBackground(work func() error) error {
	if err := l.beginUpkeep(); err != nil {
		return err
	}
	defer l.upkeep.Done()
	return work()
}

func (l *Log) beginUpkeep() error {
	l.Lock()
	defer l.Unlock()
	if l.stopped != nil || !l.IsOpen() {
		return cmp.Or(l.stopped, ErrMoved)
	}
	l.upkeep.Add(1)
	return nil
}
