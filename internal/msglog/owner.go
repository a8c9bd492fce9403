package msglog

import (
	"errors"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// The reasons for which a log stops.
var (
	ErrDeleted = errors.New("the queue has been deleted")
	ErrClosed  = errors.New("the node is stopping")
	// ErrMoved reports that another node serves the log now, or none does.
	ErrMoved = replication.ErrMoved
)

// Spec identifies a log.
type Spec struct {
	Class segment.Class
	ID    segment.LogID
	// Stored says that it has a directory from an earlier run.
	Stored bool
	// Clustered says that other nodes may have copies. Follows says that they do, so it serves only when told to.
	Clustered, Follows bool
	Declaration        Declaration
}

// Declaration is what a log belongs to, such as a queue.
type Declaration interface {
	// Label names it for people.
	Label() string
	// Descriptor goes in each segment's header, so that repair can declare it again.
	Descriptor() []byte
}

// State is what a log's entries add up to. It must depend on nothing but them.
type State interface {
	// Restore takes what Snapshot returned, which is a series of sections with tags other than 7 and 8.
	Restore(snapshot []byte) error
	Snapshot() []byte
	// Apply takes each record, and returns the messages that it adds. An error stops the log.
	Apply(r *segment.Record) (added index.Run, err error)
	// Expect hears of messages whose records were lost to damage.
	Expect(run index.Run)
	// DoubtUnsynced hears that the log is about to go on without some entries that it could not sync.
	DoubtUnsynced()
	// Retained returns the messages whose bytes must stay, in a set that lasts until the next entry.
	Retained() *index.Set
	// Unsettled returns those of them that consumers have yet to finish with, which alone are worth a rescue.
	Unsettled() *index.Set
	// Erased returns the messages whose bytes must not stay, even in a file that is otherwise worth keeping.
	Erased() *index.Set
}

// Owner is the layer above one Log, and hears when there is work for it. All
// its methods but Wake are called with the log's lock held.
type Owner interface {
	// NewState returns an empty state, for each attempt to open the log.
	NewState() State
	// Start says that this node serves the log from now on, until Stop.
	Start(w *Writer)
	// Stop says that the Log is finished, whether or not it was started. It may come from within a Writer's call.
	Stop(reason error)
	// Pause says that the state is about to be sealed, or handed to another leader.
	Pause()
	// Maintain comes with each visit of the janitor, on a follower too.
	Maintain()
	// Wake says that a message which was pending can be read.
	Wake()
	// Discard settles what it can of some messages that no copy has, and returns those.
	Discard(w *Writer, lost *index.Set) index.Set
}
