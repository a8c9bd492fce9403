package body

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t testing.TB, disk *simfs.FS, budget int64) *Store {
	for _, dir := range []string{"/incoming", "/a", "/b"} {
		must(t, vfs.MkdirAll(disk, dir))
	}
	return NewStore(disk, "/incoming", Options{Budget: budget, Refusal: func() error { return nil }, OnFailure: func(error) {}})
}

func random(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(content)
	return content
}

func write(s *Store, content []byte) *Body {
	w := s.NewWriter(int64(len(content)))
	for part := range slices.Chunk(content, 100_003) {
		w.Add(part)
	}
	return w.Finish()
}

func has(t *testing.T, b *Body, content []byte) {
	t.Helper()
	whole, err := b.Prefix(b.Size)
	if must(t, err); !bytes.Equal(whole, content) {
		t.Fatalf("a body of %d bytes has changed", len(content))
	}
}

func TestEverySizeComesBackAndLeavesNothing(t *testing.T) {
	for _, budget := range []int64{1, DefaultBudget} {
		disk := simfs.New(1)
		s := openStore(t, disk, budget)
		for _, size := range []int{1, PieceBytes - 1, PieceBytes, PieceBytes + 1, 2 * PieceBytes, InlineBytes, InlineBytes + 1, 17*PieceBytes + 5} {
			content := random(size)
			b := write(s, content)
			if want := budget > 1 && size <= InlineBytes; b.InMemory() != want || b.HasFile() == want {
				t.Errorf("%d bytes with a budget of %d: in memory %t, with a file %t", size, budget, b.InMemory(), b.HasFile())
			}
			has(t, b, content)
			b.Release()
			half := s.NewWriter(int64(size) + 1)
			half.Add(content)
			half.Abandon()
		}
		s.Close()
		if s.MemoryBytes() != 0 || len(disk.Files()) != 0 || disk.OpenFiles() != 0 {
			t.Errorf("%d bytes, %d descriptors and %v are left", s.MemoryBytes(), disk.OpenFiles(), disk.Files())
		}
	}
}

func TestSearchCrossesPieces(t *testing.T) {
	content := make([]byte, 2*PieceBytes)
	copy(content[PieceBytes-3:], "needle")
	for text, want := range map[string]bool{"needle": true, "needles": false} {
		if found, err := Of(content).Contains([]byte(text)); found != want || err != nil {
			t.Errorf("%q: %t, %v", text, found, err)
		}
	}
}

// linked returns a body that only a log's link names.
func linked(t *testing.T, s *Store, content []byte, onMended func(Damage)) *Body {
	incoming, links := write(s, content), s.Links("/a", true)
	must(t, errors.Join(links.Add(7, incoming), links.Sync()))
	incoming.Release()
	b, err := s.Open(PathIn("/a", 7), incoming.Reference, onMended)
	must(t, err)
	return b
}

func overwrite(t *testing.T, disk *simfs.FS, offset int64, size int) {
	file, err := disk.Open(PathIn("/a", 7))
	must(t, err)
	_, err = file.WriteAt(bytes.Repeat([]byte{0xAA}, size), offset)
	must(t, errors.Join(err, file.Close()))
}

func TestADamagedBlockIsMendedAndMoreIsRefused(t *testing.T) {
	content := random(2*PieceBytes + 20_000)
	for _, offset := range []int64{0, 4096, BufferBytes + 63*4096, 2*BufferBytes + 4096} {
		disk, mended := simfs.New(1), 0
		b := linked(t, openStore(t, disk, 1), content, func(Damage) { mended++ })
		overwrite(t, disk, offset, 4000)
		has(t, b, content)
		reported := mended
		if has(t, b, content); reported == 0 || mended != reported {
			t.Errorf("at %d: mended %d times by one read, and %d by two", offset, reported, mended)
		}
		overwrite(t, disk, offset, 16_000)
		if _, err := b.Prefix(b.Size); !errors.Is(err, ErrCorrupt) {
			t.Errorf("at %d: %v", offset, err)
		}
	}
}

func TestAnotherBodysFileDoesNotVerify(t *testing.T) {
	s := openStore(t, simfs.New(1), 1)
	b := linked(t, s, random(PieceBytes+1), nil)
	other, err := s.Open(PathIn("/a", 7), Reference{ID: NewID(), Size: b.Size}, nil)
	if must(t, err); !errors.Is(s.Verify(other), ErrCorrupt) {
		t.Error("it passed for another")
	}
}

