package segment

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Waiter learns the outcome of a sync. It is called with no lock held, and must not block.
type Waiter interface{ Synced(err error) }

// WaiterFunc adapts a function to Waiter.
type WaiterFunc func(err error)

// Synced implements Waiter.
func (f WaiterFunc) Synced(err error) { f(err) }

// groupCommit is a log's sync state, guarded by the log's mu. One round runs at
// a time, and covers all that arrived during the previous one.
type groupCommit struct {
	syncedIndex atomic.Uint64
	durable     position
	waiters     []Waiter
	spare       []Waiter
	scheduled   bool
	// countedIn is the syncer's, and guarded by its lock.
	countedIn int64

	// What the next round must cover besides the active file's new bytes.
	leftBehind []*File
	newFile    bool
	resized    bool

	// trail has the ends of the earlier files that are not known to be durable.
	trail []position
	// failedFile's failure has reached every waiter so far, so no later round owes it a sync.
	failedFile     *File
	syncingNewFile bool
	dirDurable     bool
}

// rolling reports whether the active file may not survive a power cut yet.
func (c *groupCommit) rolling() bool { return c.newFile || c.syncingNewFile }

// round is one sync of one log.
type round struct {
	log        *Log
	from, to   position
	waiters    []Waiter
	leftBehind []*File
	newFile    bool
	newDir     bool
	resized    bool
	began      time.Time
}

// AfterSync calls w once all that has been appended is durable, or cannot be.
// The log must have a file, and not be Transient.
func (l *Log) AfterSync(w Waiter) {
	l.mu.Lock()
	if l.commit.failedFile == l.written.file {
		err := l.broken
		l.mu.Unlock()
		go w.Synced(err) // The caller may hold a lock that w takes.
		return
	}
	l.commit.waiters = append(l.commit.waiters, w)
	start := !l.commit.scheduled
	l.commit.scheduled = true
	if start {
		l.waitingSince.start()
	}
	l.mu.Unlock()
	if start {
		l.store.syncer.schedule(l)
	}
}

// SyncUnlocked waits until the machine's present state is durable. The caller
// holds owner, which is released meanwhile.
func (l *Log) SyncUnlocked(owner sync.Locker) error {
	if err := l.Broken(); err != nil || l.config.Class == Transient || l.written.file == nil {
		return err
	}
	done := make(chan error, 1)
	l.AfterSync(WaiterFunc(func(err error) { done <- err }))
	owner.Unlock()
	defer owner.Lock()
	return <-done
}

// Settled reports whether the active file's checkpoint is known to be durable.
func (l *Log) Settled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.config.Class == Transient || l.commit.durable.file == l.written.file
}

func (l *Log) beginRound() round {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &l.commit
	r := round{
		log: l, from: c.durable, to: l.written, waiters: c.waiters, leftBehind: c.leftBehind,
		newFile: c.newFile, newDir: !c.dirDurable, resized: c.resized, began: time.Now(),
	}
	c.syncingNewFile = c.newFile
	c.waiters, c.spare, c.leftBehind, c.newFile, c.resized = c.spare, nil, nil, false, false
	return r
}

// onlyAppended reports whether the round is just new bytes in a durable file.
func (r *round) onlyAppended() bool {
	return r.from.file == r.to.file && !r.newFile && !r.newDir && !r.resized && r.to.file.failed() == nil
}

// syncFiles runs the round on the log's own files.
func (r *round) syncFiles() error {
	for _, file := range r.leftBehind {
		err := file.sync()
		file.Rest()
		if err != nil {
			return err
		}
	}
	err := r.to.file.sync()
	// A boot looks for lost links only in the files that it replays.
	if err == nil && (r.newFile || r.resized) {
		err = r.log.links.Sync()
	}
	if err == nil && (r.newFile || r.newDir) {
		err = r.log.store.fs.SyncDir(r.log.dir)
	}
	if err == nil && r.newDir {
		err = r.log.store.fs.SyncDir(filepath.Dir(r.log.dir))
	}
	if errors.Is(err, fs.ErrNotExist) && r.to.file.isRetired() {
		return nil // The log was deleted meanwhile, and its directory with it.
	}
	return err
}

// finish tells the round's waiters, and reports whether another round is due.
func (r *round) finish(err error) (again bool) {
	l, c := r.log, &r.log.commit
	l.store.syncTimes.note(time.Since(r.began))
	if err == nil {
		l.store.witness.note(l.key(), r.to)
	} else {
		l.store.noteFailure(err)
	}
	l.mu.Lock()
	c.syncingNewFile = false
	if err == nil {
		c.durable, c.dirDurable = r.to, true
		c.syncedIndex.Store(r.to.index)
		c.trail = slices.DeleteFunc(c.trail, func(end position) bool { return end.file.Number < r.to.file.Number })
	} else {
		// What was appended since lies behind the hole, so it fails too.
		l.broken, c.failedFile = err, l.written.file
		r.waiters, c.waiters = append(r.waiters, c.waiters...), nil
		c.leftBehind, c.newFile = nil, false
	}
	l.mu.Unlock()

	for _, w := range r.waiters {
		w.Synced(err)
	}
	clear(r.waiters)
	return l.nextRound(r.waiters[:0])
}

// nextRound reports whether anybody waits for one.
func (l *Log) nextRound(spare []Waiter) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &l.commit
	c.spare = spare
	c.scheduled = len(c.waiters) > 0
	if c.scheduled {
		l.waitingSince.start()
	} else {
		l.waitingSince.stop()
	}
	return c.scheduled
}
