package segment

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patchPrefixBytes precede a patch's bytes: log, file number, seed and offset.
	patchPrefixBytes = 40
	// maxPatchBytes is where writing bytes twice costs more than the sync it saves.
	maxPatchBytes = 128 << 10
	// maxRetiring bounds the journal files that a restart has to replay.
	maxRetiring       = 3
	journalWriteBytes = 1 << 20
	journalQuietTime  = time.Second
)

// journal makes many logs durable with one sync. Each of its records is a patch:
// a copy of bytes already written, but not synced, to a segment file. A journal
// file goes once all the files that it patches have been synced.
type journal struct {
	store *Store
	// busy says that it has been written within about journalQuietTime.
	busy atomic.Bool

	// writing guards the fields up to mu.
	writing    sync.Mutex
	current    *journalFile
	nextNumber uint64
	lastUsed   time.Time
	buffer     []byte

	mu       sync.Mutex
	retiring int
	stuck    []*journalFile
	retirers sync.WaitGroup

	replay replayState
}

type journalFile struct {
	*File
	size    int64
	patched map[*File]struct{}
}

// patch is a decoded journal record.
type patch struct {
	log    LogID
	name   Name
	offset int64
	bytes  []byte
}

func decodePatch(r *Record) (patch, bool) {
	p := r.Payload
	if r.Kind != KindJournal || len(p) < patchPrefixBytes || int64(le.Uint64(p[32:])) < 0 {
		return patch{}, false
	}
	name := Name{Number: le.Uint64(p[16:]), Seed: le.Uint64(p[24:])}
	return patch{LogID(p[:16]), name, int64(le.Uint64(p[32:])), p[patchPrefixBytes:]}, true
}

func journalable(r *round) bool {
	return r.log.config.Class == Durable && r.onlyAppended() && r.to.offset-r.from.offset <= maxPatchBytes
}

func (j *journal) dir() string { return filepath.Join(j.store.dir, journalDir) }

// commit makes the rounds durable. If it returns false, they must sync their own files.
func (j *journal) commit(rounds []round) bool {
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.current == nil && (j.store.Full() || j.backlogged()) {
		return false
	}
	j.lastUsed = time.Now()
	err := j.write(rounds)
	if j.busy.Store(err == nil); err != nil && !errors.Is(err, ErrRetired) {
		j.store.warn("writing the journal", err)
		j.store.noteFailure(err)
	}
	if j.current != nil && (err != nil || j.current.size >= j.fileLimit()) {
		j.retireCurrent()
	}
	return err == nil
}

// fileLimit is larger for a file that patches very many, as each of those is synced when it ends.
func (j *journal) fileLimit() int64 {
	const manyFiles = 128
	limit := j.store.options.SegmentBytes
	if len(j.current.patched) >= manyFiles {
		return limit + limit*3/4 // The pool takes none of over twice the size.
	}
	return limit
}

func (j *journal) write(rounds []round) error {
	j.buffer = j.buffer[:0]
	created := j.current == nil
	if created {
		name := newName(j.nextNumber, 0)
		j.nextNumber++
		file, _, err := j.store.createFile(j.dir(), name, true)
		if err != nil {
			return err
		}
		j.current = &journalFile{File: file, patched: map[*File]struct{}{}}
		j.buffer = Header{Name: name}.appendTo(j.buffer, Record{Time: j.lastUsed.UnixMilli()})
	}
	for i := range rounds {
		if err := j.appendPatch(&rounds[i]); err != nil {
			return err
		}
		if len(j.buffer) >= journalWriteBytes || i == len(rounds)-1 {
			if err := j.current.writeAt(j.buffer, j.current.size); err != nil {
				return err
			}
			j.current.size += int64(len(j.buffer))
			j.buffer = j.buffer[:0]
		}
	}
	if err := j.current.sync(); err != nil || !created {
		return err
	}
	return j.store.fs.SyncDir(j.dir())
}

func (j *journal) appendPatch(r *round) error {
	file, start := r.to.file, len(j.buffer)
	size := FramingBytes + patchPrefixBytes + int(r.to.offset-r.from.offset)
	j.buffer = slices.Grow(j.buffer, size)[:start+size]
	payload := j.buffer[start+FramingBytes:]
	copy(payload, r.log.config.ID[:])
	le.PutUint64(payload[16:], file.Number)
	le.PutUint64(payload[24:], file.Seed)
	le.PutUint64(payload[32:], uint64(r.from.offset))
	if _, err := file.ReadAt(payload[patchPrefixBytes:], r.from.offset); err != nil {
		return err
	}
	record := Record{Kind: KindJournal, Index: r.to.index, Time: j.lastUsed.UnixMilli()}
	record.frame(j.buffer[start:], j.current.Seed, j.current.size+int64(start))
	j.current.patched[file] = struct{}{}
	return nil
}

func (j *journal) backlogged() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.retiring >= maxRetiring
}

func (j *journal) retireCurrent() {
	file := j.current
	j.current = nil
	j.mu.Lock()
	j.retiring++
	j.mu.Unlock()
	j.retirers.Go(func() { j.store.warn("retiring a journal file", j.retire(file)) })
}

// retire syncs what the file patches, and then removes it. If that fails, the
// file is kept for another try.
func (j *journal) retire(file *journalFile) error {
	failed := inParallel(slices.Collect(maps.Keys(file.patched)), func(target *File) error {
		if !target.isOpen() {
			defer target.Rest()
		}
		return target.sync()
	})
	var err error
	if len(failed) > 0 {
		// The kernel has dropped those writes, and the journal has their only copy.
		byName := map[Name]*File{}
		for target := range failed {
			byName[target.Name] = target
		}
		var unpatched map[*File]error
		unpatched, err = applyPatches([]*File{file.File}, func(p patch) *File { return byName[p.name] })
		err = errors.Join(append(slices.Collect(maps.Values(unpatched)), err)...)
	}
	j.mu.Lock()
	if err != nil {
		j.stuck = append(j.stuck, file)
	} else {
		j.retiring--
	}
	j.mu.Unlock()
	if err != nil {
		return err
	}
	return j.store.dispose(j.dir(), []*File{file.File}, true, j.store.pool.room())
}

func (j *journal) retryStuck() (err error) {
	j.mu.Lock()
	stuck := j.stuck
	j.stuck = nil
	j.mu.Unlock()
	for _, file := range stuck {
		err = errors.Join(err, j.retire(file))
	}
	return err
}

func (j *journal) retireIfQuiet() {
	_ = j.retryStuck() // The first failure was logged, and close reports the last.
	locked := j.writing.TryLock()
	if !locked {
		return
	}
	defer j.writing.Unlock()
	if time.Since(j.lastUsed) >= journalQuietTime {
		j.buffer = nil
		j.busy.Store(false)

		if j.current != nil {
			j.retireCurrent()
		}
	}
}

func (j *journal) close() error {
	if j.current != nil {
		j.retireCurrent()
	}
	j.retirers.Wait()
	return j.retryStuck()
}

// flush returns once no journal file holds a patch from before the call.
func (j *journal) flush() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	return j.close()
}
