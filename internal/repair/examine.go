package repair

import (
	"errors"
	"slices"
	"sync"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/segment"
)

// examination is what reading every byte of a log found.
type examination struct {
	Report
	files []examinedFile
	// live includes a queue's history and keys.
	live index.Set
	// lost starts as live, and loses each message that is found.
	lost index.Set
	// absent has the lost messages, and the unfetched.
	absent index.Set
	// unfetched counts the live messages that are absent because a replica has yet to fetch them.
	unfetched uint64
}

// expectation is what a log's state says of its messages. Some of the missing ones may have been fetched since.
type expectation struct{ live, missing index.Set }

type examinedFile struct {
	file       *segment.File
	gaps       []index.Gap
	end        int64
	liveBytes  int64
	liveCount  uint64
	compressed bool
	wrongIndex bool
	// bodyBytes is the size of its live messages' own files, and badBodies what is wrong with those.
	bodyBytes int64
	badBodies []body.Damage
	// wrongParity says that its parity was damaged, and has been deleted.
	wrongParity bool
}

// examine scans a log's files, several at once, keeping no table in memory.
func (s *store) examine(who Identity, files []*segment.File, recovery segment.Recovery, expected expectation, check indexCheck) (*examination, error) {
	e := &examination{files: make([]examinedFile, len(files)), live: expected.live, lost: expected.live.Clone()}
	var mu sync.Mutex
	err := s.scanner.eachFile(files, func(i int) error {
		table, err := s.scanner.scan(files[i], i == len(files)-1)
		if err != nil {
			return err
		}
		f := &e.files[i]
		*f = examinedFile{file: files[i], gaps: table.Gaps, end: table.End, liveBytes: table.LiveBytes(&e.live), compressed: table.Compressed}
		spans, err := f.checkBodies(table.Spans(), &e.live)
		if err != nil {
			return err
		}
		mu.Lock()
		for _, span := range spans {
			e.lost.Remove(span.Run)
			for run := range e.live.Within(span.Run) { // A fetched file may share messages with another.
				f.liveCount += run.Len()
			}
		}
		mu.Unlock()
		f.wrongParity, err = f.file.CheckParity()
		if err != nil {
			return err
		}
		f.wrongIndex, err = check(f.file, index.Stored{Table: table, Final: i < len(files)-1})
		return err
	})
	if err != nil {
		return nil, err
	}
	e.absent = e.lost.Clone()
	for run := range expected.missing.Runs() {
		e.unfetched += e.lost.Remove(run)
	}
	e.addRecoveryDamage(recovery)
	s.summarise(who, e)
	s.addLostTails(who, e, recovery)
	return e, nil
}

// checkBodies reads the file of each live message that has one, and returns the spans without those that are lost.
func (f *examinedFile) checkBodies(spans []index.Span, live *index.Set) (intact []index.Span, err error) {
	for _, span := range spans {
		if span.Filed && live.Contains(span.First) {
			err = f.checkBody(span)
		}
		damage, isDamaged := errors.AsType[*body.Damage](err)
		switch {
		case isDamaged && damage.End > 0:
			f.badBodies = append(f.badBodies, *damage)
		case isDamaged: // It has no file.
		case err != nil:
			return nil, err
		default:
			intact = append(intact, span)
		}
		err = nil
	}
	return intact, nil
}

func (f *examinedFile) checkBody(span index.Span) error {
	m, err := segment.LargeIn(f.file).ReadFiled(span.Offset, span.First)
	if err != nil {
		return err
	}
	defer m.Large.Release()
	f.bodyBytes += m.Large.Size
	return segment.LargeIn(f.file).Verify(m.Large)
}

