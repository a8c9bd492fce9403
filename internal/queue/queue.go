package queue

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// Errors from a queue's calls.
var (
	ErrDeleted   = errors.New("the queue has been deleted")
	ErrClosed    = errors.New("the node is stopping")
	ErrInUse     = errors.New("in use")
	ErrNotEmpty  = errors.New("not empty")
	ErrExclusive = errors.New("in exclusive use")
	// ErrMoved reports that another node serves the queue now, or none does.
	ErrMoved = replication.ErrMoved

	errUncertain = errors.New("the answer to a resent batch was lost, and some of it may have been refused")
)

// Owner is the queue as the layer above knows it.
type Owner interface {
	// Label names the queue in logs.
	Label() string
	// Descriptor goes in each segment's header.
	Descriptor() []byte
	// Forward routes dead or due messages, and returns once they are safe where
	// they went. After an error they are offered again later.
	Forward(reason Reason, messages []segment.Message) error
}

// Spec identifies a queue.
type Spec struct {
	Class segment.Class
	ID    segment.LogID
	// Stored says that it has a directory from an earlier run.
	Stored bool
	// Clustered says that other nodes may have copies of the log. Follows says that they do, so it serves only when told to.
	Clustered, Follows bool
	Owner              Owner
}

// Queue is one queue. It is safe for concurrent use, and opens its log on first use.
type Queue struct {
	node *Node
	spec Spec
	// ending tells background work to stop without taking the lock.
	ending atomic.Bool
	// tenure is random, and zero while it is only a replica and once it has ended.
	tenure  atomic.Uint64
	created time.Time
	glances glances

	mu     sync.Mutex
	config Config
	// ended is nil, ErrDeleted, ErrClosed or ErrMoved.
	ended error
	// following says that it takes its entries from another node, and makes none.
	following bool
	// surveyed is what the seal said of a stored queue that is not open yet.
	surveyed *Status
	expiry   *time.Timer
	expiryAt int64
	*opened
}

// opened is the part of a queue that exists once its log is open.
type opened struct {
	log     *segment.Log
	machine machine
	reader  *pager.Reader
	// progress is signalled after each turn.
	progress sync.Cond

	// ready is the live messages that no consumer holds.
	ready     index.Set
	unacked   int
	heldBytes int64
	lanes     map[segment.Lane]*lane
	consumers consumers
	turnState
	keeper         keeper
	forwarding     forwarding
	scratch        []byte
	awaitingCommit bool
	pins           map[uint64]*pin
}

// New returns a queue. It does no I/O.
func (n *Node) New(spec Spec, config Config) *Queue {
	q := &Queue{node: n, spec: spec, config: config, created: time.Now()}
	q.setFollowing(spec.Follows)
	return q
}

func (q *Queue) warn(doing string, err error) {
	if err != nil && !errors.Is(err, segment.ErrFull) && !errors.Is(err, ErrMoved) && !errors.Is(err, errAwaitingCopy) {
		q.node.options.Logger.Warn(doing+" failed", "queue", q.spec.Owner.Label(), "error", err)
	}
}

// Configure changes the queue's behaviour, and applies it to the messages already there.
func (q *Queue) Configure(config Config) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if config == q.config {
		return
	}
	// One policy may change every queue, so those that it takes no message from stay closed.
	s := q.surveyed
	unaffected := s != nil && (s.Ready == 0 || config.MessageTTL == q.config.MessageTTL && !config.exceeded(uint64(s.Ready), s.ReadyBytes))
	q.config = config
	if unaffected || q.opened == nil && !q.spec.Stored || q.open() != nil {
		return
	}
	q.reader.Mode = config.Mode
	if config.Mode == pager.Lazy {
		q.reader.Rest()
	}
	for _, lane := range q.lanes {
		lane.head = head{}
	}
	q.touch()
	q.turn(time.Now().UnixMilli())
}

// Status is a queue's counts at one moment.
type Status struct {
	Ready, Unacked, Consumers int
	// ReadyBytes and UnackedBytes count bodies.
	ReadyBytes, UnackedBytes int64
	// Forwarding counts messages that wait to be dead-lettered.
	Forwarding int
	// Appetite is about how many more its consumers of priority 0 and above would take now. Only Status sets it.
	Appetite int
}

// Status returns the counts, with the messages at the head that are due to go already gone.
func (q *Queue) Status() (Status, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.ended != nil:
		return Status{}, q.ended
	case q.following:
		return Status{}, ErrMoved
	case q.surveyed != nil:
		return *q.surveyed, nil
	case q.opened == nil && !q.spec.Stored:
		return Status{}, nil
	}
	if err := q.serve(); err != nil {
		return Status{}, err
	}
	if q.expiryAt != 0 && q.expiryAt <= time.Now().UnixMilli() {
		q.turn(time.Now().UnixMilli())
	}
	// A few turns are enough for one cold head. A long expiry is seen in progress.
	for waits := 0; q.trimming && q.ended == nil && waits < 4; waits++ {
		q.progress.Wait()
	}
	status := q.status()
	status.Appetite = q.credit(0)
	return status, nil
}

func (q *Queue) status() Status {
	return Status{
		Ready: int(q.ready.Len()), Unacked: q.unacked, Consumers: q.consumers.count,
		ReadyBytes: q.readyBytes(), UnackedBytes: q.heldBytes, Forwarding: int(q.machine.doomedCount()),
	}
}

func (q *Queue) readyBytes() int64 { return max(0, q.machine.bytes-q.heldBytes-q.dying.bytes()) }

// Purge drops the ready messages, durably, and returns how many there were.
func (q *Queue) Purge() (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.serve(); err != nil || q.ready.Len() == 0 {
		return 0, err
	}
	count := int(q.ready.Len())
	q.record(command{op: opSettle, first: uint64(q.readyBytes())}, &q.ready)
	q.ready.Clear()
	q.forwarding.schedule = nil
	q.touch()
	q.turn(time.Now().UnixMilli())
	if q.machine.ledger != nil {
		q.kick()
		return count, q.awaitCommit()
	}
	// If this fails the purge still stands, and the next checkpoint has it.
	q.warn("syncing a purge", q.log.SyncUnlocked(&q.mu))
	q.kick()
	return count, nil
}
