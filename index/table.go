package index

import (
	"cmp"
	"io"
	"slices"
	"sort"

	"github.com/warrenmq/warren/segment"
)

const (
	// spanStepBytes is how far a reader may have to walk to reach a record.
	spanStepBytes = 32 << 10
	// MaxSpanBytes bounds a span, unless it is spilled.
	MaxSpanBytes = spanStepBytes + segment.MaxRecordBytes
)

// Span places a run of messages. Its bytes are whole records, among which may
// be other lanes' and commands.
type Span struct {
	Run
	Offset, End int64
	// Bytes counts the span's own records.
	Bytes int64
	// Spilled marks one message, whose chunks come before its publish record.
	Spilled bool
	// Filed marks one message, whose body has a file of its own.
	Filed  bool
	Digest Digest
}

// IsLarge reports whether the span is one message whose body is not in its record.
func (s Span) IsLarge() bool { return s.Spilled || s.Filed }

// Gap is a stretch of damaged bytes.
type Gap struct{ Offset, End int64 }

// Table indexes one segment.
type Table struct {
	// End is where the segment's records stop.
	End        int64
	Gaps       []Gap
	Compressed bool
	// Undigested says that it comes from an index file of version 1, whose spans have no digests.
	Undigested bool
	// digest is that of all the spans, and hasHoles says that some lane's do not all touch.
	digest   Digest
	hasHoles bool
	lanes    []laneSpans

	// barrier is an offset that no span crosses.
	barrier int64
	chunks  struct {
		first          segment.MessageID
		offset, pieces int64
	}
}

type laneSpans struct {
	lane  segment.Lane
	spans []Span
}

// Build indexes the bytes of a segment file.
func Build(src io.ReaderAt, seed uint64) (*Table, error) {
	t := new(Table)
	for r, err := range segment.Scan(src, seed, 0) {
		if err != nil {
			return nil, err
		}
		t.Note(&r)
	}
	return t, nil
}

// Note takes the segment's next record.
func (t *Table) Note(r *segment.Record) {
	t.End = r.End
	t.Compressed = t.Compressed || r.Flags&segment.FlagCompressed != 0
	switch r.Kind {
	case segment.KindGap:
		t.Gaps = append(t.Gaps, Gap{r.Offset, r.End})
		t.barrier, t.chunks.pieces = r.End, 0
	case segment.KindChunk:
		if r.Count == 0 {
			t.chunks.first, t.chunks.offset, t.chunks.pieces = r.First, r.Offset, 1
		} else if r.First == t.chunks.first && int64(r.Count) == t.chunks.pieces {
			t.chunks.pieces++
		}
	case segment.KindPublish:
		t.notePublish(r)
	}
}

func (t *Table) notePublish(r *segment.Record) {
	publish, err := r.Publish()
	span := Span{Run: Run{r.First, r.First + segment.MessageID(r.Count)}, Offset: r.Offset, End: r.End}
	span.Spilled, span.Filed = r.Flags&segment.FlagSpilled != 0, r.Flags&segment.FlagFiled != 0
	if span.Filed && r.Count != 1 {
		return
	}
	if span.Spilled {
		if t.chunks.first != r.First || t.chunks.pieces != segment.Chunks(publish.BodyBytes) || r.Count != 1 {
			return
		}
		span.Offset = t.chunks.offset
	}
	span.Bytes = span.End - span.Offset
	if err == nil {
		span.Digest = Digest{r.Time, r.FilterBits(), r.SharedGroup()}
		t.add(span, true)
	}
}

func (t *Table) findLane(lane segment.Lane) (int, bool) {
	return slices.BinarySearchFunc(t.lanes, lane, func(l laneSpans, lane segment.Lane) int { return cmp.Compare(l.lane, lane) })
}

func (t *Table) add(span Span, merge bool) {
	t.digest = t.digest.merge(span.Digest)
	at, found := t.findLane(span.First.Lane())
	if !found {
		t.lanes = slices.Insert(t.lanes, at, laneSpans{span.First.Lane(), []Span{span}})
		return
	}
	lane := &t.lanes[at]
	last := &lane.spans[len(lane.spans)-1]
	near := last.Offset >= t.barrier && span.Offset-last.Offset < spanStepBytes
	if merge && near && span.First == last.Next && !span.IsLarge() && !last.IsLarge() {
		last.Next, last.End, last.Bytes = span.Next, span.End, last.Bytes+span.Bytes
		last.Digest = last.Digest.merge(span.Digest)
	} else if span.First >= last.Next {
		t.hasHoles = t.hasHoles || span.First > last.Next
		lane.spans = append(lane.spans, span)
	}
}

// Seek returns the span that holds id, or else the next one in its lane.
func (t *Table) Seek(id segment.MessageID) (Span, bool) {
	at, found := t.findLane(id.Lane())
	if !found {
		return Span{}, false
	}
	spans := t.lanes[at].spans
	if i := sort.Search(len(spans), func(i int) bool { return spans[i].Next > id }); i < len(spans) {
		return spans[i], true
	}
	return Span{}, false
}

// Spans returns every span, in order of ID.
func (t *Table) Spans() (spans []Span) {
	for _, lane := range t.lanes {
		spans = append(spans, lane.spans...)
	}
	return spans
}

// hull returns the run from the lane's first message to its last.
func (l *laneSpans) hull() Run { return Run{l.spans[0].First, l.spans[len(l.spans)-1].Next} }

// LiveBytes estimates how much of the segment the live messages take.
func (t *Table) LiveBytes(live *Set) (bytes int64) {
	for _, span := range t.Spans() {
		bytes += span.share(live.CountWithin(span.Run))
	}
	return bytes
}

// share estimates the bytes of so many of the span's messages.
func (s Span) share(count uint64) int64 { return s.Bytes * int64(count) / int64(s.Len()) }

// KeptBytes estimates how much of the segment a rewrite would keep for the live messages.
func (t *Table) KeptBytes(live *Set) (bytes int64) {
	for _, lane := range t.lanes {
		for _, span := range lane.spans {
			bytes += span.keptBytes(live)
		}
	}
	return bytes
}

// keptBytes counts a hole between live messages as what it costs to keep, or to start a record after it if that is less.
func (s Span) keptBytes(live *Set) (bytes int64) {
	var count uint64
	var previous Run
	for run := range live.Within(s.Run) {
		if count > 0 {
			bytes += min(s.share(uint64(run.First-previous.Next)), segment.RunBytes)
		}
		count, previous = count+run.Len(), run
	}
	return bytes + s.share(count)
}

func (t *Table) spanCount() (count int) {
	for _, lane := range t.lanes {
		count += len(lane.spans)
	}
	return count
}