// addRecoveryDamage adds what a scan cannot see: bytes and files that are no longer there.
func (e *examination) addRecoveryDamage(recovery segment.Recovery) {
	for _, d := range recovery.Damage {
		at := slices.IndexFunc(e.files, func(f examinedFile) bool { return f.file.Name == d.File.Name })
		if at < 0 {
			at = len(e.files)
			e.files = append(e.files, examinedFile{file: d.File})
		}
		f := &e.files[at]
		known := slices.ContainsFunc(f.gaps, func(g index.Gap) bool { return g.Offset <= d.Offset && d.Offset <= g.End })
		if !known {
			f.gaps = append(f.gaps, index.Gap{Offset: d.Offset, End: d.End})
		}
	}
}

// addLostTails adds what was at the log's end, which its state knows nothing of.
func (s *store) addLostTails(who Identity, e *examination, recovery segment.Recovery) {
	for _, d := range recovery.Damage {
		if d.Messages > 0 {
			e.Lost += d.Messages
			e.Findings = append(e.Findings, Finding{Problem: LostMessages, Identity: who, Count: d.Messages})
		}
	}
	for _, cut := range recovery.Cuts {
		e.Cuts = append(e.Cuts, Cut{Identity: who, File: s.relative(cut.File.Path()), Offset: cut.Offset})
	}
}

func (s *store) summarise(who Identity, e *examination) {
	e.Segments = len(e.files)
	e.Lost = e.lost.Len()
	e.Messages = e.live.Len() - e.Lost - e.unfetched
	for _, f := range e.files {
		e.Bytes += f.end + f.bodyBytes
		for _, d := range f.badBodies {
			e.Findings = append(e.Findings, Finding{Problem: DamagedBytes, Identity: who, File: s.relative(d.Path), Offset: d.Offset, Bytes: d.End - d.Offset})
		}
		for _, gap := range f.gaps {
			e.Findings = append(e.Findings, Finding{Problem: DamagedBytes, Identity: who, File: s.relative(f.file.Path()), Offset: gap.Offset, Bytes: gap.End - gap.Offset})
		}
		if f.wrongIndex && len(f.gaps) == 0 {
			e.Findings = append(e.Findings, Finding{Problem: WrongIndex, Identity: who, File: s.relative(f.file.SidePath(index.Extension))})
		}
		if f.wrongParity {
			e.Findings = append(e.Findings, Finding{Problem: WrongParity, Identity: who, File: s.relative(f.file.SidePath(segment.ParityExtension))})
		}
	}
	// One finding for each lane: the live messages of one record may be thousands of runs.
	for run, found := e.lost.Seek(0); found; run, found = e.lost.Seek(run.First.Lane().Limit()) {
		finding := Finding{Problem: LostMessages, Identity: who, First: run.First.String()}
		for part := range e.lost.Within(index.Run{First: run.First, Next: run.First.Lane().Limit()}) {
			finding.Count += part.Len()
			finding.Last = (part.Next - 1).String()
		}
		e.Findings = append(e.Findings, finding)
	}
}

func (s *store) examineQueue(t *target, q *queue.Offline, check indexCheck) (*examination, error) {
	var missing index.Set
	if s.isReplica(t, q) {
		missing = q.Missing()
	}
	e, err := s.examine(t.Identity, q.Files(), q.Recovery, expectation{q.Retained(), missing}, check)
	if err != nil {
		return nil, err
	}
	e.Queues = 1
	history, keys := q.History(), q.Keys().Clone()
	history.RemoveSet(&e.absent)
	keys.RemoveSet(&e.absent)
	e.Messages, e.History = e.Messages-history.Len()-keys.Len(), history.Len()
	for _, d := range q.Mended() {
		e.Findings = append(e.Findings, Finding{
			Problem: DamagedBytes, Identity: t.Identity, File: s.relative(d.Path()), Offset: d.Offset, Bytes: d.End - d.Offset, Mendable: true,
		})
	}
	if !t.declared && !s.member() {
		e.Findings = append(e.Findings, Finding{Problem: Undeclared, Identity: t.Identity})
	}
	if s.isReplica(t, q) {
		err = s.addReplica(e, t, q)
	}
	return e, err
}