// Each way of storing a body must outlast a power cut at once, by its link or by its incoming file.
func TestALinkOutlastsAPowerCut(t *testing.T) {
	content := random(PieceBytes + 1)
	ways := map[string]func(*testing.T, *simfs.FS, *Store, *Links) Reference{
		"not synced": func(t *testing.T, _ *simfs.FS, s *Store, links *Links) Reference {
			b := write(s, content)
			defer b.Release()
			must(t, links.Add(1, b))
			return b.Reference
		},
		"synced": func(t *testing.T, _ *simfs.FS, s *Store, links *Links) Reference {
			b := write(s, content)
			defer b.Release()
			must(t, errors.Join(links.Add(1, b), links.Sync()))
			return b.Reference
		},
		"from another log": func(t *testing.T, disk *simfs.FS, s *Store, links *Links) Reference {
			b, err := s.File(linked(t, s, content, nil))
			must(t, err)
			defer b.Release()
			must(t, links.Add(1, b))
			if used := disk.UsedBytes(); used > 2*PieceBytes {
				t.Errorf("it takes %d bytes", used)
			}
			return b.Reference
		},
		"with no hard links": func(t *testing.T, disk *simfs.FS, s *Store, links *Links) Reference {
			must(t, disk.Mkdir("/b/bodies"))
			disk.SetHook(func(op simfs.Op) error {
				if op.Kind == simfs.OpLink {
					return syscall.EPERM
				}
				return nil
			})
			b := write(s, content)
			defer b.Release()
			must(t, errors.Join(links.Add(1, b), links.Sync()))
			return b.Reference
		},
	}
	for name, store := range ways {
		t.Run(name, func(t *testing.T) {
			disk := simfs.New(1)
			s := openStore(t, disk, 1)
			reference := store(t, disk, s, s.Links("/b", true))
			s.Close()
			for range 30 {
				after := openStore(t, disk.PowerCut(), 1)
				leftovers, err := after.Leftovers()
				must(t, errors.Join(err, leftovers.Relink(after.Links("/b", true), 1, reference.ID)))
				b, err := after.Open(PathIn("/b", 1), reference, nil)
				must(t, err)
				has(t, b, content)
			}
		})
	}
}

func TestRemovalSparesAnIDThatIsUsedAgain(t *testing.T) {
	disk := simfs.New(1)
	s := openStore(t, disk, 1)
	links, lost, again := s.Links("/a", true), write(s, random(10)), write(s, random(20))
	must(t, errors.Join(links.Add(1, lost), links.Add(2, lost)))
	removal := links.BeginRemoval()
	must(t, links.Add(1, again))
	for message, want := range map[uint64]bool{1: false, 2: true} {
		if gone, err := removal.Remove(message); gone != want || err != nil {
			t.Errorf("message %d: gone %t, %v", message, gone, err)
		}
	}
	removal.End()
	b, err := s.Open(PathIn("/a", 1), again.Reference, nil)
	must(t, err)
	has(t, b, random(20))
}

func TestManyQueuesObtainABodyOnce(t *testing.T) {
	disk := simfs.New(1)
	s := openStore(t, disk, 1)
	content := random(PieceBytes + 1)
	reference := Reference{ID: NewID(), Size: int64(len(content))}
	if _, err := s.Obtain(t.Context(), reference, func(*Writer) error { return context.Canceled }); err == nil {
		t.Fatal("a failed fetch gave a body")
	}
	var fetches atomic.Int32
	var queues sync.WaitGroup
	for range 20 {
		queues.Go(func() {
			b, err := s.Obtain(t.Context(), reference, func(w *Writer) error {
				fetches.Add(1)
				w.Add(content)
				return nil
			})
			if err != nil {
				t.Error(err)
			}
			b.Release()
		})
	}
	queues.Wait()
	s.Close()
	if fetches.Load() != 1 || len(disk.Files()) != 0 {
		t.Errorf("it was fetched %d times, and %v is left", fetches.Load(), disk.Files())
	}
}

func TestAFailingDiskGivesAnUnreadableBody(t *testing.T) {
	for _, failing := range []simfs.OpKind{simfs.OpCreate, simfs.OpWrite, simfs.OpSync, simfs.OpRename, simfs.OpSyncDir} {
		disk := simfs.New(1)
		s := openStore(t, disk, 1)
		disk.SetHook(func(op simfs.Op) error {
			if op.Kind == failing && strings.HasPrefix(op.Path, "/incoming") {
				return syscall.EIO
			}
			return nil
		})
		_, err := s.File(write(s, random(2*PieceBytes)))
		s.Close()
		if !errors.Is(err, syscall.EIO) || len(disk.Files()) != 0 || disk.OpenFiles() != 0 {
			t.Errorf("when %s fails: %v, and %v is left", failing, err, disk.Files())
		}
	}
}

// FuzzFile changes a body's file anywhere. Reading it gives the body or an error, and never other bytes.
func FuzzFile(f *testing.F) {
	content := random(30_000)
	f.Add(uint16(0), []byte("damage"))
	f.Add(uint16(30_000), random(200))
	f.Fuzz(func(t *testing.T, offset uint16, damage []byte) {
		disk := simfs.New(1)
		b := linked(t, openStore(t, disk, 1), content, nil)
		file, err := disk.Open(PathIn("/a", 7))
		must(t, err)
		_, err = file.WriteAt(damage, int64(offset))
		must(t, err)
		if whole, err := b.Prefix(b.Size); err == nil && !bytes.Equal(whole, content) {
			t.Fatal("it gave other bytes")
		}
	})
}
