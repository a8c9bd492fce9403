package segment

import (
	"errors"

	"github.com/warrenmq/warren/internal/vfs"
)

const (
	// A file is written ahead once it has been synced this often, and while its records are small.
	aheadAfterSyncs  = 16
	aheadRecordBytes = 2 << 10
	aheadBytes       = 64 << 10
)

var zeros [aheadBytes]byte

// writeAhead puts zeros past a record that the file ends with, up to a limit.
// A sync that does not grow a file updates no metadata, which nearly halves the
// wait of a publisher that sends one message at a time. Sealing the log trims them.
func writeAhead(f *File, end, limit int64) {
	if end+aheadRecordBytes < f.extent.Load() || end >= limit || f.syncs.Load() < aheadAfterSyncs {
		return
	}
	_ = f.use(func(handle vfs.File) error { // The next record meets the same fault, and reports it.
		size, err := handle.Size()
		if more := min(end+aheadBytes, limit+aheadRecordBytes+1) - size; err == nil && more > aheadBytes/2 {
			_, err = handle.WriteAt(zeros[:min(more, aheadBytes)], size)
			size += min(more, aheadBytes)
		}
		if err == nil {
			f.extent.Store(size)
		}
		return err
	})
}

// allocateAhead takes space past a record that the file ends with, up to a limit, so that the next ones can be held. The
// step grows with the file, so a queue that has had little takes little.
func allocateAhead(f *File, end, limit int64) {
	const smallestFileBytes, largestStepBytes = 2 * blockBytes, 512 << 10
	if end+aheadRecordBytes < f.extent.Load() || end < smallestFileBytes || end >= limit || f.table.cannotExtend.Load() {
		return
	}
	err := f.use(func(handle vfs.File) error {
		size, err := handle.Size()
		wanted := min(end+min(max(end, 2*maxHeldBytes), largestStepBytes), limit+aheadRecordBytes+1)
		if err == nil && size < end+maxHeldBytes && size < wanted {
			size, err = wanted, handle.Extend(size, wanted-size)
		}
		if err == nil {
			f.extent.Store(size)
		}
		return err
	})
	// After any other fault, the next record meets it too, and reports it.
	if errors.Is(err, errors.ErrUnsupported) {
		f.table.cannotExtend.Store(true)
	}
}
