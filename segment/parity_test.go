package segment

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
)

func protectedLog(t *testing.T) *testLog {
	l := open(t, simfs.New(1), Options{})
	for i := range 30 {
		l.confirm(strings.Repeat(fmt.Sprint(i), 400))
	}
	check(t, l.written.file.Protect(l.written.offset))
	l.store.witness.flush()
	return l
}

func hasParityFile(disk *simfs.FS) bool {
	return slices.ContainsFunc(disk.Files(), func(path string) bool { return strings.HasSuffix(path, ParityExtension) })
}

func TestOpeningALogMendsAnyBlock(t *testing.T) {
	l := protectedLog(t)
	for offset := int64(0); offset < l.written.offset; offset += 2048 {
		disk := l.disk.Kill()
		check(t, disk.Zero(l.path(), offset, min(blockBytes, l.written.offset-offset)))
		again := open(t, disk, Options{})
		again.expect(string(l.state), 0)
		equal(t, "reports", len(again.mended), 1)
		equal(t, "where", again.mended[0].Offset, offset)
	}
}

func TestOpeningALogMendsAMissingEnd(t *testing.T) {
	l := protectedLog(t)
	check(t, l.disk.Cut(l.path(), l.records(KindCommand)[28].Offset))
	open(t, l.disk.Kill(), Options{}).expect(string(l.state), 0)
}

func TestParityOutlastsAppends(t *testing.T) {
	l := protectedLog(t)
	protected := l.written.offset
	l.confirm("more", "and more")
	check(t, l.disk.Flip(l.path(), protected-1))
	open(t, l.disk.Kill(), Options{}).expect(string(l.state), 0)
}

func TestDamagedBytesGetNoParity(t *testing.T) {
	l := open(t, simfs.New(1), Options{})
	l.confirm("a", "b")
	check(t, l.disk.Flip(l.path(), l.written.offset-1))
	if err := l.written.file.Protect(l.written.offset); !errors.Is(err, ErrCorrupt) || hasParityFile(l.disk) {
		t.Fatalf("got %v, and the files %q", err, l.disk.Files())
	}
}

func TestParityGoesWithItsBytes(t *testing.T) {
	for name, remove := range map[string]func(*testLog, *File) error{
		"removed":     func(l *testLog, file *File) error { return l.Remove(file) },
		"quarantined": (*testLog).Quarantine,
		"cut":         func(l *testLog, _ *File) error { return l.store.CutLog(LogID{1}, 3, func(*File) error { return nil }) },
	} {
		l := protectedLog(t)
		check(t, l.Roll())
		check(t, l.sync())
		equal(t, "parity before", hasParityFile(l.disk), true)
		check(t, remove(l, l.files[0]))
		equal(t, "parity once "+name, hasParityFile(l.disk), false)
	}
}

func TestDamagedParityIsDeletedAndWrittenAgain(t *testing.T) {
	l := protectedLog(t)
	file := l.written.file
	check(t, l.disk.Flip(file.SidePath(ParityExtension), 2000))
	for _, want := range []bool{true, false} {
		deleted, err := file.CheckParity()
		check(t, err)
		equal(t, "deleted", deleted, want)
		equal(t, "protected", file.IsProtected(1), !want)
		check(t, file.Protect(l.written.offset))
	}
}
