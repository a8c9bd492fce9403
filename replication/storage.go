package replication

import (
	"iter"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// Storage is this node's copy of one message log, as a replica drives it. It
// applies each entry as it appends it, and shows it to the log's [LogState].
//
// A method that takes a LogState fails with [ErrMoved], or does nothing, unless
// that is the open log's and has not been closed.
type Storage interface {
	// Open opens the log if need be. The state is nil for a local or an empty log.
	Open() (*LogState, error)
	// Reopen stops serving, drops the entries after the index keep, and opens the log again.
	Reopen(keep uint64) (*LogState, error)
	// InstallCheckpoint is Reopen, and then goes on from another replica's checkpoint under the given incarnation.
	InstallCheckpoint(keep uint64, checkpoint []byte, incarnation string) (*LogState, error)
	// Bootstrap makes a local log a group of one, in a term above floorTerm. It goes on serving.
	Bootstrap(founder Member, floorTerm uint64) (*LogState, error)
	// MakeLocal durably makes the log an unreplicated one, and serves it.
	MakeLocal() error

	// AppendEntries appends entries that already have their index and term.
	AppendEntries(state *LogState, entries []segment.Record) error
	// AppendAsLeader appends a new entry in the present term, and returns its index.
	AppendAsLeader(state *LogState, kind segment.Kind, payload []byte) (index uint64, err error)
	// Roll starts a new file, which begins with a checkpoint.
	Roll()

	// StartServing lets clients use the log, now that this node leads it.
	StartServing(state *LogState) error
	// StopServing ends that in good order, before the leadership is handed over.
	StopServing(state *LogState)
	// LeaderEpoch is a fencing token: new each time that this node starts to
	// serve the log, and zero while it does not. It takes no lock.
	LeaderEpoch() uint64

	// Rescue durably sets aside the retained messages that entries after an index added, before those are cut.
	Rescue(after uint64) error

	// Missing returns the retained messages that the log has no body for. With audit, it checks the files first.
	Missing(audit bool) (index.Set, error)
	// Export emits those of the wanted messages that it has, until emit returns
	// false. It returns the ID at which it stopped.
	Export(wanted *index.Set, emit func(segment.MessageID, *segment.Batch) bool) (segment.MessageID, error)
	// Import durably stores missing messages.
	Import(batches iter.Seq2[segment.MessageID, *segment.Batch]) error
	// DiscardLost reports as lost, and settles, missing messages that no replica has.
	DiscardLost(lost *index.Set)
}
