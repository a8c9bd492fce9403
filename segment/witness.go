package segment

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/vfs"
)

// witnessFileBytes is the size past which the witness starts a new file, so that a boot replays little.
const witnessFileBytes = 128 << 10

// logKey names a log within a store.
type logKey struct {
	class Class
	id    LogID
}

func (l *Log) key() logKey { return logKey{l.config.Class, l.config.ID} }

// syncMark is a position up to which a log has been synced. The zero one says nothing.
type syncMark struct {
	file     Name
	offset   int64
	messages uint64
}

// isBeyond reports whether a log that ends at an offset of a file falls short of the mark.
func (m syncMark) isBeyond(file Name, offset int64) bool {
	return m.file.Number > file.Number || m.file == file && m.offset > offset
}

// witness records how far each log has been synced, in a log of its own. No later record vouches
// for a log's last ones, so without it damage to them would look like a write that a power cut tore.
// One write and one sync, twice a second, serve all the logs, and no confirm waits for them.
// Losing it loses only that proof.
type witness struct {
	store *Store
	syncs atomic.Uint64

	// writing guards the log and its files. It is taken before mu.
	writing sync.Mutex
	log     *Log
	files   []*File
	// failing keeps a disk that goes on failing from being logged each time.
	failing bool
	// damage is what made it start again as it opened.
	damage []Damage

	mu    sync.Mutex
	marks map[logKey]syncMark
	// unwritten has the logs whose marks have changed.
	unwritten map[logKey]struct{}
	// stale has the logs that have been forgotten, but not durably.
	stale map[logKey]struct{}
}

// witnessMachine reads the witness's log while that opens. After that the marks are ahead of it.
type witnessMachine struct{ *witness }

func (m witnessMachine) AddFile(file *File, _ bool) { m.files = append(m.files, file) }

func (m witnessMachine) Restore(state []byte) error {
	clear(m.marks)
	decodeMarks(state, m.marks)
	return nil
}

func (m witnessMachine) Apply(r *Record) {
	if r.Kind == KindCommand && m.log == nil {
		decodeMarks(r.Payload, m.marks)
	}
}

func (m witnessMachine) Snapshot() (state []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, mark := range m.marks {
		state = appendMark(state, key, mark)
	}
	return state
}

func appendMark(dst []byte, key logKey, mark syncMark) []byte {
	dst = field.AppendBytes(dst, key.id[:])
	return field.AppendNumbers(dst, uint64(key.class), mark.file.Number, mark.file.Seed, uint64(mark.offset), mark.messages)
}

func decodeMarks(raw []byte, marks map[logKey]syncMark) {
	for r := (field.Reader{Rest: raw}); r.More(); {
		var key logKey
		copy(key.id[:], r.Bytes())
		key.class = Class(r.Number())
		mark := syncMark{file: Name{Number: r.Number(), Seed: r.Number()}, offset: int64(r.Number()), messages: r.Number()}
		if r.Err() != nil || mark.offset <= 0 {
			delete(marks, key)
		} else {
			marks[key] = mark
		}
	}
}

func (w *witness) open(store *Store) error {
	w.store = store
	w.marks, w.unwritten, w.stale = map[logKey]syncMark{}, map[logKey]struct{}{}, map[logKey]struct{}{}
	log, recovery, err := store.OpenLog(LogConfig{Class: witnessClass}, witnessMachine{w})
	var unreadable *ReadError
	switch {
	case len(recovery.Damage) > 0, errors.Is(err, ErrCorrupt), errors.As(err, &unreadable):
		// The damage may have taken the record that withdrew a mark, so none counts.
		store.options.Logger.Warn("the record of how far each log was synced is damaged, and starts again", "dir", store.classDir(witnessClass))
		w.damage = recovery.Damage
		clear(w.marks)
		return w.startAgain()
	case err != nil:
		return fmt.Errorf("opening %s: %w", store.classDir(witnessClass), err)
	}
	w.log = log
	return nil
}

// startAgain durably deletes the witness's files. The marks go into the next one's checkpoint.
func (w *witness) startAgain() error {
	dir := w.store.classDir(witnessClass)
	files, _, err := w.store.listFiles(dir)
	if err != nil {
		return err
	}
	for _, file := range w.files {
		file.awaitUnused()
	}
	w.log, w.files = w.store.newLog(LogConfig{Class: witnessClass}, witnessMachine{w}), nil
	err = vfs.IgnoreMissing(w.store.dispose(dir, files, true, w.store.pool.room()))
	if err != nil && len(files) > 0 {
		w.log.nextNumber = files[len(files)-1].Number + 1 // The next file must supersede any that is left.
	}
	return err
}

