package repair

import (
	"bytes"
	"errors"
	"io/fs"
	"runtime"
	"sync"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// parallelism is how many queues are open, and how many files are being read, at once.
func parallelism() int { return max(4, runtime.GOMAXPROCS(0)) }

// scanner reads segment files from end to end, and checks or writes their indexes.
type scanner struct {
	fs       vfs.FS
	progress Progress
	// slots bounds the files being read, over all the queues that are open.
	slots chan struct{}
}

func newScanner(fsys vfs.FS, progress Progress) *scanner {
	return &scanner{fs: fsys, progress: progress, slots: make(chan struct{}, parallelism())}
}

// eachFile works on several files at once, closes each afterwards, and returns every failure.
func (s *scanner) eachFile(files []*segment.File, work func(i int) error) error {
	failures := make([]error, len(files))
	var group sync.WaitGroup
	for i, file := range files {
		s.slots <- struct{}{}
		group.Go(func() {
			failures[i] = work(i)
			file.Rest()
			<-s.slots
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

// scan builds a file's table, after mending what parity can.
func (s *scanner) scan(file *segment.File, active bool) (*index.Table, error) {
	table, err := index.Mending(file, func() (*index.Table, error) { return s.scanAsItIs(file, active) })
	if err != nil {
		return nil, err
	}
	s.progress.Advance(table.End)
	return table, nil
}

// scanAsItIs builds a file's table, whose gaps have the bytes that its index says are
// missing, and none that an earlier use of the file left past its end.
func (s *scanner) scanAsItIs(file *segment.File, active bool) (*index.Table, error) {
	table, err := index.Build(file, file.Seed)
	if err != nil {
		return nil, err
	}
	stored, indexErr := index.ReadFile(s.fs, file)
	last := len(table.Gaps) - 1
	endsInGap := last >= 0 && table.Gaps[last].End == table.End
	truncated := indexErr == nil && stored.End > table.End
	switch {
	case truncated && endsInGap:
		table.Gaps[last].End, table.End = stored.End, stored.End
	case truncated:
		table.Gaps = append(table.Gaps, index.Gap{Offset: table.End, End: stored.End})
		table.End = stored.End
	case !endsInGap || active || file.Generation > 0:
		// Only the last gap of a finished segment, as it was first written, can run into stale bytes.
	case indexErr == nil && stored.Final && stored.End > table.Gaps[last].Offset:
		table.Gaps[last].End, table.End = stored.End, stored.End
	default:
		table.End = min(table.End, ownEnd(file, table.Gaps[last].Offset))
		table.Gaps[last].End = table.End
	}
	return table, nil
}

// ownEnd follows the framing of damaged records as far as it is this file's,
// and then allows for the end record, past which a recycled file is stale.
func ownEnd(file *segment.File, offset int64) int64 {
	framing := make([]byte, segment.FramingBytes)
	for {
		n, _ := file.ReadAt(framing, offset) // Too few bytes are no record.
		r, err := segment.PeekRecord(framing[:n], file.Seed, offset)
		if err != nil || r.Kind == segment.KindEnd || r.End-r.Offset == segment.FramingBytes {
			return offset + segment.FramingBytes
		}
		offset = r.End
	}
}

// indexCheck is given each segment's table as it is built, and reports whether its index file is wrong.
type indexCheck func(file *segment.File, built index.Stored) (wrong bool, err error)

// compareIndex is the indexCheck of verify. A missing index is no fault, as the broker rebuilds it.
func (s *scanner) compareIndex(file *segment.File, built index.Stored) (wrong bool, err error) {
	stored, err := index.ReadFile(s.fs, file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case errors.Is(err, index.ErrMalformed):
		return true, nil
	case err != nil:
		return false, err
	case !stored.Final && stored.End < built.End:
		return false, nil // It was written before the segment grew, and is not used for look-ups.
	}
	built.Final, built.Undigested = stored.Final, stored.Undigested
	return !bytes.Equal(stored.Encode(file.Seed), built.Encode(file.Seed)), nil
}

func noIndex(*segment.File, index.Stored) (bool, error) { return false, nil }

// writeIndex is the indexCheck of rebuild-index.
func (s *scanner) writeIndex(file *segment.File, built index.Stored) (wrong bool, err error) {
	return false, index.WriteFile(s.fs, file, built.Encode(file.Seed))
}
