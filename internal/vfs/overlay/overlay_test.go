package overlay

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// over returns an overlay on a disk with one file, on which any change fails the test.
func over(t rapid.TB, name string, content []byte) *FS {
	base := simfs.New(1)
	file, err := base.Create(name)
	must(t, err)
	_, err = file.WriteAt(content, 0)
	must(t, errors.Join(err, file.Close()))
	base.SetHook(func(op simfs.Op) error {
		if op.Kind != simfs.OpOpen && op.Kind != simfs.OpRead && op.Kind != simfs.OpList {
			t.Errorf("the base saw a %s of %s", op.Kind, op.Path)
		}
		return nil
	})
	return New(base)
}

func TestAFileReadsAsIfItHadBeenChanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		some, place := rapid.SliceOfN(rapid.Byte(), 1, 20), rapid.IntRange(0, 50)
		want := some.Draw(t, "base")
		file, err := over(t, "f", want).Open("f")
		must(t, err)
		grow := func(size int) { want = append(want, make([]byte, max(0, size-len(want)))...) }
		for range 10 {
			if at := place.Draw(t, "at"); rapid.Bool().Draw(t, "truncate") {
				grow(at)
				want, err = want[:at], file.Truncate(int64(at))
			} else {
				patch := some.Draw(t, "patch")
				grow(at + len(patch))
				copy(want[at:], patch)
				_, err = file.WriteAt(patch, int64(at))
			}
			must(t, err)
			from := min(place.Draw(t, "from"), len(want))
			if got, err := io.ReadAll(io.NewSectionReader(file, int64(from), 100)); err != nil || !bytes.Equal(got, want[from:]) {
				t.Fatalf("read %v, want %v: %v", got, want[from:], err)
			}
		}
	})
}

func TestNamesComeAndGoInTheCurrentDirectory(t *testing.T) {
	o := over(t, "old", nil)
	_, err := o.Create("new")
	must(t, errors.Join(err, o.Mkdir("dir"), o.Remove("old")))
	entries, err := o.List(".")
	if want := []vfs.Entry{{Name: "dir", IsDir: true}, {Name: "new"}}; err != nil || !slices.Equal(entries, want) {
		t.Errorf("listed %v: %v", entries, err)
	}
	if _, err = o.Open("old"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening a removed file: %v", err)
	}
}
