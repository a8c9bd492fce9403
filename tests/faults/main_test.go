package faults

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

var (
	crashes   = flag.Int("crashes", 0, "simulate at least this many crashes, shared among the modes (default: a quick share)")
	firstSeed = flag.Uint64("seed", 1, "the first seed of each mode")
)

func TestMain(m *testing.M) {
	// Each simulated boot leaves garbage and almost nothing live.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(384 << 20)
	if err := startCompressors(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// startCompressors makes the shared zstd coders outside any synctest bubble,
// whose channels no other bubble could use.
func startCompressors() error {
	disk := simfs.New(0)
	store, err := segment.OpenStore(disk, dataDir, segment.Options{ReserveBytes: 1})
	if err != nil {
		return err
	}
	dir := store.LogDir(segment.Metadata, segment.LogID{})
	if err = disk.Mkdir(dir); err != nil {
		return err
	}
	if err = writeFile(disk, dir+"/"+segment.Name{Number: 1}.String(), make([]byte, 64)); err != nil {
		return err
	}
	files, err := store.Files(segment.Metadata, segment.LogID{})
	if err == nil {
		_, err = files[0].Compressible(64)
	}
	empty := segment.Record{Kind: segment.KindChunk, Flags: segment.FlagCompressed}
	_, _ = empty.Chunk(nil) // Only the decoder that it starts matters.
	if err != nil {
		return err
	}
	return store.Close()
}

func writeFile(disk *simfs.FS, path string, data []byte) error {
	file, err := disk.Create(path)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, 0); err != nil {
		return err
	}
	return file.Close()
}
