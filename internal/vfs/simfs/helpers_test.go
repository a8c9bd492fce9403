package simfs

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/vfs"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	var pathErr *fs.PathError
	if !errors.Is(got, want) || !errors.As(got, &pathErr) {
		t.Fatalf("got %v, want a PathError for %v", got, want)
	}
}

// sectors spells contents with a letter for each sector, and 0 for zeros.
func sectors(letters string) (data []byte) {
	for _, letter := range []byte(strings.ReplaceAll(letters, "0", "\x00")) {
		data = append(data, slices.Repeat([]byte{letter}, sectorBytes)...)
	}
	return data
}

func write(f vfs.File, index int64, letters string) {
	must(f.WriteAt(sectors(letters), index*sectorBytes))
}

// synced makes a file whose contents, but not whose name, are durable.
func synced(disk *FS, path, letters string) vfs.File {
	f := must(disk.Create(path))
	write(f, 0, letters)
	check(f.Sync())
	return f
}

func durable(disk *FS, path, letters string) vfs.File {
	f := synced(disk, path, letters)
	check(disk.SyncDir(path + "/.."))
	return f
}

// describe lists each file as path=letters. A sector of mixed bytes is a "?".
func describe(disk *FS) string {
	var files []string
	for _, path := range disk.Files() {
		letters := ""
		for data := range slices.Chunk(must(disk.Bytes(path)), sectorBytes) {
			if len(data) == sectorBytes && len(slices.Compact(data)) == 1 {
				letters += string(data[:1])
			} else {
				letters += "?"
			}
		}
		files = append(files, path[1:]+"="+strings.ReplaceAll(letters, "\x00", "0"))
	}
	return strings.Join(files, " ")
}

// wantOutcomes checks that the seeds give each wanted outcome, and no other.
func wantOutcomes(t *testing.T, run func(*FS) string, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(1500) {
		seen[run(New(seed))] = true
	}
	equal(t, fmt.Sprintf("%q", slices.Sorted(maps.Keys(seen))), fmt.Sprintf("%q", slices.Sorted(slices.Values(want))))
}

// during calls run in the hook of the next operation, and returns its error there.
func during(disk *FS, run func() error) {
	disk.SetHook(func(Op) error {
		disk.SetHook(nil)
		return run()
	})
}

func failNext(disk *FS, err error) { during(disk, func() error { return err }) }