func (w *witness) recall(key logKey) syncMark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.marks[key]
}

// note takes a position that has just been synced.
func (w *witness) note(key logKey, at position) {
	if key.class >= Peers {
		return // These only follow what the other logs do.
	}
	w.syncs.Add(1)
	w.mu.Lock()
	defer w.mu.Unlock()
	// A sync can end after its log has been deleted and forgotten.
	if at.file.isRetired() {
		return
	}
	mark := syncMark{file: at.file.Name, offset: at.offset, messages: at.messages}
	if w.marks[key] != mark {
		w.marks[key], w.unwritten[key] = mark, struct{}{}
	}
}

// forget durably withdraws a log's mark, before its bytes are cut or deleted.
func (w *witness) forget(key logKey) error {
	if !w.withdraw(key) {
		return nil
	}
	w.writing.Lock()
	defer w.writing.Unlock()
	if !w.isStale(key) {
		return nil // Another caller's write has covered it.
	}
	changed := w.takeChanged()
	err := w.write(changed)
	if err != nil {
		// Deleting needs no space.
		err = w.startAgain()
	}
	w.settle(changed, err)
	return err
}

// withdraw reports whether the disk may have a mark for the log.
func (w *witness) withdraw(key logKey) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, marked := w.marks[key]; marked {
		delete(w.marks, key)
		w.unwritten[key], w.stale[key] = struct{}{}, struct{}{}
	}
	_, stale := w.stale[key]
	return stale
}

func (w *witness) isStale(key logKey) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, stale := w.stale[key]
	return stale
}

// flush makes the marks durable.
func (w *witness) flush() {
	w.writing.Lock()
	defer w.writing.Unlock()
	changed := w.takeChanged()
	if len(changed) == 0 {
		return
	}
	err := w.write(changed)
	w.settle(changed, err)
	if !w.failing && !errors.Is(err, ErrFull) {
		w.store.warn("recording how far the logs are synced", err)
	}
	w.failing = err != nil
}

type changedMark struct {
	key  logKey
	mark syncMark
}

func (w *witness) takeChanged() []changedMark {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := make([]changedMark, 0, len(w.unwritten))
	for key := range w.unwritten {
		changed = append(changed, changedMark{key, w.marks[key]})
	}
	clear(w.unwritten)
	return changed
}

// settle notes the outcome of writing some marks.
func (w *witness) settle(changed []changedMark, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range changed {
		_, changedAgain := w.unwritten[c.key]
		if err != nil {
			w.unwritten[c.key] = struct{}{}
		} else if !changedAgain {
			delete(w.stale, c.key)
		}
	}
}

func (w *witness) write(changed []changedMark) error {
	const marksInRecord = 2048
	if w.store.Full() {
		return ErrFull // What space there is goes to draining the queues.
	}
	if err := w.log.Heal(); err != nil {
		return err
	}
	if _, size := w.log.Active(); size > max(witnessFileBytes, 2*w.log.entriesFrom) {
		if err := w.log.Roll(); err != nil {
			return err
		}
	}
	for some := range slices.Chunk(changed, marksInRecord) {
		var command []byte
		for _, c := range some {
			command = appendMark(command, c.key, c.mark)
		}
		if err := w.log.AppendCommand(command); err != nil {
			return err
		}
	}
	done := make(chan error, 1)
	w.log.AfterSync(WaiterFunc(func(err error) { done <- err }))
	if err := <-done; err != nil {
		return err
	}
	newest := len(w.files) - 1
	w.files[newest].Rest()
	if newest > 0 {
		w.store.warn("removing an old file", w.log.Remove(w.files[:newest]...))
		w.files = w.files[newest:]
	}
	return nil
}

// WasSynced reports whether a log is known to have had files, even if it has none now.
func (s *Store) WasSynced(class Class, id LogID) bool {
	return s.witness.recall(logKey{class, id}) != syncMark{}
}

// WitnessDamage is what was wrong with the record of how far each log was synced. Opening the store has deleted those files.
func (s *Store) WitnessDamage() []Damage { return s.witness.damage }

// Syncs counts those of the queues, the metadata and the votes since the store was opened.
func (s *Store) Syncs() uint64 { return s.witness.syncs.Load() }
