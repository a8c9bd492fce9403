package segment

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/vfs"
)

const (
	metadataDir   = "metadata"
	clusterDir    = "cluster"
	replicasDir   = "replicas"
	peersDir      = "peers"
	rescuedDir    = "rescued"
	witnessDir    = "witness"
	mirrorDir     = "mirror"
	queuesDir     = "queues"
	transientDir  = "transient"
	journalDir    = "journal"
	poolDir       = "pool"
	incomingDir   = "incoming"
	quarantineDir = "quarantine"
	lockFile      = "lock"
)

// Options tune a store. A zero field takes its default.
type Options struct {
	// SegmentBytes is the size at which a log or the journal starts a new file: 16 MiB.
	SegmentBytes int64
	// DirectSyncs is how many logs sync their own files at once; more share the journal: 4.
	DirectSyncs int
	// MaxOpenFiles caps idle descriptors: a quarter of the process's limit, at most 4096.
	MaxOpenFiles int
	// ReserveBytes is the space held back for draining a full disk: 1 MiB.
	ReserveBytes int64
	// BodyBudget is the memory that large bodies share: body.DefaultBudget.
	BodyBudget int64
	Logger     *slog.Logger
	// witnessEvery is how often the witness writes: 500 ms.
	witnessEvery time.Duration
}

// Class is the kind of data in a log.
type Class uint8

const (
	// Durable is a durable queue's log.
	Durable Class = iota
	// Transient is never synced, and is gone after a restart.
	Transient
	// Metadata is the node's one log of declarations. Its ID is zero.
	Metadata
	// Cluster is the node's one log of its identity and its Raft state. Its ID is zero.
	Cluster
	// Replicas is the node's one log of its replicated queues' terms and votes. Its ID is zero.
	Replicas
	// Peers is the node's one log of how far it and the other members have got in time. Its ID is zero.
	Peers
	// rescuedClass is no log: each of its files has messages that are on their way back to some queue.
	rescuedClass
	// witnessClass is the log of how far the others have been synced. Its ID is zero.
	witnessClass
)

var classDirs = [...]string{
	Durable: queuesDir, Transient: transientDir, Metadata: metadataDir, Cluster: clusterDir, Replicas: replicasDir,
	Peers: peersDir, rescuedClass: rescuedDir, witnessClass: witnessDir,
}

// MirrorID names the second copy of a class's one log, whose directory is within the first's.
var MirrorID = LogID{15: 1}

// Store is a data directory, held by one process.
type Store struct {
	fs          vfs.FS
	dir         string
	options     Options
	lock        io.Closer
	descriptors *descriptors
	pool        pool
	syncer      syncer
	journal     journal
	witness     witness
	bodies      *body.Store
	relinker    relinker
	// rescuing gives each rescued file a number of its own.
	rescuing  sync.Mutex
	full      atomic.Bool
	syncTimes syncHistogram

	closing    chan struct{}
	closed     sync.Once
	background sync.WaitGroup
}

