package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/vfs"
)

// replayState is what a crash left in the journal, and could not be replayed yet.
type replayState struct {
	mu     sync.Mutex
	files  []*File
	failed map[LogID]error
}

// applyPatches writes the journals' patches to the files that target picks, and
// syncs those. It returns the files that failed; one that is gone needs nothing.
func applyPatches(journals []*File, target func(patch) *File) (map[*File]error, error) {
	outcomes := map[*File]error{}
	for _, journal := range journals {
		for r, err := range journal.Records() {
			if err != nil {
				return nil, err
			}
			if p, ok := decodePatch(&r); ok {
				if file := target(p); file != nil && outcomes[file] == nil {
					outcomes[file] = file.writeAt(p.bytes, p.offset)
				}
			}
		}
		journal.Rest()
	}
	return inParallel(slices.Collect(maps.Keys(outcomes)), func(file *File) error {
		defer file.Rest()
		err := outcomes[file]
		if err == nil {
			// The pages are dirty again, so an earlier failure does not taint this sync.
			file.syncing.Lock()
			defer file.syncing.Unlock()
			err = file.use(vfs.File.Sync)
		}
		if errors.Is(err, ErrRetired) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}), nil
}

// replayAll runs at boot. A log that cannot be patched does not stop it: that
// log alone stays closed until its replay succeeds.
func (j *journal) replayAll() (err error) {
	if j.replay.files, _, err = j.store.listFiles(j.dir()); err != nil || len(j.replay.files) == 0 {
		return err
	}
	j.nextNumber = j.replay.files[len(j.replay.files)-1].Number + 1
	return j.replayLogs(func(LogID) bool { return true })
}

func (j *journal) replayLogs(wanted func(LogID) bool) error {
	files, owners := map[Name]*File{}, map[*File]LogID{}
	failures, err := applyPatches(j.replay.files, func(p patch) *File {
		if files[p.name] == nil && wanted(p.log) {
			files[p.name] = j.store.file(j.store.LogDir(Durable, p.log), p.name)
			owners[files[p.name]] = p.log
		}
		return files[p.name]
	})
	if err != nil {
		return fmt.Errorf("replaying the journal: %w", err)
	}
	j.replay.failed = map[LogID]error{}
	for file, err := range failures {
		j.replay.failed[owners[file]] = fmt.Errorf("replaying the journal: %w", err)
	}
	if len(failures) == 0 {
		j.store.warn("removing the journal", j.store.dispose(j.dir(), j.replay.files, true, j.store.pool.room()))
		j.replay.files = nil
	}
	return nil
}

func (j *journal) awaitsReplay(id LogID) bool {
	j.replay.mu.Lock()
	defer j.replay.mu.Unlock()
	return j.replay.failed[id] != nil
}

// ensureReplayed tries again if the log's replay has failed so far.
func (j *journal) ensureReplayed(id LogID) error {
	j.replay.mu.Lock()
	defer j.replay.mu.Unlock()
	if j.replay.failed[id] == nil {
		return nil
	}
	if err := j.replayLogs(func(id LogID) bool { return j.replay.failed[id] != nil }); err != nil {
		return err
	}
	return j.replay.failed[id]
}
