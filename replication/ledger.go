package replication

import (
	"errors"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// ErrMoved reports that this node does not serve a queue, or no longer does.
// What it was asked to do may or may not have been done.
var ErrMoved = errors.New("the queue's leader has changed")

// LogState is what Raft needs to know of one open log. Its owner shows it every
// record, and keeps it in each checkpoint. It is safe for concurrent use.
type LogState struct {
	log     *segment.Log
	replica atomic.Pointer[Replica]
	// released is committed, once the group has formed.
	released atomic.Uint64

	mu sync.Mutex
	// incarnation is this replica's, or empty if the log cannot be trusted.
	incarnation     string
	last, committed uint64
	// terms and rosters have each change since the floor, and the one in force there.
	terms   []change[uint64]
	rosters []change[Membership]
	tail    []tailFile
	// missing counts the live messages that it has no body for, all from before the index missingAsOf.
	missing, missingAsOf uint64
	behind               bool
	waiters              []change[segment.Waiter]
	advanced             wake.Signal
	err                  error
}

// change is a value, and the index from which it holds.
type change[T any] struct {
	index uint64
	value T
}

// upTo is the number of changes at or before an index.
func upTo[T any](changes []change[T], index uint64) int {
	return sort.Search(len(changes), func(i int) bool { return changes[i].index > index })
}

func inForce[T any](changes []change[T], index uint64) change[T] {
	return changes[max(0, upTo(changes, index)-1)]
}

// NewLogState makes a local log, up to an index, the committed start of a group of one.
func NewLogState(founder Member, index, term uint64) *LogState {
	return &LogState{
		incarnation: founder.Incarnation, last: index, committed: index,
		terms: []change[uint64]{{index, term}}, rosters: []change[Membership]{{index, Membership{Members: []Member{founder}}}},
	}
}

// Encode returns the ledger as a checkpoint keeps it.
func (l *LogState) Encode() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	raw := field.AppendBytes(nil, l.incarnation)
	raw = field.AppendNumbers(raw, l.last, l.committed, field.Flag(l.behind), uint64(len(l.terms)), uint64(len(l.rosters)))
	for _, term := range l.terms {
		raw = field.AppendNumbers(raw, term.index, term.value)
	}
	for _, roster := range l.rosters {
		raw = field.AppendBytes(field.AppendNumbers(raw, roster.index), roster.value.encode())
	}
	return raw
}

// DecodeLogState reads what Encode wrote.
func DecodeLogState(raw []byte) (*LogState, error) {
	d := field.Reader{Rest: raw}
	l := &LogState{incarnation: d.Text(), last: d.Number(), committed: d.Number(), behind: d.Flag()}
	terms, rosters := d.Number(), d.Number()
	for ; terms > 0 && d.More(); terms-- {
		l.terms = append(l.terms, change[uint64]{d.Number(), d.Number()})
	}
	for ; rosters > 0 && d.More(); rosters-- {
		index := d.Number()
		roster, err := DecodeMembership(d.Bytes())
		if err != nil {
			return nil, err
		}
		l.rosters = append(l.rosters, change[Membership]{index, roster})
	}
	if d.Err() != nil || terms+rosters > 0 || len(l.terms) == 0 || len(l.rosters) == 0 || l.committed > l.last {
		return nil, field.ErrMalformed
	}
	return l, nil
}

// AdoptCheckpoint makes another replica's committed checkpoint this one's. It returns its index and term.
func (l *LogState) AdoptCheckpoint(incarnation string) (index, term uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.incarnation, l.committed, l.behind = incarnation, l.last, true
	return l.last, inForce(l.terms, l.last).value
}

// MarkDamaged says that the log has lost entries which Raft may have counted.
func (l *LogState) MarkDamaged() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.incarnation = ""
}

// Observe takes the log's next entry, and reports whether the group goes on after it.
func (l *LogState) Observe(r *segment.Record) (replicated bool) {
	l.mu.Lock()
	if l.last = r.Index; r.Term != l.terms[len(l.terms)-1].value {
		l.terms = append(l.terms, change[uint64]{r.Index, r.Term})
	}
	if r.Kind == segment.KindMembership {
		roster, err := DecodeMembership(r.Payload)
		if err == nil && len(roster.Members) == 0 {
			l.dissolve()
			return false
		} else if err == nil {
			l.rosters = append(l.rosters, change[Membership]{r.Index, roster})
		}
	}
	l.mark(r)
	l.mu.Unlock()
	if replica := l.replica.Load(); replica != nil {
		replica.appended(l, false)
	}
	return true
}

// LastIndex is the last entry's index.
func (l *LogState) LastIndex() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

// Membership is the latest, committed or not.
func (l *LogState) Membership() Membership {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rosters[len(l.rosters)-1].value
}

// termAt knows the indexes from the floor to the last.
func (l *LogState) termAt(index uint64) (term uint64, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return inForce(l.terms, index).value, index >= l.floor() && index <= l.last
}

func (l *LogState) holds(index, term uint64) bool {
	own, known := l.termAt(index)
	return known && own == term
}

// rosterAt returns the roster in force at an index, and the index that set it.
func (l *LogState) rosterAt(index uint64) change[Membership] {
	l.mu.Lock()
	defer l.mu.Unlock()
	return inForce(l.rosters, index)
}

// SetMissing counts the live messages that the log has no body for. Grown says that some are new to that.
func (l *LogState) SetMissing(count uint64, grown bool) {
	l.mu.Lock()
	changed := grown && count > 0 || (count == 0) != (l.missing == 0)
	if l.missing, l.behind = count, l.behind && count > 0; grown {
		l.missingAsOf = l.last
	}
	l.mu.Unlock()
	if replica := l.replica.Load(); replica != nil && changed {
		replica.missingChanged(grown)
	}
}

// position is a ledger at one moment.
type position struct {
	incarnation                      string
	floor, committed, last, lastTerm uint64
	missing, missingAsOf             uint64
	behind                           bool
	roster                           change[Membership]
}

func (l *LogState) position() position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return position{
		l.incarnation, l.floor(), l.committed, l.last, l.terms[len(l.terms)-1].value,
		l.missing, l.missingAsOf, l.behind, l.rosters[len(l.rosters)-1],
	}
}