// OpenStore locks a data directory, creating it if need be, and replays its journal.
func OpenStore(fsys vfs.FS, dir string, options Options) (*Store, error) {
	options.SegmentBytes = cmp.Or(options.SegmentBytes, 16<<20)
	options.DirectSyncs = cmp.Or(options.DirectSyncs, 4)
	options.MaxOpenFiles = cmp.Or(options.MaxOpenFiles, min(vfs.DescriptorLimit()/4, 4096))
	options.ReserveBytes = cmp.Or(options.ReserveBytes, 1<<20)
	options.witnessEvery = cmp.Or(options.witnessEvery, 500*time.Millisecond)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s := &Store{
		fs: fsys, dir: filepath.Clean(dir), options: options,
		descriptors: newDescriptors(fsys, options.MaxOpenFiles), closing: make(chan struct{}),
	}
	s.bodies = newBodyStore(s)
	s.descriptors.bodies = s.bodies
	s.syncer.init(s)
	s.journal.store = s
	err := vfs.MkdirAll(fsys, s.dir)
	if err == nil {
		s.lock, err = fsys.Lock(filepath.Join(s.dir, lockFile))
	}
	if err == nil {
		if err = s.prepare(); err != nil {
			err = errors.Join(err, s.lock.Close())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", dir, err)
	}
	s.background.Go(func() { repeat(s.tidy, 500*time.Millisecond, s.closing) })
	s.background.Go(func() { repeat(s.witness.flush, options.witnessEvery, s.closing) })
	return s, nil
}

// CheckUnlocked reports a data directory that another process holds.
func CheckUnlocked(fsys vfs.FS, dir string) error {
	lock, err := fsys.Lock(filepath.Join(dir, lockFile))
	if err != nil {
		return fmt.Errorf("data directory %s: %w", dir, err)
	}
	return lock.Close()
}

func (s *Store) prepare() error {
	if err := s.checkFormat(); err != nil {
		return err
	}
	s.warn("removing spare files", vfs.RemoveAll(s.fs, filepath.Join(s.dir, poolDir)))
	if err := s.makeDirectories(); vfs.IsFull(err) {
		s.noteFailure(err)
	} else if err != nil {
		return err
	}
	if err := s.journal.replayAll(); err != nil {
		return err
	}
	if err := s.witness.open(s); err != nil {
		return err
	}
	if err := s.relinker.start(s); err != nil {
		return err
	}
	if !s.Full() {
		s.noteFailure(s.makeReserve())
	}
	leftovers, err := s.Logs(Transient)
	s.background.Go(func() {
		for _, id := range leftovers {
			s.warn("removing a transient queue", s.DeleteLog(Transient, id))
		}
	})
	return err
}

func (s *Store) makeDirectories() error {
	for _, name := range []string{queuesDir, transientDir, journalDir, poolDir, incomingDir} {
		if err := vfs.MkdirAll(s.fs, filepath.Join(s.dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// checkFormat refuses a later release's directory before anything is written to it.
func (s *Store) checkFormat() error {
	for _, name := range []string{metadataDir, clusterDir, replicasDir, peersDir, journalDir, witnessDir} {
		files, _, err := s.listFiles(filepath.Join(s.dir, name))
		if err != nil {
			return err
		}
		for _, file := range files {
			_, err := file.Header()
			file.Rest()
			if errors.Is(err, ErrNewerFormat) {
				return err
			}
		}
	}
	return nil
}

// repeat does a chore until the store closes.
func repeat(chore func(), every time.Duration, until <-chan struct{}) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		select {
		case <-until:
			return
		case <-ticker.C:
			chore()
		}
	}
}

// tidy retires a quiet journal, empties an unused pool and looks for freed
// space. The store calls it twice a second by itself.
func (s *Store) tidy() {
	s.journal.retireIfQuiet()
	s.emptyPool(poolIdleTime)
	s.bodies.Tidy()
	s.checkSpace()
}

// Close releases the directory. Every log must be closed first. A second call does nothing.
func (s *Store) Close() (err error) {
	s.closed.Do(func() { err = s.close() })
	return err
}

func (s *Store) close() error {
	close(s.closing)
	s.background.Wait()
	s.syncer.running.Wait()
	s.witness.flush()
	s.syncer.running.Wait()
	s.bodies.Close()
	err := s.journal.close()
	s.warn("removing spare files", vfs.RemoveAll(s.fs, filepath.Join(s.dir, poolDir)))
	return errors.Join(err, s.lock.Close())
}

// FS is the file system that the store is on.
func (s *Store) FS() vfs.FS { return s.fs }

// Bodies is what the store's large bodies share.
func (s *Store) Bodies() *body.Store { return s.bodies }

// SegmentBytes is the size at which a log starts a new file.
func (s *Store) SegmentBytes() int64 { return s.options.SegmentBytes }

func (s *Store) classDir(class Class) string { return filepath.Join(s.dir, classDirs[class]) }

// LogDir is the directory of a log's files.
func (s *Store) LogDir(class Class, id LogID) string {
	switch {
	case class < Metadata:
		return filepath.Join(s.classDir(class), id.String())
	case id == MirrorID:
		return filepath.Join(s.classDir(class), mirrorDir)
	}
	return s.classDir(class)
}

// Logs lists the queue logs of a class that have a directory.
func (s *Store) Logs(class Class) ([]LogID, error) {
	entries, err := s.fs.List(s.classDir(class))
	var ids []LogID
	for _, entry := range entries {
		if id, ok := parseLogID(entry.Name); ok && entry.IsDir {
			ids = append(ids, id)
		}
	}
	return ids, vfs.IgnoreMissing(err)
}

// DeleteLog durably removes a log that is not open.
func (s *Store) DeleteLog(class Class, id LogID) error {
	// A failing disk must not keep space from being freed.
	s.relinker.forget(id)
	s.warn("forgetting a log", s.witness.forget(logKey{class, id}))
	if class >= Metadata {
		s.warn("forgetting a log", s.witness.forget(logKey{class, MirrorID}))
	}
	if err := vfs.RemoveAll(s.fs, s.LogDir(class, id)); err != nil || class == Transient {
		return err
	}
	return s.fs.SyncDir(filepath.Dir(s.LogDir(class, id)))
}

// Files lists a log's segment files, oldest first, without opening the log.
func (s *Store) Files(class Class, id LogID) ([]*File, error) {
	files, _, err := s.listFiles(s.LogDir(class, id))
	return files, err
}

func (s *Store) file(dir string, name Name) *File {
	return &File{Name: name, dir: dir, table: s.descriptors, held: heldTail{large: &s.descriptors.heldBuffers}}
}

// listFiles returns the newest generation of each segment, in order, and the
// paths that an interrupted rewrite or deletion left behind.
func (s *Store) listFiles(dir string) (files []*File, litter []string, err error) {
	entries, err := s.fs.List(dir)
	newest := map[uint64]Name{}
	for _, entry := range entries {
		if name, ok := ParseName(entry.Name); ok && name.Generation >= newest[name.Number].Generation {
			newest[name.Number] = name
		}
	}
	for _, entry := range entries {
		extension := filepath.Ext(entry.Name)
		name, ours := ParseName(entry.Name[:len(entry.Name)-len(extension)] + Extension)
		switch {
		case !ours:
		case name != newest[name.Number]:
			litter = append(litter, filepath.Join(dir, entry.Name))
		case extension == Extension:
			files = append(files, s.file(dir, name))
		}
	}
	slices.SortFunc(files, func(a, b *File) int { return cmp.Compare(a.place(), b.place()) })
	return files, litter, vfs.IgnoreMissing(err)
}

func (s *Store) warn(doing string, err error) {
	if err != nil {
		s.options.Logger.Warn(doing+" failed", "error", err)
	}
}
