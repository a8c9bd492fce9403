package body

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/vfs"
)

const (
	linksDir = "bodies"
	// Links are synced after syncAfter or maxUnsynced, so that many share each write of their directory.
	syncAfter   = 10 * time.Second
	maxUnsynced = 4096
)

// PathIn returns where a log's directory has the link for a message.
func PathIn(logDir string, message uint64) string {
	return filepath.Join(logDir, linksDir, fmt.Sprintf("%016x%s", message, Extension))
}

// Links is one log's hard links to the files of bodies, each named by its message's ID.
type Links struct {
	store   *Store
	logDir  string
	durable bool
	// syncing keeps a Sync from returning while an earlier one has its changes.
	syncing sync.Mutex

	mu sync.Mutex
	// unsynced has a hold on the incoming body of each link that may not be durable.
	unsynced map[uint64]*Body
	// changedAt is when the directory first changed since its last sync, or zero.
	changedAt time.Time
	// removal is the one that is under way, if any is.
	removal *Removal
}

// Links returns those in a log's directory. It does no I/O.
func (s *Store) Links(logDir string, durable bool) *Links {
	return &Links{store: s, logDir: logDir, durable: durable}
}

func (l *Links) dir() string { return filepath.Join(l.logDir, linksDir) }

// Add links a message to an incoming body, in place of any that an entry which was lost left under that ID.
func (l *Links) Add(message uint64, b *Body) error {
	own, isOwn := b.source.(*ownFile)
	if !isOwn || !b.HasFile() {
		return errors.New("the body has no incoming file")
	}
	l.spare(message)
	if err := l.link(own.path, message); err != nil || !l.durable {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unsynced == nil {
		l.unsynced = map[uint64]*Body{}
	}
	l.unsynced[message].Release()
	l.unsynced[message] = b.Hold()
	l.noteChange()
	return nil
}

// noteChange is called with the lock held.
func (l *Links) noteChange() {
	if l.changedAt.IsZero() && l.durable {
		l.changedAt = time.Now()
	}
}

func (l *Links) link(from string, message uint64) error {
	fsys, to := l.store.fs, PathIn(l.logDir, message)
	err := fsys.Link(from, to)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err = fsys.Mkdir(l.dir()); err == nil || errors.Is(err, fs.ErrExist) {
			err = fsys.Link(from, to)
		}
	case errors.Is(err, fs.ErrExist):
		if err = fsys.Remove(to); err == nil {
			err = fsys.Link(from, to)
		}
	}
	if vfs.CannotLink(err) {
		err = vfs.Copy(fsys, to, fsys, from)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noteChange()
	return err
}

// IsSyncDue reports whether changes have waited for long enough.
func (l *Links) IsSyncDue() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.unsynced) >= maxUnsynced || !l.changedAt.IsZero() && time.Since(l.changedAt) >= syncAfter
}

// IsSynced reports whether every change is durable.
func (l *Links) IsSynced() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.changedAt.IsZero()
}

// Sync makes the links durable, and lets go of their incoming files.
func (l *Links) Sync() error {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	covered, changedAt := maps.Clone(l.unsynced), l.changedAt
	l.changedAt = time.Time{}
	l.mu.Unlock()
	if changedAt.IsZero() {
		return nil
	}
	// A directory that is missing has gone with its log, or could not be made.
	err := vfs.IgnoreMissing(l.store.fs.SyncDir(l.dir()))
	if err == nil {
		err = vfs.IgnoreMissing(l.store.fs.SyncDir(l.logDir))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.changedAt = changedAt
		return err
	}
	for message, b := range covered {
		if l.unsynced[message] == b {
			l.release(message)
		}
	}
	return nil
}

// release is called with the lock held.
func (l *Links) release(message uint64) {
	l.unsynced[message].Release()
	delete(l.unsynced, message)
}

// Abandon lets go of the incoming files, as the log is being deleted.
func (l *Links) Abandon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for message := range l.unsynced {
		l.release(message)
	}
}

// Each visits the message of every link, in no order.
func (l *Links) Each(visit func(message uint64)) error {
	return vfs.IgnoreMissing(l.store.fs.Walk(l.dir(), func(name string) {
		text, isBody := strings.CutSuffix(name, Extension)
		if message, err := strconv.ParseUint(text, 16, 64); err == nil && isBody {
			visit(message)
		}
	}))
}

// Removal removes links that were dead when it began. A crash can leave a link whose
// message's ID is then used again, so it spares those that are added meanwhile.
type Removal struct {
	links *Links
	// These are guarded by the links' lock. Removed closes when the link of current has gone.
	spared  map[uint64]bool
	current uint64
	removed chan struct{}
}

// BeginRemoval is called at the moment at which the caller decides what is dead. End follows, before the next begins.
func (l *Links) BeginRemoval() *Removal {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removal = &Removal{links: l}
	return l.removal
}

// End ends the removal.
func (r *Removal) End() {
	r.links.mu.Lock()
	defer r.links.mu.Unlock()
	r.links.removal = nil
}

// spare keeps a removal from taking the link that a message is about to get.
func (l *Links) spare(message uint64) {
	l.mu.Lock()
	r := l.removal
	if r == nil {
		l.mu.Unlock()
		return
	}
	if r.spared == nil {
		r.spared = map[uint64]bool{}
	}
	r.spared[message] = true
	current, removed := r.current, r.removed
	l.mu.Unlock()
	if removed != nil && current == message {
		<-removed
	}
}

// Remove deletes a message's link, and reports whether it has gone.
func (r *Removal) Remove(message uint64) (gone bool, err error) {
	l, removed := r.links, make(chan struct{})
	defer close(removed)
	l.mu.Lock()
	spared := r.spared[message]
	r.current, r.removed = message, removed
	l.mu.Unlock()
	if spared {
		return false, nil
	}
	if err = vfs.IgnoreMissing(l.store.fs.Remove(PathIn(l.logDir, message))); err != nil {
		return false, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.release(message)
	l.noteChange()
	return true, nil
}
