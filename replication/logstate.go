package replication

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// ErrMoved reports that this node does not serve a queue, or no longer does.
// What it was asked to do may or may not have been done.
var ErrMoved = errors.New("the queue's leader has changed")

// LogState is what Raft needs to know of one open log: its terms, its members, how much of it
// is committed, and where its entries are. The log's owner shows it every entry, and keeps it in
// each checkpoint. It lasts until the log is opened again, and is safe for concurrent use.
type LogState struct {
	log     *segment.Log
	watcher atomic.Pointer[logWatcher]
	// visible is committed, once the group has formed.
	visible atomic.Uint64
	// audited says that the files have been checked for missing bodies since more last went missing.
	audited atomic.Bool
	// advanced is raised by a commit, and by Close.
	advanced wake.Signal

	mu sync.Mutex
	// incarnation is this replica's, or empty if the log cannot be trusted.
	incarnation     string
	last, committed uint64
	// terms and memberships have each change since the floor, and the one in force there. Terms may go further back.
	terms       history[uint64]
	memberships history[Membership]
	tail        tail
	// missing counts the retained messages that the log has no body for. All are from before the index missingAsOf.
	missing, missingAsOf uint64
	unsynchronised       bool
	waiters              history[segment.Waiter]
	closed               bool
	// cut says that opening the log cut a write that may have been synced.
	cut atomic.Bool
}

// logWatcher is told what happens to a log, with the LogState's lock released. None of its methods blocks.
type logWatcher interface {
	// appended says that there are new entries. Urgent says that someone waits for their commit.
	appended(state *LogState, urgent bool)
	// missingChanged says that the log has come to lack more bodies, or no longer lacks any.
	missingChanged()
	closed(state *LogState)
	// retention returns the index up to which Raft no longer needs entries,
	// and the one up to which all followers in contact have them.
	retention() (applied, matched uint64)
}

// unwatched stands in for the watcher of a log that has no replica yet, or is opened offline.
type unwatched struct{}

func (unwatched) appended(*LogState, bool)             {}
func (unwatched) missingChanged()                      {}
func (unwatched) closed(*LogState)                     {}
func (unwatched) retention() (applied, matched uint64) { return noLimit, noLimit }

func (s *LogState) watch(w logWatcher) { s.watcher.Store(&w) }

func (s *LogState) watching() logWatcher {
	if w := s.watcher.Load(); w != nil {
		return *w
	}
	return unwatched{}
}

// NewLogState makes a local log, up to an index, the committed start of a group of one.
func NewLogState(founder Member, index, term uint64) *LogState {
	return &LogState{
		incarnation: founder.Incarnation, last: index, committed: index,
		terms:       history[uint64]{{index, term}},
		memberships: history[Membership]{{index, Membership{Members: []Member{founder}}}},
	}
}

// Encode returns the state as a checkpoint keeps it.
func (s *LogState) Encode() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	raw := field.AppendBytes(nil, s.incarnation)
	raw = field.AppendNumbers(raw, s.last, s.committed, field.Flag(s.unsynchronised), uint64(len(s.terms)), uint64(len(s.memberships)))
	for _, term := range s.terms {
		raw = field.AppendNumbers(raw, term.index, term.value)
	}
	for _, membership := range s.memberships {
		raw = field.AppendNumbers(raw, membership.index)
		raw = field.AppendBytes(raw, membership.value.encode())
	}
	return raw
}

// DecodeLogState reads what Encode wrote.
func DecodeLogState(raw []byte) (*LogState, error) {
	r := field.Reader{Rest: raw}
	s := &LogState{incarnation: r.Text(), last: r.Number(), committed: r.Number(), unsynchronised: r.Flag()}
	terms, memberships := r.Number(), r.Number()
	for ; terms > 0 && r.More(); terms-- {
		s.terms = append(s.terms, indexed[uint64]{r.Number(), r.Number()})
	}
	for ; memberships > 0 && r.More(); memberships-- {
		index := r.Number()
		membership, err := DecodeMembership(r.Bytes())
		if err != nil {
			return nil, err
		}
		s.memberships = append(s.memberships, indexed[Membership]{index, membership})
	}
	cutShort := r.Err() != nil || terms > 0 || memberships > 0
	if cutShort || len(s.terms) == 0 || len(s.memberships) == 0 || s.committed > s.last {
		return nil, field.ErrMalformed
	}
	return s, nil
}

