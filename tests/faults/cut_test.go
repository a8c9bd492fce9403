package faults

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// entryTape is a log's machine whose state is the first byte of each command.
type entryTape struct{ state []byte }

func (m *entryTape) Restore(state []byte) error { m.state = bytes.Clone(state); return nil }
func (m *entryTape) Snapshot() []byte           { return m.state }
func (*entryTape) AddFile(*segment.File, bool)  {}

func (m *entryTape) Apply(r *segment.Record) {
	if r.Kind == segment.KindCommand {
		m.state = append(m.state, r.Payload[0])
	}
}

const (
	uncutTape     = "abcdefghijklmnop"
	keptTape      = "abcde"
	tapeFileBytes = 4 << 10
)

// withStore runs work on a disk's store.
func withStore(t *testing.T, disk *simfs.FS, segmentBytes int64, work func(*segment.Store)) {
	store, err := segment.OpenStore(disk, "/data", segment.Options{SegmentBytes: segmentBytes, ReserveBytes: 4 << 10})
	check(t, err)
	work(store)
	check(t, store.Close())
}

func writeTape(t *testing.T, disk *simfs.FS) {
	withStore(t, disk, tapeFileBytes, func(store *segment.Store) {
		log, _, err := store.OpenLog(segment.LogConfig{}, new(entryTape))
		check(t, err)
		var owner sync.Mutex
		owner.Lock()
		for _, letter := range []byte(uncutTape) {
			check(t, log.AppendCommand(bytes.Repeat([]byte{letter}, 1000)))
			check(t, log.SyncUnlocked(&owner))
		}
	})
}

func readTape(t *testing.T, disk *simfs.FS) (state string, damage int) {
	withStore(t, disk, tapeFileBytes, func(store *segment.Store) {
		var tape entryTape
		_, recovery, err := store.OpenLog(segment.LogConfig{}, &tape)
		check(t, err)
		state, damage = string(tape.state), len(recovery.Damage)
	})
	return state, damage
}

// cutTape returns the disk as a kill leaves it before each of the cut's operations, and after the last.
func cutTape(t *testing.T, disk *simfs.FS, segmentBytes int64, without *site) (killed []*simfs.FS) {
	withStore(t, disk, segmentBytes, func(store *segment.Store) {
		disk.SetHook(func(op simfs.Op) error {
			if op.Kind != simfs.OpRead && op.Kind != simfs.OpOpen {
				killed = append(killed, disk.Kill())
			}
			if (op.Kind == simfs.OpSync || op.Kind == simfs.OpSyncDir) && without != nil && without.isCaller() {
				return simfs.ErrSkip
			}
			return nil
		})
		check(t, store.CutLog(segment.LogID{}, uint64(len(keptTape)), func(*segment.File) error { return nil }))
		disk.SetHook(nil)
		killed = append(killed, disk.Kill())
	})
	return killed
}

// interruptCuts kills a replica at each step of cutting its log, and has it cut again. The
// power may fail at any moment: that leaves a prefix of the log, and once a cut returns just what it kept.
func interruptCuts(t *testing.T, without *site) error {
	// A store keeps dropped files of about its own size for reuse, and removes others.
	return errors.Join(interruptCutsIn(t, tapeFileBytes, without), interruptCutsIn(t, 1<<20, without))
}

func interruptCutsIn(t *testing.T, segmentBytes int64, without *site) error {
	const powerCutsEach = 8
	disk := simfs.New(*firstSeed)
	writeTape(t, disk)
	for first, interrupted := range cutTape(t, disk, segmentBytes, without) {
		again := cutTape(t, interrupted, segmentBytes, without)
		for second, remains := range again {
			for range powerCutsEach {
				state, damage := readTape(t, remains.PowerCut())
				finished := second == len(again)-1
				if damage > 0 || len(state) < len(keptTape) || state != uncutTape[:len(state)] || finished && state != keptTape {
					return fmt.Errorf("a kill at step %d and a power cut at step %d of %d leave %q, damaged in %d places", first, second, len(again)-1, state, damage)
				}
			}
		}
	}
	return nil
}

func TestInterruptedCutsLeaveAPrefix(t *testing.T) { check(t, interruptCuts(t, nil)) }
