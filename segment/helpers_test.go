package segment

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/vfs/simfs"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.200s, want %.200s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// tape is a machine whose state is all its commands, joined.
type tape struct {
	state []byte
	files []*File
}

func (m *tape) Restore(state []byte) error { m.state = bytes.Clone(state); return nil }
func (m *tape) Snapshot() []byte           { return m.state }
func (m *tape) AddFile(file *File, _ bool) { m.files = append(m.files, file) }

func (m *tape) Apply(r *Record) {
	if r.Kind == KindCommand {
		m.state = append(m.state, r.Payload...)
	}
}

func openStore(t testing.TB, disk *simfs.FS, options Options) *Store {
	t.Helper()
	options.ReserveBytes = 4 << 10
	options.witnessEvery = time.Hour // A test says when.
	store, err := OpenStore(disk, "/data", options)
	check(t, err)
	t.Cleanup(func() { _ = store.Close() }) // Some tests leave the disk failing.
	return store
}

// testLog is an open log with its machine, and the lock that its owner holds.
type testLog struct {
	*Log
	tape
	Recovery
	mended []Damage
	t      testing.TB
	disk   *simfs.FS
	owner  sync.Mutex
}

// descriptor puts the two headers in different sectors.
var descriptor = bytes.Repeat([]byte("d"), 700)

func openIn(t testing.TB, disk *simfs.FS, store *Store, id byte) *testLog {
	t.Helper()
	l := &testLog{t: t, disk: disk}
	l.owner.Lock()
	var err error
	l.Log, l.Recovery, err = store.OpenLog(LogConfig{
		ID: LogID{id}, Descriptor: descriptor, Mended: func(d Damage) { l.mended = append(l.mended, d) },
	}, &l.tape)
	check(t, err)
	return l
}

func open(t testing.TB, disk *simfs.FS, options Options) *testLog {
	t.Helper()
	return openIn(t, disk, openStore(t, disk, options), 1)
}

func (l *testLog) append(commands ...string) {
	l.t.Helper()
	check(l.t, l.Heal())
	for _, command := range commands {
		check(l.t, l.AppendCommand([]byte(command)))
	}
}

func (l *testLog) sync() error { return l.SyncUnlocked(&l.owner) }

// confirm appends and syncs each command in turn.
func (l *testLog) confirm(commands ...string) {
	l.t.Helper()
	for _, command := range commands {
		l.append(command)
		check(l.t, l.sync())
	}
}

func (l *testLog) path() string { return l.written.file.Path() }

// records returns the active file's records of one kind, without payloads.
func (l *testLog) records(kind Kind) (found []Record) {
	l.t.Helper()
	for r, err := range l.written.file.Records() {
		if check(l.t, err); r.Kind == kind {
			r.Payload = nil
			found = append(found, r)
		}
	}
	return found
}

func (l *testLog) expect(state string, damage int) {
	l.t.Helper()
	equal(l.t, "state", string(l.state), state)
	equal(l.t, "damaged stretches", len(l.Damage), damage)
}

// kept returns the bytes that opening the log cut and put in the quarantine, as a power cut leaves them.
func (l *testLog) kept() (all []byte) {
	l.t.Helper()
	for _, cut := range l.Cuts {
		raw, err := l.disk.PowerCut().Bytes(cut.Kept)
		check(l.t, err)
		all = append(all, raw...)
	}
	return all
}

func filesUnder(disk *simfs.FS, dir string) []string {
	return slices.DeleteFunc(disk.Files(), func(path string) bool { return !strings.HasPrefix(path, dir) })
}