// AdoptCheckpoint makes the state of another replica's committed checkpoint this
// replica's, under an incarnation. It returns the checkpoint's index and term.
func (s *LogState) AdoptCheckpoint(incarnation string) (index, term uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incarnation = incarnation
	s.committed = s.last
	s.unsynchronised = true
	return s.last, s.terms.at(s.last).value
}

// MarkDamaged says that the log has lost entries which Raft may have counted. The replica then joins its group anew.
func (s *LogState) MarkDamaged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incarnation = ""
}

// MarkCut says that the log may have lost its last entries. The replica is then in doubt until it has caught up.
func (s *LogState) MarkCut() { s.cut.Store(true) }

// Observe takes the log's next entry, and reports whether the log is still replicated after it.
func (s *LogState) Observe(r *segment.Record) (replicated bool) {
	if !s.record(r) {
		// The entries that are waited for now need only the local disk.
		waiters, _ := s.end()
		for _, w := range waiters {
			s.log.AfterSync(w.value)
		}
		return false
	}
	s.watching().appended(s, false)
	return true
}

func (s *LogState) record(r *segment.Record) (replicated bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = r.Index
	s.committed = max(s.committed, r.Committed)
	if r.Term != s.terms.latest().value {
		s.terms = append(s.terms, indexed[uint64]{r.Index, r.Term})
	}
	if r.Kind == segment.KindMembership {
		membership, err := DecodeMembership(r.Payload)
		switch {
		case err != nil:
			s.incarnation = "" // The replica no longer knows its group, so it must neither vote nor count.
		case len(membership.Members) == 0:
			return false
		default:
			s.memberships = append(s.memberships, indexed[Membership]{r.Index, membership})
		}
	}
	s.tail.mark(r)
	return true
}

// LastIndex is the last entry's index.
func (s *LogState) LastIndex() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// Membership is the latest, committed or not.
func (s *LogState) Membership() Membership {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.memberships.latest().value
}

// membershipAt returns the membership in force at an index, and the index that set it.
func (s *LogState) membershipAt(index uint64) indexed[Membership] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.memberships.at(index)
}

// termAt knows the indexes from the floor to the last.
func (s *LogState) termAt(index uint64) (term uint64, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.terms.at(index).value, index >= s.floor() && index <= s.last
}

func (s *LogState) timeline() raftcore.Timeline {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := raftcore.Timeline{Last: s.last}
	for _, term := range s.terms {
		t.Epochs = append(t.Epochs, raftcore.Epoch{Term: term.value, After: max(term.index, 1) - 1})
	}
	return t
}

// holds reports whether the log has the entry with that index and term.
func (s *LogState) holds(index, term uint64) bool {
	own, known := s.termAt(index)
	return known && own == term
}

// SetMissing counts the retained messages that the log has no body for. Grown says that some have only now gone missing.
func (s *LogState) SetMissing(count uint64, grown bool) {
	s.mu.Lock()
	changed := grown && count > 0 || (count == 0) != (s.missing == 0)
	s.missing = count
	if count == 0 {
		s.unsynchronised = false
	}
	if grown {
		s.missingAsOf = s.last
	}
	s.mu.Unlock()
	if changed && grown {
		s.audited.Store(false)
	}
	if changed {
		s.watching().missingChanged()
	}
}

// position is a LogState at one moment.
type position struct {
	incarnation                      string
	floor, committed, last, lastTerm uint64
	missing, missingAsOf             uint64
	unsynchronised                   bool
	segments                         int
	// membership is the latest, and membershipIndex the entry that set it.
	membership      Membership
	membershipIndex uint64
}

func (s *LogState) position() position {
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := s.memberships.latest()
	return position{
		incarnation: s.incarnation,
		floor:       s.floor(), committed: s.committed, last: s.last, lastTerm: s.terms.latest().value,
		missing: s.missing, missingAsOf: s.missingAsOf, unsynchronised: s.unsynchronised, segments: len(s.tail),
		membership: latest.value, membershipIndex: latest.index,
	}
}
