package suite

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
)

const machineColumn = "This machine"

var probedBatchBytes = []int{16 << 10, 1 << 20, 64 << 20}

func limitsScenario(ctx context.Context, s *session) error {
	return withProbeFile(s, func(disk *probeFile) error {
		s.section.Method = fmt.Sprintf("One thread writes over the blocks of a %s file that has been written and synced before, as Warren's recycled "+
			"segments have, and waits for fdatasync after each batch. The file is read once it is evicted from the page cache. "+
			"The loopback figures are of TCP between two threads that block.", humanize.IBytes(uint64(disk.size)))
		for round := range s.Rounds {
			s.announce(fmt.Sprintf("round %d of %d", round+1, s.Rounds))
			if err := errors.Join(measureDiskLimits(s, disk), measureLoopback(s), ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	})
}

func measureDiskLimits(s *session, disk *probeFile) error {
	single, err := disk.syncedWrites(backlogBodyBytes, s.runTime()/3)
	if err != nil {
		return err
	}
	s.table.addMicros("One fdatasync, median", machineColumn, single.median)
	for _, size := range probedBatchBytes {
		batches, err := disk.syncedWrites(size, s.runTime()/3)
		if err != nil {
			return err
		}
		s.table.add("Write and fdatasync, "+humanize.IBytes(uint64(size))+" at a time", machineColumn, mebibytesPerSecond, batches.perSecond*float64(size)/(1<<20))
	}
	took, err := disk.coldRead()
	if err == nil {
		s.table.add("Sequential read, cold cache", machineColumn, mebibytesPerSecond, float64(disk.size)/(1<<20)/took.Seconds())
	} else if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func measureLoopback(s *session) error {
	copies, err := loopbackCopies(s.runTime() / 3)
	if err != nil {
		return err
	}
	s.table.add("Loopback copy", machineColumn, mebibytesPerSecond, copies.perSecond*copyChunkBytes/(1<<20))
	trips, err := loopbackRoundTrips(s.runTime() / 3)
	s.table.addMicros("Loopback round trip, median", machineColumn, trips.median)
	return err
}
