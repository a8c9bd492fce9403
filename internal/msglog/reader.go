package msglog

import (
	"errors"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// Reader reads the messages at a log's head, under its lock. It never waits for
// the disk: it returns pager.ErrPending, and the owner's Wake follows.
type Reader struct {
	*pager.Reader
	// next is the message that the owner will want next, if hasNext is set. The janitor keeps it warm.
	next    segment.MessageID
	hasNext bool
	// warmed is the last that it looked at.
	warmed    segment.MessageID
	hasWarmed bool
}

// Expect names the message that is likely to be read next, if there is one.
func (r *Reader) Expect(next segment.MessageID, exists bool) { r.next, r.hasNext = next, exists }

// SetLazy says whether the reader keeps only what is being delivered.
func (r *Reader) SetLazy(lazy bool) {
	r.Mode = pager.Default
	if lazy {
		r.Mode = pager.Lazy
		r.Rest()
	}
}

// keepWarm keeps the head in memory, or lets it go, as the mode asks.
func (r *Reader) keepWarm(used bool) {
	switch {
	case !used && (!r.hasNext || r.Mode == pager.Lazy):
		r.Rest()
		r.hasWarmed = false
	case r.hasNext && (!r.hasWarmed || r.warmed != r.next):
		// One look at each head: more would keep its segment from ever counting as cold.
		r.warmed, r.hasWarmed = r.next, r.Warm(r.next)
	}
}

func (l *Log) newReader(wake func()) *pager.Reader {
	reader := l.store.pager.NewReader(l.recorder.catalog, wake)
	reader.OnBadBody = l.foundBadBody
	return reader
}

// Scanner reads messages from anywhere in a log, and waits for the disk, so it is used without the log's lock.
type Scanner struct{ reader *pager.Reader }

// NewScanner returns one for the open log. Recent says that it will mostly read what has just been written.
func (l *Log) NewScanner(recent bool) *Scanner {
	reader := l.newReader(nil)
	reader.Fresh, reader.Mode = recent, pager.Lazy
	return &Scanner{reader}
}

// Read returns a message that lasts until the next read, or else the run of unreadable messages that it is in.
func (s *Scanner) Read(id segment.MessageID) (m *message.Message, lost index.Run, err error) {
	s.reader.Release()
	m, err = s.reader.Read(id)
	lost, err = AsLost(err)
	return m, lost, err
}

// ReadWhole is Read for a user that needs even a large body in memory.
func (s *Scanner) ReadWhole(id segment.MessageID) (m *message.Message, lost index.Run, err error) {
	m, lost, err = s.Read(id)
	if m == nil {
		return nil, lost, err
	}
	if err = m.Load(); err != nil {
		return nil, lost, err
	}
	return m, lost, nil
}

// ReadEnvelope is Read that does not verify a large body.
func (s *Scanner) ReadEnvelope(id segment.MessageID) (m *message.Message, lost index.Run, err error) {
	s.reader.Release()
	m, err = s.reader.ReadEnvelope(id)
	lost, err = AsLost(err)
	return m, lost, err
}

// Skip is index.Catalog.Skip.
func (s *Scanner) Skip(within index.Run, search index.Search) (index.Run, error) {
	return s.reader.Skip(within, search)
}

// SpanOf is pager.Reader.SpanOf.
func (s *Scanner) SpanOf(id segment.MessageID) index.Span { return s.reader.SpanOf(id) }

// Close gives up its memory.
func (s *Scanner) Close() {
	s.reader.Wait()
	s.reader.Rest()
}

// Scan runs work with a scanner, unless the log has stopped. Closing the log waits for it. The caller does not hold the lock.
func (l *Log) Scan(work func(*Scanner) error) error {
	return l.inBackground(func() error {
		scanner := l.NewScanner(false)
		defer scanner.Close()
		return work(scanner)
	})
}

// AsLost separates the news of unreadable messages from a read's other errors.
func AsLost(err error) (index.Run, error) {
	if lost, ok := errors.AsType[*pager.LostError](err); ok {
		return lost.Run, nil
	}
	return index.Run{}, err
}

// ReportUnreadable reports whether messages are lost for good, and the owner should settle
// them. A replica asks its peers instead, and either the owner's Wake or its Discard follows.
func (l *Log) ReportUnreadable(ids *index.Set) (lost bool) {
	if l.recorder.raft != nil {
		l.recorder.noteMissing(ids)
		return false
	}
	l.reportLost(ids)
	return true
}

func (l *Log) reportLost(ids *index.Set) {
	if last, found := ids.Last(); found {
		first, _ := ids.Seek(0)
		l.store.Report(Damage{Queue: l.spec.Declaration.Label(), Lost: ids.Len(), First: first.First, Last: last})
	}
}

// AwaitCopy asks a replica's peers for unreadable messages, and reports whether they came in time. The caller does not hold the lock.
func (l *Log) AwaitCopy(unreadable index.Run, patience time.Duration) bool {
	l.Lock()
	defer l.Unlock()
	if l.recorder.raft == nil || l.stopped != nil {
		return false
	}
	var ids index.Set
	ids.Add(unreadable)
	l.recorder.noteMissing(&ids)
	missing := func() bool { return l.recorder.missing.CountWithin(unreadable) > 0 }
	l.AwaitWhile(patience, missing)
	return !missing()
}
